/* Each quarantine is a queue of records, linked by `newer`, and bounded in objects and in bytes. */
#include "audit/mpi/objects/quarantine.h"

#include "audit/mpi/calls/gaps.h"

#include <sched.h>

#define LEAST_TYPE_QUARANTINE 16
/* The context ids that the quarantines and MPI itself may have, beside the program's. */
#define CONTEXT_MARGIN 256
/* A freed communicator or window is no longer recent when this many more are live. */
#define RECENT_CONTEXTS 1024

typedef struct quarantine {
    audit_record *oldest, *newest;
    uint32_t count;
    uint64_t bytes;
} quarantine;

static quarantine quarantines[AUDIT_FIRST_PROXY];
atomic_uint audit_closed_quarantines;

/* Held communicators that have left the quarantine, and that some thread is about to free. */
static atomic_uint comms_leaving;
static _Thread_local unsigned own_comms_leaving;
static _Atomic uint32_t contexts_at_last_free;

static uint64_t held_bytes(const audit_record *record)
{
    return record->release ? record->bytes : 0;
}

static inline void count_leaving(const audit_record *record, unsigned change)
{
    if (record->kind == AUDIT_COMM && record->release) {
        comms_leaving += change;
        own_comms_leaving += change;
    }
}

static inline void evict_oldest(audit_kind kind, audit_record **evicted)
{
    audit_record *oldest = quarantines[kind].oldest;
    quarantines[kind].oldest = oldest->newer;
    quarantines[kind].count--;
    quarantines[kind].bytes -= held_bytes(oldest);
    audit_ledger_unlist(oldest);
    count_leaving(oldest, 1);
    oldest->older = *evicted;
    *evicted = oldest;
}

AUDIT_HOT void audit_quarantine_add(audit_record *record, audit_record **evicted)
{
    quarantine *recent = &quarantines[record->kind];
    recent->bytes += held_bytes(record);
    if (record->kind == AUDIT_MEMORY && record->release)
        audit_block_forbid(record);
    if (audit_kinds_compete(record->kind, AUDIT_COMM))
        contexts_at_last_free = audit_ledger_live(AUDIT_COMM);
    while (recent->count >= audit_kinds[record->kind].quarantine ||
           (recent->count > 0 && recent->bytes > AUDIT_HELD_BYTES))
        evict_oldest(record->kind, evicted);
    *(recent->count++ ? &recent->newest->newer : &recent->oldest) = record;
    recent->newest = record;
    record->newer = NULL;
    audit_ledger_mark_freed(record);
}

void audit_quarantine_note_slot(uint32_t slot)
{
    static uint32_t highest = AUDIT_LAST_SAFE_SLOT;
    uint32_t *limit = &audit_kinds[AUDIT_DATATYPE].quarantine;
    audit_record *evicted = NULL;
    bool locked = audit_ledger_lock(AUDIT_DATATYPE);
    if (slot > highest && *limit > LEAST_TYPE_QUARANTINE) {
        highest = slot;
        *limit /= 2;
        while (quarantines[AUDIT_DATATYPE].count > *limit)
            evict_oldest(AUDIT_DATATYPE, &evicted);
    }
    audit_ledger_unlock(locked);
    audit_quarantine_dispose(evicted);
}

static inline void really_free(const audit_record *record)
{
    const audit_entry *release = record->release;
    if (record->pin)
        audit_unpin(record->kind, record->pin);
    if (!release)
        return;
    if (record->kind == AUDIT_MEMORY)
        audit_block_allow(record);
    audit_word handle = 0;
    audit_handle_store(record->kind, &handle, record->value);
    bool by_value = release->plan->consumed.role == AUDIT_DROP;
    ((audit_short_function *)release->real)(by_value ? record->value : (audit_word)&handle, 0, 0, 0,
                                            0, 0);
    count_leaving(record, -1U);
}

AUDIT_HOT void audit_quarantine_dispose(audit_record *evicted)
{
    while (evicted) {
        audit_record *next = evicted->older;
        really_free(evicted);
        audit_record_discard(evicted);
        evicted = next;
    }
}

const audit_record *audit_quarantine_find_fortran(audit_kind kind, int32_t fortran)
{
    const audit_record *last = NULL;
    for (const audit_record *each = quarantines[kind].oldest; each; each = each->newer)
        last = each->fortran == fortran ? each : last;
    return last && last->listed ? last : NULL;
}

/* Has a freed object really freed, by a copy on @p evicted, while its record stays where it is. */
static void let_go(audit_record *record, void *evicted)
{
    audit_record *copy =
        record->release || record->pin ? haft_malloc(sizeof *copy, HAFT_MEM_OTHER) : NULL;
    if (!copy)
        return;
    *copy = *record;
    quarantines[record->kind].bytes -= held_bytes(record);
    record->release = NULL;
    record->pin = 0;
    count_leaving(copy, 1);
    copy->older = *(audit_record **)evicted;
    *(audit_record **)evicted = copy;
}

bool audit_quarantine_empty(audit_kind kind)
{
    audit_record *evicted = NULL;
    const bool locked = audit_ledger_lock(kind);
    for (audit_record *each = quarantines[kind].oldest; each; each = each->newer)
        let_go(each, &evicted);
    /* A freed keyval waits outside the quarantine until its attributes are gone. Those on
     * MPI_COMM_SELF go only as MPI ends, so MPI must be told of the free before. */
    if (kind == AUDIT_KEYVAL && !audit_quarantine_is_open(kind))
        audit_ledger_each(kind, let_go, &evicted);
    audit_ledger_unlock(locked);
    const bool held_any = evicted;
    audit_quarantine_dispose(evicted);
    while (kind == AUDIT_COMM && comms_leaving > own_comms_leaving)
        sched_yield();
    return held_any;
}

/* The number of context ids is a power of two that depends on the network: at least 2,048 in
 * MPICH, and 4,096 in Open MPI. A window or a file may take two. */
bool audit_contexts_are_few(void)
{
    const bool locked = audit_ledger_lock(AUDIT_COMM);
    const uint32_t live = audit_ledger_live(AUDIT_COMM);
    const uint32_t most =
        live + audit_ledgers[AUDIT_WIN].listed + audit_ledgers[AUDIT_FILE].listed + CONTEXT_MARGIN;
    audit_ledger_unlock(locked);
    return most >= (audit_mpi.is_open_mpi ? 4096 : 2048) &&
           __builtin_clz(most) < __builtin_clz(live | 1);
}

void audit_quarantine_spare_contexts(void)
{
    if (!audit_contexts_are_few())
        return;
    const bool held_comms = audit_quarantine_empty(AUDIT_COMM);
    const bool held_windows = !audit_mpi.is_open_mpi && audit_quarantine_empty(AUDIT_WIN);
    if ((held_comms || held_windows) &&
        audit_ledger_live(AUDIT_COMM) < contexts_at_last_free + RECENT_CONTEXTS)
        audit_note_gap(AUDIT_GAP_FEW_CONTEXTS);
}

void audit_quarantine_exempt(audit_kind kind, audit_word value)
{
    bool locked = audit_ledger_lock(kind);
    audit_record *record = audit_ledger_find(kind, value);
    if (record)
        record->exempt = true;
    audit_ledger_unlock(locked);
}

void audit_quarantines_empty(bool for_good)
{
    if (for_good)
        audit_closed_quarantines = ~0U;
    for (audit_kind kind = 0; kind < AUDIT_FIRST_PROXY; kind++)
        audit_quarantine_empty(kind);
}
