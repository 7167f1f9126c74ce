/* Stores each origin once. This is the slow path: trail.c caches the result for each thread. */
#include "audit/mpi/objects/origin.h"

#include "audit/mpi/objects/map.h"
#include "base/lock.h"
#include "base/options.h"
#include "finding/record/event_log.h"

typedef struct stored_origin {
    audit_mapped mapped; /* by plan, and by site and caller */
    audit_origin origin;
} stored_origin;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static audit_mapped *origins;

/* Used when memory runs out. Their plan has no results, so they count nothing. */
static audit_origin nowhere[AUDIT_CALLER_MPI];

bool audit_recording;
static bool logging;
static _Atomic uint64_t created[AUDIT_KIND_COUNT];

void audit_origins_start(void)
{
    static const audit_plan unknown = {.name = "an MPI call"};
    for (audit_caller caller = 0; caller < AUDIT_CALLER_MPI; caller++)
        nowhere[caller] = (audit_origin){.plan = &unknown, .caller = caller};
    logging = haft_option_value(HAFT_OPTION_LOG);
    audit_recording = logging || haft_option_value(HAFT_OPTION_MPI_COUNTS);
}

static atomic_bool begun;

bool audit_has_begun(void)
{
    return begun;
}

static void set_running(void)
{
    begun = true;
    haft_store_set_phase(HAFT_STORE_RUNNING);
}

void audit_begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_running);
}

static void add_tallies(audit_origin *origin)
{
    const audit_plan *plan = origin->plan;
    for (size_t i = 0; i < plan->result_count; i++) {
        const audit_kind_row *kind = &audit_kinds[plan->results[i].kind];
        origin->tallies[i] = (audit_tally){
            .counter = haft_store_counter_new(kind->name, haft_site_get(origin->site),
                                              kind->outlives_finalize),
            .origin = origin,
            .site = origin->site,
            .kind = plan->results[i].kind,
        };
    }
}

audit_origin *audit_origin_of(const audit_plan *plan, haft_site_id site, audit_caller caller)
{
    const audit_key key = {(uintptr_t)plan, (uint64_t)site << 32 | caller};
    audit_begin();
    haft_lock_take(&lock);
    stored_origin *stored = audit_map_find(origins, key);
    if (!stored && (stored = audit_map_add(&origins, key, sizeof *stored))) {
        stored->origin = (audit_origin){.plan = plan, .site = site, .caller = caller};
        add_tallies(&stored->origin);
    }
    haft_lock_drop(&lock);
    return stored ? &stored->origin : &nowhere[caller];
}

void audit_record_change(const audit_tally *tally, int64_t change, uint64_t bytes)
{
    if (change > 0)
        created[tally->kind]++;
    if (logging)
        (change > 0 ? haft_log_alloc : haft_log_free)(audit_kinds[tally->kind].name, tally->site,
                                                      bytes);
}

uint64_t audit_created(audit_kind kind)
{
    return created[kind];
}
