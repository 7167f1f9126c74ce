/* Sees through allocators. A line such as xmalloc's says little by itself, so the stacks of one
 * line are divided among its large labels and callers. A line with one caller, or with many small
 * ones, stays whole. The peak, the growth and each process's largest lines are all divided here. */
#ifndef HAFT_CLI_TIMELINE_CALLERS_H
#define HAFT_CLI_TIMELINE_CALLERS_H

#include "cli/symbols/source.h"

/* What has been worked out about sites. Set `memory`, and leave the rest zero. */
typedef struct caller_index {
    arena *memory;
    map paths;
    map entries;
} caller_index;

typedef struct weighed_stack {
    const source_site *site;
    const char *kind;
    int64_t weight;
    void *owner;
    double rate; /* of its growth; a caller with much of that stands out, whatever it weighs */
    const struct path *path; /* private to callers.c */
} weighed_stack;

/* Is given stacks that belong together, largest first. @p site is that of the first, with the
 * `label` and `via` that hold for them all; it lasts as long as the index. */
typedef void entry_visitor(void *context, const source_site *site, const weighed_stack *stacks,
                           size_t count);

/* Visits each stack once, as part of an entry. No caller that weighs less than @p least gets an
 * entry of its own. Reorders @p stacks. */
void callers_divide(caller_index *index, weighed_stack *stacks, size_t count, int64_t least,
                    entry_visitor *visit, void *context);

/* A number that is equal for sites with the same callers in the user's code, recursion aside. */
uint64_t callers_digest(caller_index *index, const source_site *site);

/* A number that is equal for entries of one line, label and `via`. */
uint64_t callers_identity(const source_site *site);

#endif
