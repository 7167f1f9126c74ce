/* Suppression files: one rule a line, of key=pattern terms that must all fit. */
#ifndef HAFT_CLI_REPORT_SUPPRESS_H
#define HAFT_CLI_REPORT_SUPPRESS_H

#include "cli/report/finding.h"

typedef struct suppression_use {
    const char *file;
    size_t line;
    const char *text;
    ARRAY(struct suppression_term) terms;
    uint64_t hidden; /* the summed count of what it hid; 0 means unused */
} suppression_use;

/* An ARRAY of rules; all zero is empty. */
typedef struct suppression_list {
    suppression_use *items;
    size_t count;
    size_t capacity;
    arena memory;
    map by_function; /* see suppress_match, after which no rule may be added */
} suppression_list;

/* Adds the rules in @p text, which came from @p path. Each bad line is named in @p errors. */
void suppress_parse(suppression_list *rules, const char *path, const char *text, text_list *errors);

/* The first rule that hides @p finding, or NULL. */
suppression_use *suppress_match(suppression_list *rules, const report_finding *finding);

#endif
