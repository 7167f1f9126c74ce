/* A hash table by handle. */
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

_Atomic uint64_t datatype_plain[256];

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
        haft_poke(datatype_plain_place(type), type << 8 | (uint64_t)layout.extent);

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

type_layout datatype_layout(audit_word type)
{
    const int64_t size = datatype_plain_size(type);
    if (size)
        return (type_layout){{0, size, NULL}, size, true};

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
