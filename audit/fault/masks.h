/* The kernel kills a thread that faults with the signal blocked, and runs no handler. Many
 * libraries start their threads with all signals blocked. So the signals of faults are never really
 * blocked at the program's wish; each thread only remembers which ones it is meant to have blocked.
 *
 * siglongjmp, setcontext and the return from a handler restore a mask without passing haft. So
 * SIGSTKFLT, which Linux never sends, is blocked in their place, and what the thread remembers
 * holds only while that is. */
#ifndef HAFT_AUDIT_FAULT_MASKS_H
#define HAFT_AUDIT_FAULT_MASKS_H

#include "base/common.h"

#include <signal.h>

/* A set of signals as the kernel has it, which is also how a sigset_t begins. */
typedef uint64_t audit_mask;

#define AUDIT_BIT(number) ((audit_mask)1 << ((number)-1))
#define AUDIT_FAULTS                                                                  \
    (AUDIT_BIT(SIGSEGV) | AUDIT_BIT(SIGBUS) | AUDIT_BIT(SIGFPE) | AUDIT_BIT(SIGILL) | \
     AUDIT_BIT(SIGTRAP))

static inline audit_mask audit_mask_of(const sigset_t *set)
{
    audit_mask mask;
    memcpy(&mask, set, sizeof mask);
    return mask;
}

static inline void audit_mask_store(sigset_t *set, audit_mask mask)
{
    memcpy(set, &mask, sizeof mask);
}

/* Sets the thread's real mask, and returns the old one. */
audit_mask audit_mask_swap(audit_mask mask);

typedef struct audit_pretence {
    uint16_t blocked; /* the signals that only seem so */
    bool added_stand_in;
    bool is_certain;          /* SIGSTKFLT was not blocked before, so an older mask would show */
    audit_mask handlers_mask; /* if not 0, all this holds only while that is the real mask */
} audit_pretence;

extern HAFT_HIDDEN HAFT_THREAD_LOCAL audit_pretence audit_thread_pretence;

/* The mask that the program takes this thread to have, if its real one is @p real. */
audit_mask audit_mask_shown(audit_mask real);

/* pthread_sigmask, as the program gets it. */
int audit_mask_change(int how, const sigset_t *set, sigset_t *old);

/* The same, with another function in place of the C library's. */
typedef int audit_mask_changer(int how, const sigset_t *set, sigset_t *old);
int audit_mask_change_by(audit_mask_changer *change, int how, const sigset_t *set, sigset_t *old);

/* The real mask for a handler that is to run with @p wanted, and has interrupted code whose real
 * mask is @p real. Where it is safe, the handler's own faults still reach haft. */
audit_mask audit_mask_for_handler(audit_mask wanted, audit_mask real, int number);

/* Unblocks the faults of a thread that has just started. */
void audit_mask_take_over(void);

/* Whether the caller is a child of vfork or of a bare clone. It may be using its parent's memory,
 * so haft remembers nothing for it, and lets its calls through. */
bool audit_is_bare_child(void);

void audit_masks_start(void);

#endif
