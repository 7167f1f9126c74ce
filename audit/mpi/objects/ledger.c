/* The hash table is written here, since uthash took a sixth of the time of a datatype's whole
 * life. Records are on the heap. A haft table would delay the reuse of their slots, which nothing
 * needs here, and so touch more memory than the cache holds. */
#include "audit/mpi/objects/ledger.h"

#include "audit/mpi/calls/gaps.h"

_Atomic uint16_t audit_freed_filter[AUDIT_FIRST_PROXY][1 << AUDIT_FILTER_BITS];

/* Many, to keep chains short: the processor mispredicts where a longer one ends. */
#define FIRST_BUCKETS 2048

static audit_record *first_buckets[FIRST_BUCKETS];
audit_ledger audit_ledgers = {.buckets = first_buckets, .mask = FIRST_BUCKETS - 1};
haft_lock audit_ledgers_lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);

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
    if (!record->counter || record->is_late)
        return;
    AUDIT_ADJUST(&audit_ledgers.live[audit_supply_of(record->kind)], change);
    audit_count_change(record->counter, change, record->kind == AUDIT_MEMORY ? record->bytes : 0);
}

static void link_in(audit_record *record)
{
    audit_record **bucket = audit_bucket_of(record->value);
    record->next = *bucket;
    *bucket = record;
}

/* Without memory the chains only grow longer. */
__attribute__((noinline)) static void grow(void)
{
    size_t size = (size_t)audit_ledgers.mask + 1;
    audit_record **old = audit_ledgers.buckets;
    audit_record **buckets = haft_calloc(2 * size, sizeof(audit_record *), HAFT_MEM_OTHER);
    if (!buckets)
        return;
    audit_ledgers.buckets = buckets;
    audit_ledgers.mask = (uint32_t)(2 * size - 1);
    for (size_t i = 0; i < size; i++)
        for (audit_record *record = old[i], *next; record; record = next) {
            next = record->next;
            link_in(record);
        }
    if (size > FIRST_BUCKETS)
        haft_free(old);
}

static inline void list(audit_record *record)
{
    audit_ledgers.listed[record->kind]++;
    if (haft_unlikely(++audit_ledgers.total > audit_ledgers.mask))
        grow();
    link_in(record);
    record->listed = true;
}

AUDIT_HOT void audit_ledger_unlist(audit_record *record)
{
    if (!record->listed)
        return;
    audit_record **link = audit_bucket_of(record->value);
    while (*link != record)
        link = &(*link)->next;
    *link = record->next;
    audit_ledgers.listed[record->kind]--;
    audit_ledgers.total--;
    record->listed = false;
    if (record->state == AUDIT_FREED)
        AUDIT_ADJUST(audit_filter_entry(record->kind, record->value), -1);
}

/* References that are not the newest of their value can be found by where they were stored, so that
 * freeing any of them takes constant time. Of several at one place, the last is found. */
typedef struct reference {
    audit_mapped mapped;
    audit_record *record;
} reference;

static audit_mapped *references;

static audit_key key_of(const audit_record *record, const void *place)
{
    return (audit_key){record->value, (uintptr_t)place * AUDIT_KIND_COUNT + record->kind};
}

HAFT_RARE static void put_behind(audit_record *older, audit_record *newer)
{
    const audit_key key = key_of(older, older->place);
    reference *entry =
        audit_map_find(references, key) ?: audit_map_add(&references, key, sizeof *entry);
    if (entry)
        entry->record = older;
    older->was_shared = true;
    older->newer = newer;
    audit_ledger_unlist(older);
    /* Attributes belong to the object, and so to its newest reference. But a window that is being
     * freed shares only its value with the one that another thread has just made. */
    if (older->state == AUDIT_LIVE) {
        newer->attributes = older->attributes;
        older->attributes = NULL;
    }
}

audit_record *audit_ledger_choose(audit_record *newest, const void *place)
{
    if (newest && newest->older && newest->place != place) {
        const reference *entry = audit_map_find(references, key_of(newest, place));
        if (entry && entry->record->state == AUDIT_LIVE)
            return entry->record;
    }
    while (newest && newest->state != AUDIT_LIVE)
        newest = newest->older;
    return newest;
}

AUDIT_HOT audit_record *audit_ledger_revive(audit_kind kind, audit_word value)
{
    audit_record *known = audit_ledger_find(kind, value);
    if (!known || known->state == AUDIT_LIVE)
        return known;
    if (audit_is_pinned(kind))
        audit_note_gap(AUDIT_GAP_NOT_PINNED);
    if (known->state == AUDIT_FREEING)
        return known;
    audit_ledger_unlist(known);
    return NULL;
}

AUDIT_HOT audit_record *audit_ledger_add(audit_kind kind, audit_word value, audit_counter *counter,
                                         uint64_t bytes)
{
    audit_record *older = audit_ledger_revive(kind, value);
    audit_record *record = new_record(kind);
    if (!record) {
        audit_note_gap(AUDIT_GAP_NO_MEMORY);
        return NULL;
    }
    static const audit_record blank; /* a copy is quicker than the string instruction for zeros */
    *record = blank;
    record->value = value;
    record->older = older;
    record->counter = counter;
    record->bytes = bytes;
    record->kind = kind;
    list(record);
    if (older)
        put_behind(older, record);
    count(record, 1);
    return record;
}

AUDIT_HOT bool audit_ledger_retire(audit_record *record)
{
    count(record, -1);
    if (record->layout)
        audit_buffers_drop_layout(record);
    if (haft_unlikely(record->was_shared)) {
        reference *entry = audit_map_find(references, key_of(record, record->place));
        if (entry && entry->record == record)
            audit_map_remove(&references, &entry->mapped);
    }
    if (record->listed && !record->older)
        return true;

    if (record->older)
        record->older->newer = record->newer;
    if (record->newer)
        record->newer->older = record->older;
    if (record->listed) {
        if (!record->older->attributes)
            record->older->attributes = record->attributes;
        list(record->older);
        audit_ledger_unlist(record);
    }
    haft_free(record);
    return false;
}

bool audit_record_is_stale(const audit_record *record, audit_history *history)
{
    if (!record)
        return false;
    *history =
        (audit_history){.created = record->counter ? record->counter->site : HAFT_SITE_UNKNOWN,
                        .freed = record->freed,
                        .callbacks_owed = record->callbacks_owed};
    /* An unknown function may have given the value to a new object, unless it is kept from MPI; or
     * have returned one more reference to an error handler. */
    bool is_kept = (record->release || record->pin) && record->kind != AUDIT_ERRHANDLER;
    return record->state == AUDIT_FREED && (is_kept || !audit_unknown_was_called);
}

bool audit_ledger_is_freed(audit_kind kind, audit_word value, audit_history *history)
{
    const bool locked = audit_ledger_lock(kind);
    const bool freed = audit_record_is_stale(audit_ledger_find(kind, value), history);
    audit_ledger_unlock(locked);
    return freed;
}

audit_record *audit_ledger_next(audit_kind kind, const audit_record *record)
{
    if (record && record->older)
        return record->older;
    while (record && !record->listed)
        record = record->newer;
    audit_record *next = record ? record->next : NULL;
    audit_record **bucket = record ? audit_bucket_of(record->value) + 1 : audit_ledgers.buckets;
    while (next ? next->kind != kind : bucket <= audit_ledgers.buckets + audit_ledgers.mask)
        next = next ? next->next : *bucket++;
    return next;
}
