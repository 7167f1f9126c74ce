/* One hash table a kind, with the records in a haft table. */
#include "audit/ledger.h"

#include "base/lock.h"

/* MPI itself takes many gigabytes for this many objects. */
#define RECORD_LIMIT (1 << 24)

_Atomic uint16_t audit_freed_filter[AUDIT_FIRST_STAND_IN][1 << AUDIT_FILTER_BITS];

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static haft_table *records;
static audit_record *ledgers[AUDIT_FIRST_STAND_IN];
static _Atomic uint32_t crowds[AUDIT_FIRST_STAND_IN];

/* A plain add, for what is changed under the lock and read without it. Relaxed: see the readers. */
#define ADJUST(counter, change)                                                                    \
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + (change), \
                          memory_order_relaxed)

bool audit_ledger_start(void)
{
    const haft_table_params params = {.name = "mpi-object",
                                      .object_size = sizeof(audit_record),
                                      .max_objects = RECORD_LIMIT,
                                      .persistent = true};
    return haft_table_create(&params, &records) == HAFT_OK;
}

bool audit_ledger_lock(audit_kind kind)
{
    /* Since MPI 4, any thread may use info objects at any time. */
    bool needed = audit_concurrent() || kind == AUDIT_INFO;
    if (needed)
        haft_lock_take(&lock);
    return needed;
}

void audit_ledger_unlock(bool locked)
{
    if (locked)
        haft_lock_drop(&lock);
}

static audit_kind supply_of(audit_kind kind)
{
    return kind == AUDIT_WIN || kind == AUDIT_FILE ? AUDIT_COMM : kind;
}

bool audit_kinds_compete(audit_kind one, audit_kind other)
{
    return supply_of(one) == supply_of(other);
}

uint32_t audit_ledger_crowd(audit_kind kind)
{
    /* Relaxed: it is only compared with thresholds. */
    return atomic_load_explicit(&crowds[supply_of(kind)], memory_order_relaxed);
}

static void count(const audit_record *record, int change)
{
    if (!record->holder)
        return;
    ADJUST(&crowds[supply_of(record->kind)], change);
    audit_holder_count(record->holder, change, record->kind == AUDIT_MEMORY ? record->bytes : 0);
}

audit_record *audit_ledger_find(audit_kind kind, audit_word value)
{
    audit_record *record;
    HASH_FIND(hh, ledgers[kind], &value, sizeof value, record);
    return record;
}

static bool list(audit_record *record)
{
    HASH_ADD(hh, ledgers[record->kind], value, sizeof record->value, record);
    return record->listed = record->hh.tbl != NULL;
}

void audit_ledger_unlist(audit_record *record)
{
    if (!record->listed)
        return;
    record->listed = false;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a listed record's table has a head */
    HASH_DELETE(hh, ledgers[record->kind], record);
    if (record->state == AUDIT_FREED)
        ADJUST(audit_filter_entry(record->kind, record->value), -1);
}

void audit_ledger_mark_freed(audit_record *record)
{
    record->state = AUDIT_FREED;
    if (record->listed)
        ADJUST(audit_filter_entry(record->kind, record->value), 1);
}

/* The live chain of @p value, if it has one. A freed object's record gives way. */
static audit_record *find_unless_freed(audit_kind kind, audit_word value)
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

audit_record *audit_ledger_add(audit_kind kind, audit_word value, audit_holder *holder,
                               uint64_t bytes)
{
    audit_record *older = find_unless_freed(kind, value);
    haft_handle handle;
    audit_record *record = haft_object_alloc(records, &handle);
    if (!record)
        return NULL;
    static const audit_record blank; /* a copy is quicker than the string instruction for zeros */
    *record = blank;
    record->value = value;
    record->older = older;
    record->holder = holder;
    record->bytes = bytes;
    record->handle = handle;
    record->kind = kind;
    if (!list(record)) {
        audit_ledger_discard(record);
        return NULL;
    }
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

bool audit_ledger_retire(audit_record *record)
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
    audit_ledger_discard(record);
    return false;
}

void audit_ledger_discard(audit_record *record)
{
    haft_object_free(records, record->handle);
}

audit_history audit_record_history(const audit_record *record)
{
    return (audit_history){.created = record->holder ? record->holder->origin : NULL,
                           .freed = record->freed,
                           .callbacks_owed = record->callbacks_owed};
}

bool audit_ledger_is_freed(audit_kind kind, audit_word value, audit_history *history)
{
    bool locked = audit_ledger_lock(kind);
    const audit_record *record = audit_ledger_find(kind, value);
    bool freed = record && record->state == AUDIT_FREED;
    if (freed)
        *history = audit_record_history(record);
    audit_ledger_unlock(locked);
    return freed;
}

void audit_ledger_each(audit_kind kind, void (*visit)(audit_record *, void *), void *argument)
{
    for (audit_record *head = ledgers[kind]; head; head = head->hh.next)
        for (audit_record *record = head; record; record = record->older)
            visit(record, argument);
}
