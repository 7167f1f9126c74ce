/* Three questions about a call's stack, each cached under a tag of its own: whose code made the
 * call, whether MPI is further up, and its origin. Frames of bindings and tools are skipped. */
#include "audit/mpi/objects/trail.h"

#include "audit/heap/heap.h"
#include "audit/python.h"
#include "audit/start.h"

static uint32_t depth;

void audit_trails_start(void)
{
    depth = audit_stack_depth();
}

static audit_caller owner_of(const haft_return_point *frame)
{
    return frame ? audit_caller_at(frame->address - 1, NULL) : AUDIT_CALLER_PROGRAM;
}

static bool is_not_programs(const haft_return_point *frame, const void *plan)
{
    const char *function = plan ? ((const audit_plan *)plan)->name : NULL;
    return audit_caller_at(frame->address - 1, function) != AUDIT_CALLER_PROGRAM;
}

static uintptr_t ask(const haft_caller *caller, const void *tag, const haft_stack_query *query)
{
    return haft_stack_cached(*caller, (uintptr_t)tag)
               ?: haft_stack_resolve(caller, (uintptr_t)tag, query);
}

/* This and the next add 1 to their answers, since the cache takes 0 for a miss. */
static uintptr_t describe_owner(haft_stack stack, const haft_return_point *direct, const void *none)
{
    (void)stack, (void)none;
    return 1 + owner_of(direct);
}

audit_caller audit_caller_of(const audit_call *call)
{
    static const haft_stack_query query = {.depth = 1, .describe = describe_owner};
    return ask(&(haft_caller){.return_address = call->caller.return_address}, &query, &query) - 1;
}

static uintptr_t describe_callback(haft_stack stack, const haft_return_point *direct,
                                   const void *none)
{
    (void)direct, (void)none;
    for (uint32_t i = 0; i < stack.count; i++)
        if (owner_of(stack.frames[i]) == AUDIT_CALLER_MPI &&
            !(audit_heap_runs_main && audit_heap_runs_main(stack.frames[i]->address)))
            return 1 + true;
    return 1 + false;
}

bool audit_is_in_callback(const audit_call *call)
{
    static const haft_stack_query query = {HAFT_STACK_LIMIT, is_not_programs, describe_callback,
                                           NULL};
    return ask(&call->caller, &query, &query) - 1;
}

static uintptr_t describe_origin(haft_stack stack, const haft_return_point *direct,
                                 const void *context)
{
    const audit_plan *plan = context;
    const audit_caller caller = owner_of(direct);
    if (caller == AUDIT_CALLER_PYTHON)
        audit_python_look_again();
    const haft_site_id place = haft_site_of(&(haft_call){.function = plan->name});
    /* A call that only seems to be MPI's is a callback's last, which the compiler made a jump. */
    return (uintptr_t)audit_origin_of(plan, haft_site_from_stack(place, stack) ?: place,
                                      caller == AUDIT_CALLER_MPI ? AUDIT_CALLER_PROGRAM : caller);
}

/* The native stack does not decide Python's, which is therefore read at each call. */
__attribute__((noinline)) static audit_origin *with_python(audit_origin *native)
{
    const haft_site_id site = audit_python_site(native->site, HAFT_STACK_LIMIT);
    return site == native->site ? native : audit_origin_of(native->plan, site, native->caller);
}

static audit_origin *find_origin(const audit_call *call, audit_caller caller)
{
    const audit_plan *plan = call->entry->plan; /* one line may call several, through a pointer */
    /* One that seems to be MPI's has another tag, so that audit_origin_here does not find it. */
    const uintptr_t tag = (uintptr_t)plan + (caller == AUDIT_CALLER_MPI ? 2 : 0);
    return with_python((audit_origin *)haft_stack_resolve(
        &call->caller, tag, &(haft_stack_query){depth, is_not_programs, describe_origin, plan}));
}

audit_origin *audit_origin_unwound(const audit_call *call)
{
    return find_origin(call, audit_caller_of(call));
}

__attribute__((noinline)) static audit_origin *search(const audit_call *call)
{
    const audit_caller caller = audit_caller_of(call);
    return caller == AUDIT_CALLER_MPI ? NULL : find_origin(call, caller);
}

/* One copy for all handlers: with MPI's own code, they only just fit the instruction cache. */
AUDIT_HOT audit_origin *audit_origin_here(const audit_call *call)
{
    audit_origin *origin =
        (audit_origin *)haft_stack_cached(call->caller, (uintptr_t)call->entry->plan);
    if (haft_unlikely(!origin))
        return search(call);
    return audit_python_is_present() ? with_python(origin) : origin;
}
