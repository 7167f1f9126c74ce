/* An index of regions, which finds those that share a byte with a given one. Adding, removing and
 * finding take logarithmic time, also where all entries are the same or are the columns of one
 * grid. It allocates nothing and takes no lock. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_INDEX_H
#define HAFT_AUDIT_MPI_BUFFERS_INDEX_H

#include "audit/mpi/buffers/region.h"

/* A range of addresses. If `stride` is not 0, think of memory as rows of that length: then only
 * the columns from `left` to before `right` are meant, and those past the row's end wrap round. */
typedef struct index_box {
    int64_t low, high;
    int64_t stride, left, right;
} index_box;

typedef struct index_entry {
    region bytes; /* not empty; the rest belongs to the index */
    struct index_entry *parent, *children[2];
    index_box own, subtree;
    uint32_t priority;
} index_entry;

/* Starts as {0}. */
typedef struct region_index {
    index_entry *root;
    uint32_t random;
} region_index;

void index_add(region_index *index, index_entry *entry);
void index_remove(region_index *index, index_entry *entry);

/* Returns whether to stop here. It must not change the index. */
typedef bool index_visitor(index_entry *entry, void *argument);

index_entry *index_search(const region_index *index, region bytes, index_visitor *visit,
                          void *argument, int64_t *budget);

/* Visits the entries that overlap @p bytes, and returns the one that stopped it or NULL. Without
 * @p visit, the first does. Each entry looked at is taken from @p budget, and it gives up at 0. */
static inline index_entry *index_find(const region_index *index, region bytes, index_visitor *visit,
                                      void *argument, int64_t *budget)
{
    const index_entry *root = index->root;
    if (!root || bytes.start >= root->subtree.high || region_end(bytes) <= root->subtree.low)
        return NULL;
    return index_search(index, bytes, visit, argument, budget);
}

#endif
