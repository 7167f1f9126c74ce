/* Values as people type them: any letter case, spaces around them, 64M for 67108864. None of this
 * depends on the host's locale. */
#ifndef HAFT_BASE_PARSE_H
#define HAFT_BASE_PARSE_H

#include "base/common.h"

typedef struct haft_span {
    const char *start;
    size_t length;
} haft_span;

/* @p text without the white space, line ends included, at either end. */
haft_span haft_span_trimmed(const char *text, size_t length);

/* Whether @p text is @p word, in any letter case. */
bool haft_span_is(haft_span text, const char *word);

bool haft_parse_switch(haft_span text, uint64_t *value);

/* Digits, then perhaps K, M, G or T as powers of 1024, then perhaps B or iB. */
bool haft_parse_number(haft_span text, uint64_t largest, uint64_t *value);

/* 0 to 1, as 0.25, 25% or 2.5e-1; the result is out of 2^32. */
bool haft_parse_rate(haft_span text, uint64_t *value);

/* The position of @p text among @p choices, which reads "one, two or three". */
bool haft_parse_choice(haft_span text, const char *choices, uint64_t *value);

/* Checks a list "name=number,name=number". If @p name is not NULL, also requires an entry of that
 * name, and stores the number of the last. */
bool haft_parse_list(haft_span text, uint64_t largest, const char *name, uint64_t *value);

#endif
