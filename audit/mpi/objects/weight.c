/* A datatype weighs what its own lists take, and what the datatypes that it keeps alive do. */
#include "audit/mpi/objects/weight.h"

#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"

/* A length, a displacement and MPI's own description of each. */
#define BYTES_A_BLOCK 64
/* A full quarantine of datatypes below this stays within AUDIT_HELD_BYTES. */
#define LIGHT_BYTES 16384
/* MPI-IO's flat copy has an entry for each contiguous piece, and nothing tells how many. */
#define FILE_TYPE_BYTES (AUDIT_HELD_BYTES / 16)

bool audit_has_heavy_types;

static uint64_t add_part(uint64_t bytes, audit_word type)
{
    const audit_record *part = audit_ledger_find(AUDIT_DATATYPE, type);
    return part && bytes <= AUDIT_HELD_BYTES ? bytes + part->bytes : bytes;
}

uint64_t audit_weigh_new_type(const audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    int64_t blocks = plan->qualifier.role == AUDIT_LENGTH ? audit_count_argument(call, 0) : 0;
    uint64_t bytes = (uint64_t)blocks * BYTES_A_BLOCK;
    if (audit_has_heavy_types) {
        for (size_t i = 0; i < plan->value_count; i++)
            if (plan->values[i].kind == AUDIT_DATATYPE)
                bytes = add_part(
                    bytes, audit_handle_argument(call, AUDIT_DATATYPE, plan->values[i].index));
        const char *parts =
            plan->indirect_count ? (const char *)call->arguments[plan->indirect[0].index] : NULL;
        audit_word previous = 0;
        for (int64_t i = 0; parts && i < blocks; i++) {
            audit_word part = audit_handle_at(AUDIT_DATATYPE, parts, i);
            if (part != previous)
                bytes = add_part(bytes, part);
            previous = part;
        }
    }
    if (bytes < LIGHT_BYTES)
        return 0;
    audit_has_heavy_types = true;
    return bytes;
}

audit_word audit_handle_file_data(audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    bool locked = audit_ledger_lock(AUDIT_DATATYPE);
    for (size_t i = 0; i < plan->value_count; i++) {
        if (plan->values[i].kind != AUDIT_DATATYPE)
            continue;
        audit_record *type = audit_ledger_find(
            AUDIT_DATATYPE, audit_handle_argument(call, AUDIT_DATATYPE, plan->values[i].index));
        if (type && type->state == AUDIT_LIVE && type->bytes < FILE_TYPE_BYTES) {
            type->bytes = FILE_TYPE_BYTES;
            audit_has_heavy_types = true;
        }
    }
    audit_ledger_unlock(locked);
    return plan->result_count ? audit_handle_create(call) : audit_handle_use(call);
}
