/* Finds the item of a census that a word of memory refers to, as a pointer or as a handle. */
#ifndef HAFT_FINDING_LEAK_INDEX_H
#define HAFT_FINDING_LEAK_INDEX_H

#include "finding/leaks.h"

#define HAFT_NO_ITEM UINT32_MAX
#define HAFT_HANDLE_TOP_SHIFT 26

typedef struct haft_leak_index {
    const haft_leak *items;
    uint32_t count;
    /* What rules out most words. The rest is filled in only once a word has passed these. */
    uintptr_t lowest, span;
    uint64_t handle_tops; /* bit n: some handle's top six bits are n */

    /* A bit for each region that an item reaches into. Most pointers of a program with pools of
     * its own, or of a sampled heap, lead elsewhere. */
    uint64_t *filter;
    struct haft_leak_run *runs; /* by rising address */
    uint32_t run_count;
    uint32_t latest_run;
    uint32_t *by_address;

    uint32_t *first_with_bits, *next_with_bits; /* chains by a handle's low bits; items from 1 */
    uint32_t handle_mask;
    bool chained;

    size_t mapped_size;
} haft_leak_index;

/* Returns false if there is no memory. */
bool haft_leak_index_open(haft_leak_index *index, const haft_leaks *leaks);
void haft_leak_index_close(haft_leak_index *index);

/* The item that contains @p address, which lies within `span` of `lowest`; or HAFT_NO_ITEM. */
uint32_t haft_item_at(haft_leak_index *index, uintptr_t address);

/* For an index whose `handle_tops` is not 0. */
uint32_t haft_item_with_handle(haft_leak_index *index, uint32_t handle);

#endif
