/* Each quarantine is a queue of records, linked by `newer`, and bounded in objects and in bytes. */
#include "audit/mpi/objects/quarantine.h"

#include "audit/mpi/calls/gaps.h"
#include "valgrind/annotate.h"

#include <sched.h>
#include <stdlib.h>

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

/* What this thread has pushed out, and must dispose of once it is unlocked. Linked by `older`. */
static HAFT_THREAD_LOCAL audit_record *evicted;

/* Held communicators that have left the quarantine, and that some thread is about to free. */
static atomic_uint comms_leaving;
static _Thread_local unsigned own_comms_leaving;
static _Atomic uint32_t contexts_at_last_free;

/* Whether the context ids that the quarantines hold might be missed. Their number is a power of two
 * that depends on the network: at least 2,048 in MPICH, and 4,096 in Open MPI. A window or a file
 * may take two. */
static bool contexts_are_few(void)
{
    const bool locked = audit_ledger_lock(AUDIT_COMM);
    const uint32_t live = audit_ledger_live(AUDIT_COMM);
    const uint32_t most =
        live + audit_ledgers.listed[AUDIT_WIN] + audit_ledgers.listed[AUDIT_FILE] + CONTEXT_MARGIN;
    audit_ledger_unlock(locked);
    return most >= (audit_mpi.is_open_mpi ? 4096 : 2048) &&
           __builtin_clz(most) < __builtin_clz(live | 1);
}

/* ---- Pins, which keep the value of a freed window or file from the next one.
 *
 * A handle that is a pointer came from malloc, which gives a block that was just freed to the next
 * request of its size: so the pin is such a block. It must come from libc's heap, as MPI's did.
 * MPICH gives a freed window's slot to the next window, so there the pin is a tiny window. Neither
 * is relied on: a pin counts only if it is seen to have the value. ---- */

#define SIZE_STEP 16
#define SIZE_CLASSES 128
/* glibc caches this many freed blocks of each size for a thread, and merges any further one with
 * its neighbours. */
#define CACHED_BLOCKS 7

/* The size that last worked for each kind, or 0. */
static _Atomic size_t known_sizes[AUDIT_KIND_COUNT];

/* A block that was allocated only to see which address it gets. */
typedef struct probe {
    struct probe *next;
} probe;

/* Allocates blocks of @p size, or of all sizes for 0, onto @p probes. Returns the first that
 * covers the address @p wanted, which is then not on that list. */
static void *allocate_probes(audit_kind kind, size_t size, audit_word wanted, probe **probes)
{
    size_t last = size ? size : (size_t)SIZE_STEP * SIZE_CLASSES;
    for (size_t bytes = size ? size : SIZE_STEP / 2; bytes <= last; bytes += SIZE_STEP)
        for (int i = 0; i < CACHED_BLOCKS; i++) {
            probe *block = malloc(bytes);
            if (!block)
                return NULL;
            if (wanted - (audit_word)block < bytes) {
                known_sizes[kind] = wanted == (audit_word)block ? bytes : size;
                return block;
            }
            block->next = *probes;
            *probes = block;
        }
    return NULL;
}

static audit_word free_and_pin_block(const audit_call *call, audit_kind kind, audit_word value,
                                     audit_word *pin)
{
    probe *probes = NULL;
    size_t size = known_sizes[kind];
    allocate_probes(kind, size, 0, &probes); /* makes room in the cache */
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): no block covers address 0 */
    audit_word result = audit_call_real(call);
    if (audit_succeeded(result)) {
        *pin = (audit_word)allocate_probes(kind, size, value, &probes);
        if (!*pin && size)
            *pin = (audit_word)allocate_probes(kind, 0, value, &probes);
    }
    while (probes) {
        probe *next = probes->next;
        free(probes);
        probes = next;
    }
    return result;
}

/* A window duplicates its communicator. On MPI_COMM_SELF itself that would run the program's copy
 * callbacks, and a failure its error handler. */
static audit_word pin_with_window(audit_word value)
{
    audit_word stored_comm = 0, stored_window = 0;
    if (contexts_are_few()) {
        audit_note_gap(AUDIT_GAP_FEW_CONTEXTS);
        return 0;
    }
    if (audit_mpi.Comm_split(audit_abi.COMM_SELF, 0, 0, &stored_comm) != AUDIT_SUCCESS)
        return 0;
    const audit_word alone = audit_handle_load(AUDIT_COMM, &stored_comm);
    audit_mpi.Comm_set_errhandler(alone, audit_abi.ERRORS_RETURN);
    bool made = audit_mpi.Win_create(NULL, 0, 1, audit_abi.INFO_NULL, alone, &stored_window) ==
                AUDIT_SUCCESS;
    audit_mpi.Comm_free(&stored_comm);
    if (made && audit_handle_load(AUDIT_WIN, &stored_window) == value)
        return value;
    if (made)
        audit_mpi.Win_free(&stored_window);
    return 0;
}

static bool is_from_malloc(audit_kind kind)
{
    return kind != AUDIT_WIN || audit_mpi.is_open_mpi;
}

audit_word audit_free_and_pin(const audit_call *call, audit_kind kind, audit_word value,
                              audit_word *pin)
{
    if (is_from_malloc(kind))
        return free_and_pin_block(call, kind, value, pin);
    audit_word result = audit_call_real(call);
    /* Threads may not make collective calls on MPI_COMM_SELF at once, and the program's might. */
    if (audit_succeeded(result) && audit_mpi.world_is_open && !audit_concurrent())
        *pin = pin_with_window(value);
    return result;
}

/* ---- The queues ---- */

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

static inline void evict(audit_record *record)
{
    quarantines[record->kind].bytes -= held_bytes(record);
    count_leaving(record, 1);
    record->older = evicted;
    evicted = record;
}

static inline void evict_oldest(audit_kind kind)
{
    audit_record *oldest = quarantines[kind].oldest;
    quarantines[kind].oldest = oldest->newer;
    quarantines[kind].count--;
    audit_ledger_unlist(oldest);
    evict(oldest);
}

AUDIT_HOT void audit_quarantine_add(audit_record *record)
{
    quarantine *recent = &quarantines[record->kind];
    recent->bytes += held_bytes(record);
    if (record->kind == AUDIT_MEMORY && record->release)
        haft_tool_forbid((void *)record->value, record->bytes);
    if (audit_supply_of(record->kind) == AUDIT_COMM)
        contexts_at_last_free = audit_ledger_live(AUDIT_COMM);
    while (recent->count >= audit_kinds[record->kind].quarantine ||
           (recent->count > 0 && recent->bytes > AUDIT_HELD_BYTES))
        evict_oldest(record->kind);
    *(recent->count++ ? &recent->newest->newer : &recent->oldest) = record;
    recent->newest = record;
    record->newer = NULL;
    record->state = AUDIT_FREED;
    if (record->listed)
        AUDIT_ADJUST(audit_filter_entry(record->kind, record->value), 1);
}

void audit_quarantine_note_slot(uint32_t slot)
{
    static uint32_t highest = AUDIT_LAST_SAFE_SLOT;
    uint32_t *limit = &audit_kinds[AUDIT_DATATYPE].quarantine;
    bool locked = audit_ledger_lock(AUDIT_DATATYPE);
    if (slot > highest && *limit > LEAST_TYPE_QUARANTINE) {
        highest = slot;
        *limit /= 2;
        while (quarantines[AUDIT_DATATYPE].count > *limit)
            evict_oldest(AUDIT_DATATYPE);
    }
    audit_unlock_and_dispose(locked);
}

static inline void really_free(const audit_record *record)
{
    const audit_entry *release = record->release;
    audit_word handle = 0;
    audit_handle_store(record->kind, &handle, record->value);
    if (record->pin && is_from_malloc(record->kind))
        free((void *)record->pin);
    else if (record->pin)
        audit_mpi.Win_free(&handle);
    if (!release)
        return;
    if (record->kind == AUDIT_MEMORY)
        audit_block_allow(record);
    bool by_value = release->plan->consumed.role == AUDIT_DROP;
    ((audit_short_function *)release->real)(by_value ? record->value : (audit_word)&handle, 0, 0, 0,
                                            0, 0);
    count_leaving(record, -1U);
}

AUDIT_HOT void audit_unlock_and_dispose(bool locked)
{
    audit_ledger_unlock(locked);
    audit_record *next = evicted;
    evicted = NULL; /* MPI may call the auditor again */
    while (next) {
        audit_record *record = next;
        next = record->older;
        really_free(record);
        audit_record_discard(record);
    }
}

const audit_record *audit_quarantine_find_fortran(audit_kind kind, int32_t fortran)
{
    const audit_record *last = NULL;
    for (const audit_record *each = quarantines[kind].oldest; each; each = each->newer)
        last = each->fortran == fortran ? each : last;
    return last && last->listed ? last : NULL;
}

/* Has a freed object really freed, by evicting a copy, while its record stays where it is. */
static void let_go(audit_record *record)
{
    audit_record *copy =
        record->release || record->pin ? haft_malloc(sizeof *copy, HAFT_MEM_OTHER) : NULL;
    if (!copy)
        return;
    *copy = *record;
    record->release = NULL;
    record->pin = 0;
    evict(copy);
}

bool audit_quarantine_empty(audit_kind kind)
{
    const bool locked = audit_ledger_lock(kind);
    for (audit_record *each = quarantines[kind].oldest; each; each = each->newer)
        let_go(each);
    /* A freed keyval waits outside the quarantine until its attributes are gone. Those on
     * MPI_COMM_SELF go only as MPI ends, so MPI must be told of the free before. */
    if (kind == AUDIT_KEYVAL && !audit_quarantine_is_open(kind))
        for (audit_record *each = NULL; (each = audit_ledger_next(kind, each));)
            let_go(each);
    const bool held_any = evicted;
    audit_unlock_and_dispose(locked);
    while (kind == AUDIT_COMM && comms_leaving > own_comms_leaving)
        sched_yield();
    return held_any;
}

void audit_quarantine_spare_contexts(void)
{
    if (!contexts_are_few())
        return;
    const bool held_comms = audit_quarantine_empty(AUDIT_COMM);
    const bool held_windows = !audit_mpi.is_open_mpi && audit_quarantine_empty(AUDIT_WIN);
    if ((held_comms || held_windows) &&
        audit_ledger_live(AUDIT_COMM) < contexts_at_last_free + RECENT_CONTEXTS)
        audit_note_gap(AUDIT_GAP_FEW_CONTEXTS);
}

void audit_quarantines_empty(bool for_good)
{
    if (for_good)
        audit_closed_quarantines = ~0U;
    for (audit_kind kind = 0; kind < AUDIT_FIRST_PROXY; kind++)
        audit_quarantine_empty(kind);
}
