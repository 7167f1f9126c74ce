/* Guard bytes after the blocks of MPI_Alloc_mem, which show an overrun. None go before a block,
 * where they would spoil the alignment that the program asked MPI for. */
#include "audit/mpi/objects/ledger.h"
#include "trmem/poison.h"
#include "valgrind/annotate.h"

void audit_guard_set(const audit_record *block)
{
    if (!block->bytes)
        return;
    char *const guard = (char *)block->value + block->bytes;
    haft_poison(guard, AUDIT_GUARD_BYTES, true);
    haft_tool_forbid(guard, AUDIT_GUARD_BYTES);
}

void audit_block_allow(const audit_record *block)
{
    if (block->bytes)
        haft_tool_allow_unwritten((void *)block->value, block->bytes + AUDIT_GUARD_BYTES);
}

void audit_guard_check(audit_record *block, haft_site_id found)
{
    if (!block->bytes || block->overrun)
        return;
    const haft_guarded guarded = {.kind = audit_kinds[AUDIT_MEMORY].name,
                                  .start = (char *)block->value,
                                  .size = block->bytes,
                                  .back = AUDIT_GUARD_BYTES,
                                  .created = block->counter->site};
    block->overrun = haft_check_guards(&guarded, found);
    haft_forbid_guards(&guarded);
}

void audit_guards_check_all(void)
{
    if (!audit_mpi_is_open())
        return;
    bool locked = audit_ledger_lock(AUDIT_MEMORY);
    for (audit_record *block = NULL; (block = audit_ledger_next(AUDIT_MEMORY, block));)
        if (block->state == AUDIT_LIVE)
            audit_guard_check(block, HAFT_SITE_UNKNOWN);
    audit_ledger_unlock(locked);
}
