/* Noticing that the system refuses the program memory. */
#ifndef HAFT_AUDIT_HEAP_REFUSALS_H
#define HAFT_AUDIT_HEAP_REFUSALS_H

#include "audit/memory/context.h"

/* Records a refusal, at the stack of @p caller. Keeps errno. The thread has not entered. */
void audit_refusal_note(size_t size, bool is_reservation, haft_caller caller);

/* When this thread was last refused a block, or 0; and the slow half of the next function. */
extern HAFT_HIDDEN HAFT_THREAD_LOCAL uint64_t audit_refused_ns;
void audit_refusal_follow(size_t granted_size);

/* Takes the result of an allocation, and returns it. */
static inline void *audit_refusal_check(void *block, size_t size, haft_caller caller)
{
    if (haft_unlikely(!block))
        audit_refusal_note(size, false, caller);
    else if (haft_unlikely(audit_refused_ns))
        audit_refusal_follow(size);
    return block;
}

#endif
