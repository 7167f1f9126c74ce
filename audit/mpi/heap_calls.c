/* Tells the traced heap which MPI call a thread is in. Only libhaft-audit-heap.so has this file. */
#include "audit/heap/heap.h"
#include "audit/hook/elf.h"
#include "audit/mpi/auditor.h"
#include "audit/mpi/objects/origin.h"

static haft_site_id find_site(const audit_heap_call *present)
{
    const audit_origin *origin =
        audit_origin_here(&(audit_call){.entry = present->context, .caller = present->caller});
    return origin ? origin->site : HAFT_SITE_UNKNOWN;
}

/* The executable, or a library that calls MPI and is no part of it. Only those give it callbacks.
 */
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
    *present =
        (audit_heap_call){find_site, is_programs, call->entry, call->caller, HAFT_SITE_UNKNOWN};
    return call->entry->heap_inner(call);
}

audit_handler *audit_heap_wrap(audit_entry *entry, audit_handler *handler)
{
    entry->heap_inner = handler;
    return audit_heap_is_traced() ? handle : handler;
}
