/* Puts the cause of a crash into words. */
#ifndef HAFT_AUDIT_FAULT_CAUSE_H
#define HAFT_AUDIT_FAULT_CAUSE_H

#include "audit/fault/interrupted.h"
#include "finding/report.h"

/* What is kept of a signal once its frame is gone. */
typedef struct audit_fault {
    int number, code;
    uintptr_t address; /* or, if a process sent the signal, that process */
    audit_access access;
    audit_registers at;
    bool holds_poison; /* a register does */
} audit_fault;

static inline bool audit_fault_was_sent(const audit_fault *fault)
{
    return fault->code <= SI_USER;
}

typedef struct audit_cause {
    const char *problem;         /* of the finding that the crash is; "" if it is no bad access */
    bool may_be_in_heap;         /* the address is a plausible one, and not the stack's */
    haft_site_id created, freed; /* of the block that it lies in or beside */
    char detail[HAFT_DETAIL_LIMIT];
} audit_cause;

/* Call it in the thread that faulted. */
void audit_cause_find(const audit_fault *fault, audit_cause *cause);

/* Improves on that, if the address is in or beside a block that haft knows. It takes the heap's
 * locks. Only the heap's auditor defines it. */
__attribute__((weak, visibility("hidden"))) void audit_cause_in_heap(const audit_fault *fault,
                                                                     audit_cause *cause);

#endif
