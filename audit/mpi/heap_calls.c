/* Tells the traced heap which MPI call a thread is in. Only libhaft-audit-heap.so has this file. */
#include "audit/heap/heap.h"
#include "audit/hook/elf.h"
#include "audit/mpi/auditor.h"
#include "audit/mpi/objects/origin.h"

#include <unwind.h>

static haft_site_id find_site(const audit_heap_call *present)
{
    const audit_origin *origin =
        audit_origin_here(&(audit_call){.entry = present->context, .caller = present->caller});
    return origin ? origin->site : HAFT_SITE_UNKNOWN;
}

/* Whether @p frame is in the executable, or in a library that calls MPI and is no part of it. Only
 * those give MPI callbacks. */
static bool is_programs(const haft_return_point *frame)
{
    /* A module's address, with the answer in its lowest bit. */
    static _Atomic uintptr_t answers[256];
    const uintptr_t module = (uintptr_t)frame->module;
    _Atomic uintptr_t *const place = &answers[haft_mix(module) % HAFT_COUNT_OF(answers)];
    uintptr_t answer = haft_peek(place);
    if ((answer & ~(uintptr_t)1) != module) {
        const audit_elf elf = audit_elf_at(frame->address - 1);
        const audit_caller caller = audit_caller_at(frame, NULL);
        const bool calls_mpi =
            !elf.path[0] ? elf.symbols != NULL
                         : audit_elf_needs(&elf, (const char *const[]){"MPI_*", "mpi_*_", NULL});
        answer = module |
                 (calls_mpi && (caller == AUDIT_CALLER_PROGRAM || caller == AUDIT_CALLER_PYTHON));
        haft_poke(place, answer);
    }
    return answer & 1;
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
    *present =
        (audit_heap_call){find_site, is_programs, call->entry, call->caller, HAFT_SITE_UNKNOWN};
    const audit_word result = call->entry->heap_inner(call);
    *audit_heap_present_call() = outer; /* a fiber may have changed threads meanwhile */
    return result;
}

audit_handler *audit_heap_wrap(audit_entry *entry, audit_handler *handler)
{
    entry->heap_inner = handler;
    return audit_heap_is_traced() ? handle : handler;
}
