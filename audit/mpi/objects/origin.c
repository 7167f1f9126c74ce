/* Each origin is stored once, in a map. A thread finds it again through the cache of stacks in
 * finding/site/stack.h, which takes no lock. */
#include "audit/mpi/objects/origin.h"

#include "audit/python.h"
#include "audit/start.h"
#include "base/lock.h"
#include "finding/record/event_log.h"

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static audit_mapped *origins;

/* The origin that stands in when memory runs out. It has no counters. */
static audit_origin nowhere;

atomic_bool audit_gives_proxies = true, audit_unknown_was_called, audit_has_begun;
const audit_counter *_Atomic audit_newest_counter;
atomic_uint audit_uncounted_kinds;
bool audit_recording;
_Atomic uint64_t audit_created[AUDIT_KIND_COUNT];

void audit_origins_start(void)
{
    audit_recording =
        haft_option_value(HAFT_OPTION_LOG) || haft_option_value(HAFT_OPTION_MPI_COUNTS);
}

void audit_begin(void)
{
    if (!audit_has_begun)
        haft_store_set_phase(HAFT_STORE_RUNNING);
    audit_has_begun = true;
}

static void add_counters(audit_origin *origin)
{
    for (size_t i = 0; i < origin->plan->result_count; i++) {
        const audit_kind kind = origin->plan->results[i].kind;
        audit_counter *counter = &origin->counters[i];
        if (audit_has_proxies(kind) && !audit_gives_proxies)
            continue;
        *counter = (audit_counter){
            .origin = origin, .kind = kind, .site = origin->site, .older = audit_newest_counter};
        counter->live = haft_store_counter_new(audit_kinds[kind].name, haft_site_get(origin->site),
                                               audit_outlives_finalize(kind))
                            ?: &counter->unsaved;
        audit_newest_counter = counter;
    }
}

static audit_origin *origin_of(const audit_plan *plan, haft_site_id site, audit_caller caller)
{
    const audit_key key = {(uintptr_t)plan, (uint64_t)site << 32 | caller};
    audit_begin();
    haft_lock_take(&lock);
    audit_origin *stored = audit_map_find(origins, key);
    if (!stored && (stored = audit_map_add(&origins, key, sizeof *stored))) {
        *stored = (audit_origin){stored->mapped, .plan = plan, .site = site, .caller = caller};
        add_counters(stored);
    }
    haft_lock_drop(&lock);
    return stored ?: &nowhere;
}

static uintptr_t describe_origin(haft_stack stack, const haft_return_point *direct,
                                 const void *context)
{
    const audit_plan *plan = context;
    const audit_caller caller = audit_caller_at(direct, NULL);
    if (caller == AUDIT_CALLER_PYTHON)
        audit_python_look_again();
    const haft_site_id place = haft_site_of(&(haft_call){.function = plan->name});
    /* A call that only seems to be MPI's is a callback's last, which the compiler made a jump. */
    return (uintptr_t)origin_of(plan, haft_site_from_stack(place, stack) ?: place,
                                caller == AUDIT_CALLER_MPI ? AUDIT_CALLER_PROGRAM : caller);
}

/* The native stack does not decide Python's, which is therefore read at each call. */
__attribute__((noinline)) static audit_origin *with_python(audit_origin *native)
{
    const haft_site_id site = audit_python_site(native->site, HAFT_STACK_LIMIT);
    return site == native->site || native == &nowhere
               ? native
               : origin_of(native->plan, site, native->caller);
}

/* NULL for a call that seems to be MPI's own, unless that is wanted @p anyway. */
__attribute__((noinline)) static audit_origin *find_origin(const audit_call *call, bool anyway)
{
    if (!anyway && audit_caller_of(call) == AUDIT_CALLER_MPI)
        return NULL;
    const audit_plan *plan = call->entry->plan; /* one line may call several, through a pointer */
    /* Such a call is cached under another tag, out of audit_origin_here's way. */
    const uintptr_t tag = (uintptr_t)plan + (anyway ? 2 : 0);
    return with_python(
        (audit_origin *)haft_stack_resolve(&call->caller, tag,
                                           &(haft_stack_query){.depth = audit_stack_depth(),
                                                               .skips = audit_is_not_programs,
                                                               .describe = describe_origin,
                                                               .context = plan}));
}

/* Not inline: the handlers and MPI's own code together only just fit the instruction cache. */
AUDIT_HOT audit_origin *audit_origin_here(const audit_call *call)
{
    audit_origin *origin =
        (audit_origin *)haft_stack_cached(call->caller, (uintptr_t)call->entry->plan);
    if (haft_unlikely(!origin))
        return find_origin(call, false);
    return audit_python_is_present() ? with_python(origin) : origin;
}

AUDIT_HOT audit_origin *audit_call_origin(const audit_call *call)
{
    return audit_origin_here(call) ?: find_origin(call, true);
}

void audit_record_change(const audit_counter *counter, int64_t change, uint64_t bytes)
{
    if (change > 0)
        audit_created[counter->kind]++;
    if (haft_option_value(HAFT_OPTION_LOG))
        (change > 0 ? haft_log_alloc : haft_log_free)(audit_kinds[counter->kind].name,
                                                      counter->site, bytes);
}
