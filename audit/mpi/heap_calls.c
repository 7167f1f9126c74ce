/* Tells the traced heap which MPI call a thread is in. Only libhaft-audit-heap.so has this file. */
#include "audit/heap/heap.h"
#include "audit/mpi/auditor.h"
#include "audit/mpi/objects/origin.h"

static haft_site_id find_site(const audit_heap_call *present)
{
    const audit_origin *origin =
        audit_origin_here(&(audit_call){.entry = present->context, .caller = present->caller});
    return origin ? origin->site : HAFT_SITE_UNKNOWN;
}

/* Also when an error handler throws. */
static void end_call(const audit_heap_call *outer)
{
    *audit_heap_present_call() = *outer;
}

static audit_word handle(audit_call *call)
{
    audit_heap_call *const present = audit_heap_present_call();
    if (present->find_site && audit_caller_of(call) == AUDIT_CALLER_MPI)
        return call->entry->heap_inner(call);
    /* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): end_call reads it */
    __attribute__((cleanup(end_call), unused)) const audit_heap_call outer = *present;
    *present = (audit_heap_call){find_site, call->entry, call->caller, HAFT_SITE_UNKNOWN};
    return call->entry->heap_inner(call);
}

audit_handler *audit_heap_wrap(audit_entry *entry, audit_handler *handler)
{
    entry->heap_inner = handler;
    return audit_heap_is_traced() ? handle : handler;
}
