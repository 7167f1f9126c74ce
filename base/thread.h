/* What haft keeps for each thread. A record is never freed: when its thread ends it passes, with
 * its number and its parts, to the next new thread. So other threads may read records freely, and
 * memory follows the most threads that ever ran at once. */
#ifndef HAFT_BASE_THREAD_H
#define HAFT_BASE_THREAD_H

#include "base/common.h"

typedef enum haft_part_id {
    HAFT_PART_SITES,
    HAFT_PART_STACKS,
    HAFT_PART_LOG,
    HAFT_PART_TOTALS,
    HAFT_PART_HEAP,
    HAFT_PART_TABLES,
    HAFT_PART_COUNT,
} haft_part_id;

typedef struct haft_thread {
    _Atomic uint32_t in_section; /* see section.h */
    uint32_t number;             /* from 0, without gaps */
    uint64_t next_allocation;    /* this thread's run of allocation numbers; see finding/mark.h */
    _Atomic uint64_t allocations_end;
    _Atomic(void *) parts[HAFT_PART_COUNT];
    uint32_t stack_loans; /* how often it has borrowed a cache; see finding/site/stack.h */
    atomic_bool running;
    struct haft_thread *older;
    struct haft_thread *idle_below[2]; /* private to thread.c */
} haft_thread;

/* Threads with a number below this get caches of their own at once. The rest get them when they
 * turn out to be busy, and within a budget, so that memory does not grow with their number. */
#define HAFT_FEW_THREADS 4

/* One module's share of every thread's record. */
typedef struct haft_part {
    haft_part_id id;
    size_t size; /* zeroed at first; may be 0 */
    /* Optional. Runs with no lock held when the thread ends, and in a forked child for each
     * thread that did not come along. */
    void (*thread_ended)(haft_thread *thread, void *part);
} haft_part;

/* NULL until the thread's first haft_thread_self. */
extern HAFT_THREAD_LOCAL haft_thread *haft_this_thread;

haft_thread *haft_thread_start(void);
void *haft_thread_add_part(haft_thread *thread, const haft_part *part);

/* The calling thread's record, or NULL if there is no memory for one. */
static inline haft_thread *haft_thread_self(void)
{
    return haft_likely(haft_this_thread) ? haft_this_thread : haft_thread_start();
}

/* The calling thread's @p part, which has static storage; NULL if there is no memory for it. */
static inline void *haft_thread_part(const haft_part *part)
{
    haft_thread *const thread = haft_thread_self();
    if (haft_unlikely(!thread))
        return NULL;
    void *const existing = haft_peek(&thread->parts[part->id]);
    return haft_likely(existing) ? existing : haft_thread_add_part(thread, part);
}

/* Gives the calling thread's record up now, as its end would. */
void haft_thread_end(void);

/* The newest record; `older` leads to the rest, running or not. */
haft_thread *haft_threads(void);

/* The most threads that have used haft at one time; at least 1. */
static inline uint32_t haft_thread_count(void)
{
    const haft_thread *const newest = haft_threads();
    return newest ? newest->number + 1 : 1;
}

/* Whether a thread besides the caller has used haft and still runs. */
bool haft_threads_others_run(void);

/* For a forked child: ends the threads that did not come along. */
void haft_threads_end_others(void);

#endif
