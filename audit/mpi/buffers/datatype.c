/* A hash table by handle, and in front of it a table for the plain predefined types, which most
 * calls use and which needs no lock. */
#include "audit/mpi/buffers/datatype.h"

#include "audit/mpi/ledger.h"
#include "base/hash.h"

typedef struct known_type {
    audit_word type;
    type_layout layout;
    UT_hash_handle hh;
} known_type;

static haft_lock types_lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static known_type *known_types;

/* Each is a handle, shifted left by a byte that holds the type's size. */
static _Atomic uint64_t plain_types[256];

static _Atomic uint64_t *plain_place(audit_word type)
{
    return &plain_types[type * UINT64_C(0x9e3779b97f4a7c15) >> 56];
}

static known_type *find(audit_word type)
{
    known_type *known;
    HASH_FIND(hh, known_types, &type, sizeof type, known);
    return known;
}

static void remember(audit_word type, type_layout layout)
{
    if (layout.predefined && !layout.bytes.shape && layout.bytes.length == layout.extent &&
        layout.extent <= UINT8_MAX)
        haft_poke(plain_place(type), type << 8 | (uint64_t)layout.extent);

    known_type *known = haft_raw_alloc(sizeof *known);
    if (!known)
        return;
    *known = (known_type){.type = type, .layout = layout};
    haft_lock_take(&types_lock);
    if (!find(type))
        HASH_ADD(hh, known_types, type, sizeof type, known);
    if (known->hh.tbl)
        region_share(layout.bytes);
    else
        haft_raw_free(known);
    haft_lock_drop(&types_lock);
}

__attribute__((noinline)) static type_layout look_up(audit_word type)
{
    type_layout layout = {0};
    haft_lock_take(&types_lock);
    const known_type *known = find(type);
    if (known) {
        layout = known->layout;
        region_share(layout.bytes);
    }
    haft_lock_drop(&types_lock);
    if (known || !type || type == audit_kinds[AUDIT_DATATYPE].null ||
        audit_ledger_is_freed(AUDIT_DATATYPE, type, &(audit_history){0}))
        return layout;
    layout = datatype_decode(type);
    remember(type, layout);
    return layout;
}

type_layout datatype_layout(audit_word type)
{
    const uint64_t plain = haft_peek(plain_place(type));
    if (plain >> 8 != type)
        return look_up(type);
    return (type_layout){{0, (uint8_t)plain, NULL}, (uint8_t)plain, true};
}

void datatype_forget(audit_word type)
{
    haft_lock_take(&types_lock);
    known_type *known = find(type);
    if (known)
        HASH_DEL(known_types, known);
    haft_lock_drop(&types_lock);
    if (known)
        region_release(known->layout.bytes);
    haft_raw_free(known);
}
