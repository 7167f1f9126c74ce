/* Tells whose code made a call. A module is known by its symbols, since files can be renamed. */
#include "audit/mpi/calls/call.h"

#include "audit/heap/heap.h"
#include "audit/hook/names.h"
#include "finding/site/stack.h"

/* The first that matches counts. Only Open MPI's Fortran binding is a reader. */
static const struct {
    const char *name;
    audit_caller caller;
} symbols[] = {
    {"PMPI_Initialized", AUDIT_CALLER_MPI},   {"ompi_attr_create_keyval", AUDIT_CALLER_MPI},
    {"opal_init_util", AUDIT_CALLER_MPI},     {"PyInit_MPI", AUDIT_CALLER_PYTHON},
    {"pmpi_init_", AUDIT_CALLER_READER},      {"mpi_init_f08_", AUDIT_CALLER_READER},
    {"_ZN3MPI4InitEv", AUDIT_CALLER_BINDING}, {"Java_mpi_MPI_Init_1jni", AUDIT_CALLER_BINDING},
};

/* Open MPI finds its components by these prefixes. A program's own library may have one too, but
 * does not use Open MPI's inner layers. */
static bool is_component(const audit_elf *module)
{
    return audit_matches_any(module->path,
                             (const char *const[]){"mca_*", "libmca_common_*", NULL}) &&
           audit_elf_needs(module, (const char *const[]){"opal_*", "mca_base_*", NULL});
}

audit_caller audit_caller_at(const haft_return_point *frame, const char *function)
{
    const audit_elf module = audit_elf_at(frame ? frame->address - 1 : NULL);
    if (audit_elf_is_auditor(&module))
        return AUDIT_CALLER_MPI;
    if (!module.path[0])
        return AUDIT_CALLER_PROGRAM;
    for (size_t i = 0; i < HAFT_COUNT_OF(symbols); i++)
        if (audit_elf_find(&module, symbols[i].name))
            return symbols[i].caller == AUDIT_CALLER_READER && !audit_mpi.is_open_mpi
                       ? AUDIT_CALLER_BINDING
                       : symbols[i].caller;
    if (function && audit_elf_find(&module, function))
        return AUDIT_CALLER_BINDING;
    return is_component(&module) ? AUDIT_CALLER_MPI : AUDIT_CALLER_PROGRAM;
}

bool audit_is_programs(const haft_return_point *frame)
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

bool audit_is_not_programs(const haft_return_point *frame, const void *plan)
{
    return audit_caller_at(frame, plan ? ((const audit_plan *)plan)->name : NULL) !=
           AUDIT_CALLER_PROGRAM;
}

static uintptr_t ask(const haft_caller *caller, const haft_stack_query *query)
{
    return haft_stack_cached(*caller, (uintptr_t)query)
               ?: haft_stack_resolve(caller, (uintptr_t)query, query);
}

/* This and the next add 1 to their answers, since the cache takes 0 for a miss. */
static uintptr_t describe_owner(haft_stack stack, const haft_return_point *direct, const void *none)
{
    (void)stack, (void)none;
    return 1 + audit_caller_at(direct, NULL);
}

audit_caller audit_caller_of(const audit_call *call)
{
    static const haft_stack_query query = {.depth = 1, .describe = describe_owner};
    return ask(&(haft_caller){.return_address = call->caller.return_address}, &query) - 1;
}

static uintptr_t describe_callback(haft_stack stack, const haft_return_point *direct,
                                   const void *none)
{
    (void)direct, (void)none;
    for (uint32_t i = 0; i < stack.count; i++)
        if (audit_caller_at(stack.frames[i], NULL) == AUDIT_CALLER_MPI &&
            !(audit_heap_runs_main && audit_heap_runs_main(stack.frames[i]->address)))
            return 1 + true;
    return 1 + false;
}

bool audit_is_in_callback(const audit_call *call)
{
    static const haft_stack_query query = {
        .depth = HAFT_STACK_LIMIT, .skips = audit_is_not_programs, .describe = describe_callback};
    return ask(&call->caller, &query) - 1;
}
