/* Tells the traced heap which MPI call a thread is in. Only libhaft-audit-heap.so has this file. */
#include "audit/heap/heap.h"
#include "audit/mpi/auditor.h"
#include "audit/mpi/objects/origin.h"

#include <unwind.h>

static haft_site_id find_site(const audit_heap_call *present)
{
    const audit_origin *origin =
        audit_origin_here(&(audit_call){.entry = present->context, .caller = present->caller});
    return origin ? origin->site : HAFT_SITE_UNKNOWN;
}

/* An error handler may throw, which ends the call too. The unwinder tells this personality routine
 * of that. A cleanup attribute would do the same, but needs a second copy of the unwinder. */
HAFT_HIDDEN _Unwind_Reason_Code audit_heap_on_throw(int version, _Unwind_Action action);
__attribute__((used)) _Unwind_Reason_Code audit_heap_on_throw(int version, _Unwind_Action action)
{
    (void)version;
    if (action & _UA_CLEANUP_PHASE)
        audit_heap_present_call()->find_site = NULL;
    return _URC_CONTINUE_UNWIND;
}

static audit_word handle(audit_call *call)
{
    __asm__(".cfi_personality 0x1b, audit_heap_on_throw");
    audit_heap_call *const present = audit_heap_present_call();
    if (present->find_site && audit_caller_of(call) == AUDIT_CALLER_MPI)
        return call->entry->heap_inner(call);
    const audit_heap_call outer = *present;
    *present = (audit_heap_call){find_site, audit_is_programs, call->entry, call->caller,
                                 HAFT_SITE_UNKNOWN};
    const audit_word result = call->entry->heap_inner(call);
    *audit_heap_present_call() = outer; /* a fiber may have changed threads meanwhile */
    return result;
}

audit_handler *audit_heap_wrap(audit_entry *entry, audit_handler *handler)
{
    entry->heap_inner = handler;
    return audit_heap_is_traced() ? handle : handler;
}
