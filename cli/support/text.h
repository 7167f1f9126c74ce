/* Text for people: escaping, matching, amounts and messages. File names, symbols and labels may
 * hold any bytes, and must stay text in a terminal, in JSON and in a page. */
#ifndef HAFT_CLI_SUPPORT_TEXT_H
#define HAFT_CLI_SUPPORT_TEXT_H

#include "base/text.h"
#include "cli/support/memory.h"

#include <stdint.h>
#include <stdio.h>

/* @p text as valid UTF-8, which Jansson takes: itself, or a copy with each other byte as \xNN. */
const char *text_as_utf8(arena *from, const char *text);

/* The same, and control characters and direction overrides are written as \xNN too. */
const char *text_printable(arena *from, const char *text);

typedef ARRAY(char) text_buffer; /* not terminated */

/* Appends to a list such as "0-3,7". */
void text_add_range(arena *memory, text_buffer *ranges, int64_t first, int64_t last);

/* Whether @p text fits @p pattern, in which * stands for any bytes and ? for one. */
bool text_matches(const char *pattern, const char *text);
bool text_matches_any_case(const char *pattern, const char *text);

bool text_ends_with(const char *text, const char *end);

/* What follows the last slash. */
const char *text_base_name(const char *path);

/* FNV-1a, which stored fingerprints depend on. Start with TEXT_HASH_START. */
#define TEXT_HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t text_hash(uint64_t hash, const void *bytes, size_t size);
#define text_digest(text) text_hash(TEXT_HASH_START, text, strlen(text))

#define SECOND_NS UINT64_C(1000000000)

/* "12,345" */
const char *units_count(arena *from, int64_t count);

/* "512 B", "1.5 MiB" */
const char *units_bytes(arena *from, int64_t bytes);

/* "250 ms", "1.5 h" */
const char *units_time(arena *from, uint64_t ns);

/* Writes "haft: ", the printable form of the message, and a newline to standard error. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

/* Says what is wrong with the command line, and exits. */
__attribute__((format(printf, 1, 2))) _Noreturn void refuse(const char *format, ...);

#endif
