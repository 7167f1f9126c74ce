/* Decoding a datatype takes many calls to MPI, so each layout is kept until its handle is freed. */
#include "audit/mpi/buffers/datatype.h"

#include "audit/mpi/objects/ledger.h"
#include "audit/mpi/objects/map.h"

typedef struct known_type {
    audit_mapped mapped; /* by handle */
    type_layout layout;
} known_type;

static haft_lock types_lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static audit_mapped *known_types;

_Atomic uint64_t datatype_plain[256];

static void remember(audit_word type, type_layout layout)
{
    if (layout.predefined && !layout.bytes.shape && layout.bytes.length == layout.extent &&
        layout.extent <= UINT8_MAX)
        haft_poke(datatype_plain_place(type), type << 8 | (uint64_t)layout.extent);

    const audit_key key = {type, 0};
    haft_lock_take(&types_lock);
    known_type *added =
        audit_map_find(known_types, key) ? NULL : audit_map_add(&known_types, key, sizeof *added);
    if (added) {
        added->layout = layout;
        region_share(layout.bytes);
    }
    haft_lock_drop(&types_lock);
}

type_layout datatype_layout(audit_word type)
{
    const int64_t size = datatype_plain_size(type);
    if (size)
        return (type_layout){{0, size, NULL}, size, true};

    type_layout layout = {0};
    haft_lock_take(&types_lock);
    const known_type *known = audit_map_find(known_types, (audit_key){type, 0});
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
    known_type *known = audit_map_find(known_types, (audit_key){type, 0});
    if (known) {
        region_release(known->layout.bytes);
        audit_map_remove(&known_types, &known->mapped);
    }
    haft_lock_drop(&types_lock);
}
