/* Finds, among very many rules, the few whose patterns could fit a text. */
#ifndef HAFT_CLI_REPORT_PATTERN_INDEX_H
#define HAFT_CLI_REPORT_PATTERN_INDEX_H

#include "cli/support/memory.h"

/* The numbers of some rules, rising. */
typedef struct rule_chain {
    size_t number;
    struct rule_chain *next;
} rule_chain;

/* Set the arena, and leave the rest zero. */
typedef struct pattern_index {
    arena *memory;
    map buckets;          /* by their piece of text */
    map results;          /* of pattern_index_find, by text */
    unsigned piece_sizes; /* a bit for each size in use */
} pattern_index;

/* Adds a rule that needs each of its @p patterns to fit some text. Numbers must rise. */
void pattern_index_add(pattern_index *index, size_t number, const text_list *patterns);

/* Chains of rules, ending with NULL. A rule that fits is in a chain of one of the texts that it
 * fits. Add every rule before the first call. */
const rule_chain *const *pattern_index_find(pattern_index *index, const char *text);

#endif
