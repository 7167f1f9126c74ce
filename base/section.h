/* Sections let a thread use its own data with no locked instruction, and still let another thread
 * stop it and look. The owner raises a flag and checks for a stop, with only the compiler kept
 * from reordering the two. The stopper pays for both sides: membarrier(2) runs a full barrier on
 * every thread, after which either it sees the flag or the owner sees the stop.
 *
 * Sections do not nest. Inside one, take no lock of HAFT_RANK_PAUSE or below. */
#ifndef HAFT_BASE_SECTION_H
#define HAFT_BASE_SECTION_H

#include "base/lock.h"
#include "base/thread.h"

/* Also true until the kernel has agreed to membarrier, and for ever if it does not. */
extern HAFT_HIDDEN atomic_bool haft_sections_stopped;

static inline void haft_section_leave_quietly(haft_thread *thread)
{
    /* Release: pairs with the acquire in haft_section_await. */
    atomic_store_explicit(&thread->in_section, 0, memory_order_release);
}

/* Enters a section as @p thread, the caller, unless sections are stopped. */
static inline bool haft_section_try(haft_thread *thread)
{
    haft_poke(&thread->in_section, 1);
    atomic_signal_fence(memory_order_seq_cst); /* pairs with haft_barrier_all_threads */
    /* Acquire: pairs with haft_sections_restart. */
    if (haft_likely(!atomic_load_explicit(&haft_sections_stopped, memory_order_acquire)))
        return true;
    haft_section_leave_quietly(thread);
    return false;
}

/* Between these two no other thread is in a section, and the caller may not enter one. */
void haft_sections_pause(void);
void haft_sections_resume(void);

/* The same for a caller that holds every lock of HAFT_RANK_PAUSE. */
void haft_sections_stop(void);
void haft_sections_restart(void);

void haft_section_enter_by_lock(void);

/* Always enters: when it cannot do so freely, it holds the stoppers' lock instead and returns
 * NULL. Pass the result to haft_section_leave. */
static inline haft_thread *haft_section_enter(void)
{
    haft_thread *const thread = haft_thread_self();
    if (haft_likely(thread && haft_section_try(thread)))
        return thread;
    haft_section_enter_by_lock();
    return NULL;
}

static inline void haft_section_leave(haft_thread *thread)
{
    if (haft_unlikely(!thread)) {
        haft_sections_resume(); /* which also opens sections for the first time */
        return;
    }
    haft_section_leave_quietly(thread);
    if (haft_unlikely(haft_deferred_work))
        haft_deferred_work();
}

static inline bool haft_in_section(void)
{
    return haft_this_thread && haft_peek(&haft_this_thread->in_section);
}

static inline bool haft_lock_any_held(void)
{
    return haft_locks_held > 0 || haft_in_section();
}

/* Whether the kernel has the barrier. Without it, all that would rely on it goes under locks. */
bool haft_barrier_available(void);

/* Acts as a full memory barrier at some point in every running thread. */
void haft_barrier_all_threads(void);

/* After that barrier, waits until @p thread has left any section that it entered before. */
void haft_section_await(const haft_thread *thread);

/* One round of waiting for a thread that may need this processor; @p round counts from 0. */
void haft_wait_briefly(uint32_t round);

#endif
