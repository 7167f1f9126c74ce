/* One hash table a kind. The chains are written out, since uthash took a sixth of the time of a
 * datatype's whole life. Records are on the heap: a haft table delays the reuse of slots, to catch
 * stale handles that nobody has here, and would touch more memory than the cache holds. */
#include "audit/mpi/objects/ledger.h"

#include "audit/mpi/objects/unknown.h"

_Atomic uint16_t audit_freed_filter[AUDIT_FIRST_PROXY][1 << AUDIT_FILTER_BITS];

/* Sparse, because the end of a chain is a branch that cannot be foreseen. */
#define FIRST_BUCKETS 512

audit_ledger audit_ledgers[AUDIT_FIRST_PROXY];
haft_lock audit_ledgers_lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static audit_record *first_buckets[AUDIT_FIRST_PROXY][FIRST_BUCKETS];

/* A plain add, for what is changed under the lock and read without it. Relaxed: see the readers. */
#define ADJUST(counter, change) haft_poke(counter, haft_peek(counter) + (change))

void audit_ledger_start(void)
{
    for (audit_kind kind = 0; kind < AUDIT_FIRST_PROXY; kind++) {
        audit_ledgers[kind].buckets = first_buckets[kind];
        audit_ledgers[kind].mask = FIRST_BUCKETS - 1;
    }
}

/* Each free of a datatype pushes one out of quarantine, whose record the next datatype gets. That
 * is done only while one thread at a time is in MPI. */
static audit_record *spare;

static inline audit_record *new_record(audit_kind kind)
{
    if (kind != AUDIT_DATATYPE || audit_concurrent() || !spare)
        return haft_malloc(sizeof(audit_record), HAFT_MEM_OTHER);
    audit_record *record = spare;
    spare = NULL;
    return record;
}

AUDIT_HOT void audit_record_discard(audit_record *record)
{
    if (record->kind != AUDIT_DATATYPE || audit_concurrent() || spare)
        haft_free(record);
    else
        spare = record;
}

static inline void count(const audit_record *record, int change)
{
    if (!record->tally || record->is_late)
        return;
    ADJUST(&audit_ledgers[audit_supply_of(record->kind)].live, change);
    audit_tally_count(record->tally, change, record->kind == AUDIT_MEMORY ? record->bytes : 0);
}

static void link_in(audit_ledger *ledger, audit_record *record)
{
    audit_record **bucket = audit_bucket_of(ledger, record->value);
    record->next = *bucket;
    *bucket = record;
}

/* Without memory the chains only grow longer. */
__attribute__((noinline)) static void grow(audit_ledger *ledger)
{
    size_t size = (size_t)ledger->mask + 1;
    audit_record **old = ledger->buckets;
    audit_record **buckets = haft_calloc(2 * size, sizeof(audit_record *), HAFT_MEM_OTHER);
    if (!buckets)
        return;
    ledger->buckets = buckets;
    ledger->mask = (uint32_t)(2 * size - 1);
    for (size_t i = 0; i < size; i++)
        for (audit_record *record = old[i], *next; record; record = next) {
            next = record->next;
            link_in(ledger, record);
        }
    if (size > FIRST_BUCKETS)
        haft_free(old);
}

static inline void list(audit_record *record)
{
    audit_ledger *ledger = &audit_ledgers[record->kind];
    if (haft_unlikely(++ledger->listed > ledger->mask))
        grow(ledger);
    link_in(ledger, record);
    record->listed = true;
}

AUDIT_HOT void audit_ledger_unlist(audit_record *record)
{
    if (!record->listed)
        return;
    audit_ledger *ledger = &audit_ledgers[record->kind];
    audit_record **link = audit_bucket_of(ledger, record->value);
    while (*link != record)
        link = &(*link)->next;
    *link = record->next;
    ledger->listed--;
    record->listed = false;
    if (record->state == AUDIT_FREED)
        ADJUST(audit_filter_entry(record->kind, record->value), -1);
}

AUDIT_HOT void audit_ledger_mark_freed(audit_record *record)
{
    record->state = AUDIT_FREED;
    if (record->listed)
        ADJUST(audit_filter_entry(record->kind, record->value), 1);
}

/* The live chain of @p value, if it has one. A freed object's record gives way. */
static inline audit_record *find_unless_freed(audit_kind kind, audit_word value)
{
    audit_record *known = audit_ledger_find(kind, value);
    if (!known || known->state < AUDIT_LINGERING)
        return known;
    audit_ledger_unlist(known);
    return NULL;
}

void audit_ledger_revive(audit_kind kind, audit_word value)
{
    find_unless_freed(kind, value);
}

AUDIT_HOT audit_record *audit_ledger_add(audit_kind kind, audit_word value, audit_tally *tally,
                                         uint64_t bytes)
{
    audit_record *older = find_unless_freed(kind, value);
    audit_record *record = new_record(kind);
    if (!record)
        return NULL;
    static const audit_record blank; /* a copy is quicker than the string instruction for zeros */
    *record = blank;
    record->value = value;
    record->older = older;
    record->tally = tally;
    record->bytes = bytes;
    record->kind = kind;
    list(record);
    if (older) {
        audit_ledger_unlist(older);
        /* Attributes belong to the object, and so to the head of its chain. But a window that is
         * being freed shares only its value with the one that another thread has just made. */
        if (older->state == AUDIT_LIVE) {
            record->attributes = older->attributes;
            older->attributes = NULL;
        }
    }
    count(record, 1);
    return record;
}

AUDIT_HOT bool audit_ledger_retire(audit_record *record)
{
    count(record, -1);
    if (record->listed && !record->older)
        return true;

    if (record->listed) {
        audit_record *heir = record->older;
        if (!heir->attributes)
            heir->attributes = record->attributes;
        list(heir);
        audit_ledger_unlist(record);
    } else {
        audit_record *newer = audit_ledger_find(record->kind, record->value);
        while (newer && newer->older != record)
            newer = newer->older;
        if (newer)
            newer->older = record->older;
    }
    haft_free(record);
    return false;
}

audit_history audit_record_history(const audit_record *record)
{
    return (audit_history){.created = record->tally ? record->tally->site : HAFT_SITE_UNKNOWN,
                           .freed = record->freed,
                           .callbacks_owed = record->callbacks_owed};
}

bool audit_record_is_stale(const audit_record *record)
{
    /* An unknown function may have given the value to a new object, unless it is kept from MPI; or
     * have returned one more reference to an error handler. */
    bool is_kept = (record->release || record->pin) && record->kind != AUDIT_ERRHANDLER;
    return record->state == AUDIT_FREED && (is_kept || !audit_unknown_was_called);
}

bool audit_ledger_is_freed(audit_kind kind, audit_word value, audit_history *history)
{
    bool locked = audit_ledger_lock(kind);
    const audit_record *record = audit_ledger_find(kind, value);
    bool freed = record && audit_record_is_stale(record);
    if (freed)
        *history = audit_record_history(record);
    audit_ledger_unlock(locked);
    return freed;
}

void audit_ledger_each(audit_kind kind, void (*visit)(audit_record *, void *), void *argument)
{
    const audit_ledger *ledger = &audit_ledgers[kind];
    for (size_t i = 0; ledger->listed && i <= ledger->mask; i++)
        for (audit_record *head = ledger->buckets[i]; head; head = head->next)
            for (audit_record *record = head; record; record = record->older)
                visit(record, argument);
}
