/* Suppression files: one rule a line, of key=pattern terms that must all fit. */
#ifndef HAFT_CLI_REPORT_SUPPRESS_H
#define HAFT_CLI_REPORT_SUPPRESS_H

#include "cli/report/pattern_index.h"
#include "cli/symbols/source.h"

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
    pattern_index index; /* made for the first match, after which no rule may be added */
    bool looks_at_stacks;
} suppression_list;

/* What a rule is held against. */
typedef struct suppress_subject {
    const char *problem;
    const char *kind;
    const source_site *site;
    bool unfinished;
} suppress_subject;

/* Adds a file's rules. Each bad line is named in @p errors. */
void suppress_load(suppression_list *rules, const char *path, text_list *errors);

/* The same for the text of the file named @p path. Returns whether all is well. */
bool suppress_parse(suppression_list *rules, const char *path, const char *text, text_list *errors);

/* The first rule that hides @p subject, or NULL. */
suppression_use *suppress_match(suppression_list *rules, const suppress_subject *subject);

#endif
