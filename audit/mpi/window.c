/* Each window is a ring, oldest first, bounded in objects and in bytes. */
#include "audit/mpi/window.h"

#include "audit/mpi/guard.h"
#include "audit/mpi/pin.h"

#define LEAST_TYPE_WINDOW 16

typedef struct window {
    audit_record **ring;
    uint32_t oldest, count, limit;
    uint64_t bytes;
} window;

static window windows[AUDIT_FIRST_STAND_IN];
atomic_bool audit_windows_closed;

bool audit_windows_start(void)
{
    for (audit_kind kind = 0; kind < AUDIT_FIRST_STAND_IN; kind++) {
        windows[kind].ring =
            haft_calloc(audit_kinds[kind].window, sizeof(audit_record *), HAFT_MEM_OTHER);
        windows[kind].limit = audit_kinds[kind].window;
        if (!windows[kind].ring)
            return false;
    }
    return true;
}

/* A window's size is a power of two. */
static audit_record **place_in(audit_kind kind, uint32_t age)
{
    return &windows[kind].ring[(windows[kind].oldest + age) & (audit_kinds[kind].window - 1)];
}

static uint64_t held_bytes(const audit_record *record)
{
    return record->release ? record->bytes : 0;
}

static inline void expel_oldest(audit_kind kind, audit_record **expelled)
{
    audit_record *oldest = *place_in(kind, 0);
    windows[kind].oldest++;
    windows[kind].count--;
    windows[kind].bytes -= held_bytes(oldest);
    audit_ledger_unlist(oldest);
    oldest->older = *expelled;
    *expelled = oldest;
}

AUDIT_HOT void audit_window_admit(audit_record *record, audit_record **expelled)
{
    window *recent = &windows[record->kind];
    recent->bytes += held_bytes(record);
    if (record->kind == AUDIT_MEMORY && record->release)
        audit_block_forbid(record);
    while (recent->count >= recent->limit ||
           (recent->count > 0 && recent->bytes > AUDIT_HELD_BYTES))
        expel_oldest(record->kind, expelled);
    *place_in(record->kind, recent->count++) = record;
    audit_ledger_mark_freed(record);
}

void audit_window_note_slot(uint32_t slot)
{
    static uint32_t highest = AUDIT_LAST_SAFE_SLOT;
    window *recent = &windows[AUDIT_DATATYPE];
    audit_record *expelled = NULL;
    bool locked = audit_ledger_lock(AUDIT_DATATYPE);
    if (slot > highest && recent->limit > LEAST_TYPE_WINDOW) {
        highest = slot;
        recent->limit /= 2;
        while (recent->count > recent->limit)
            expel_oldest(AUDIT_DATATYPE, &expelled);
    }
    audit_ledger_unlock(locked);
    audit_window_dispose(expelled);
}

static inline void let_go(const audit_record *record)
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
}

AUDIT_HOT void audit_window_dispose(audit_record *expelled)
{
    while (expelled) {
        audit_record *next = expelled->older;
        let_go(expelled);
        haft_free(expelled);
        expelled = next;
    }
}

const audit_record *audit_window_find_fortran(audit_kind kind, int32_t fortran)
{
    for (uint32_t age = windows[kind].count; age-- > 0;) {
        const audit_record *record = *place_in(kind, age);
        if (record->fortran == fortran)
            return record->listed ? record : NULL;
    }
    return NULL;
}

void audit_window_empty(audit_kind kind)
{
    bool locked = audit_ledger_lock(kind);
    for (uint32_t age = 0; age < windows[kind].count; age++) {
        audit_record *record = *place_in(kind, age);
        const audit_record was = *record;
        if (!was.release && !was.pin)
            continue;
        windows[kind].bytes -= held_bytes(record);
        record->release = NULL;
        record->pin = 0;
        audit_ledger_unlock(locked);
        let_go(&was);
        locked = audit_ledger_lock(kind);
    }
    audit_ledger_unlock(locked);
}

static void find_lingering(audit_record *record, void *found)
{
    if (record->state == AUDIT_LINGERING && record->release)
        *(audit_record **)found = record;
}

/* These wait outside the window for their attributes to go, which on MPI_COMM_SELF and other
 * predefined objects is MPI's work. */
static void release_lingering_keyvals(void)
{
    for (;;) {
        audit_record *keyval = NULL;
        bool locked = audit_ledger_lock(AUDIT_KEYVAL);
        audit_ledger_each(AUDIT_KEYVAL, find_lingering, &keyval);
        const audit_record was = keyval ? *keyval : (audit_record){0};
        if (keyval)
            keyval->release = NULL;
        audit_ledger_unlock(locked);
        if (!keyval)
            return;
        let_go(&was);
    }
}

void audit_windows_empty(bool for_good)
{
    if (for_good) {
        audit_windows_closed = true;
        release_lingering_keyvals();
    }
    for (audit_kind kind = 0; kind < AUDIT_FIRST_STAND_IN; kind++)
        audit_window_empty(kind);
}
