/* The traced heap: chooses a block's home, and keeps the accounts. */
#ifndef HAFT_TRMEM_TRACED_H
#define HAFT_TRMEM_TRACED_H

#include "base/thread.h"
#include "finding/record/totals.h"
#include "trmem/large.h"
#include "trmem/small.h"

typedef struct haft_class_counts {
    /* Each pair is kept apart, or gcc would update it with slower vector instructions. */
    uint64_t blocks_allocated, blocks_freed, bytes_allocated, bytes_freed;
} haft_class_counts;

/* One thread's share of the heap. Only its thread touches it, in sections; others pause those. */
typedef struct haft_thread_heap {
    haft_site_cache sites;
    haft_class_counts counts[HAFT_MEM_CLASS_LIMIT];
    haft_thread *thread;
    haft_tally *tally; /* NULL without HAFT_OUT */
    haft_small_cache small;
    haft_work_arrays work_arrays;
} haft_thread_heap;

/* NULL until the thread has made a traced call. */
extern HAFT_THREAD_LOCAL haft_thread_heap *haft_this_heap;

/* Which paths the options allow. */
typedef enum haft_traced_path {
    HAFT_PATH_FAST,
    HAFT_PATH_RECORDED, /* the same with the findings file or the event log */
    HAFT_PATH_STACKS,   /* the same with a stack, recorded or not */
    HAFT_PATH_GENERAL
} haft_traced_path;
extern HAFT_HIDDEN _Atomic haft_traced_path haft_allowed_path;
extern HAFT_HIDDEN atomic_bool haft_traced_logging;
extern HAFT_HIDDEN _Atomic uint32_t haft_traced_depth;

/* The event log and the totals know a kind by its address. */
extern const char haft_block_kind[];

static inline void haft_count_allocation(haft_thread_heap *heap, haft_mem_class mem_class,
                                         size_t size)
{
    heap->counts[mem_class].blocks_allocated++;
    heap->counts[mem_class].bytes_allocated += size;
}

static inline void haft_count_free(haft_thread_heap *heap, haft_mem_class mem_class, size_t size)
{
    haft_class_counts *counts = &heap->counts[mem_class];
    __asm__("" : "+r"(counts)); /* gcc would work the address out twice */
    counts->blocks_freed++;
    counts->bytes_freed += size;
}

/* Takes note of the options, now and whenever they change. */
void haft_traced_follow_options(void);

/* The site of a call, for the three below. Applies HAFT_VALIDATE. */
haft_site_id haft_traced_begin(const haft_call *call);

/* Any request. A zeroed block has the least alignment. */
void *haft_traced_allocate(size_t size, size_t alignment, bool zeroed, haft_mem_class mem_class,
                           haft_site_id site);

/* @p pointer is not NULL. */
void haft_traced_release(void *pointer, haft_site_id site);

/* @p block is not NULL, and @p size not 0. */
void *haft_traced_resize(void *block, size_t size, haft_mem_class mem_class, haft_site_id site);

/* Put a user's block into the findings file's totals and the event log, where those are on. The
 * first returns @p block, so that a fast path can end in a jump to it. */
void *haft_record_allocation(void *block, size_t size, haft_site_id created,
                             haft_mem_class mem_class);
void haft_record_free(size_t size, haft_site_id created, haft_mem_class mem_class);

/* Allocation, free and resize without the findings file's totals and the event log, for a caller
 * that keeps those itself. @p block comes with a size, class and site, and perhaps an edge for
 * guard pages, and is completed. A pointer that is not a live block is described but not reported.
 */
bool haft_block_allocate(haft_block *block, size_t alignment, bool zeroed);
haft_block_state haft_block_free(void *pointer, haft_site_id site, haft_block *block);
bool haft_block_resize(const haft_block *old, haft_block *block);

/* What @p pointer, which may be any value, points to or into. */
haft_block_state haft_block_identify(const void *pointer, haft_block *block);

void haft_report_bad_free(const void *pointer, haft_block_state state, const haft_block *block,
                          haft_site_id site);

/* Checks all blocks, and returns how many were damaged. */
uint64_t haft_traced_validate(haft_site_id found);

/* Adds all threads' counts to each class's. Sections must be paused. */
void haft_traced_add_counts(haft_heap_stats classes[HAFT_MEM_CLASS_LIMIT]);

#endif
