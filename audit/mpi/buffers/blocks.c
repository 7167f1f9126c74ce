/* Whether a buffer fits the block that it lies in. audit_heap_find knows the blocks of --heap.
 * Those of MPI_Alloc_mem need not come from the heap, and the ledger finds them only by their
 * start. So their ranges are indexed here, and the ledger says whether a range is still a block. */
#include "audit/mpi/buffers/handlers.h"
#include "trmem/regions.h"

/* No other block begins this near the end of one that is known. */
#define LEAST_GUARD 8

static haft_regions mpi_blocks; /* under the ledger's lock */
static atomic_bool any_mpi_block;

static region bytes_of(const audit_block *block)
{
    return (region){(int64_t)block->start, (int64_t)block->bytes, NULL};
}

/* A freed one counts while it is in quarantine, since nothing else can lie there. */
static bool find_mpi_block(uintptr_t address, audit_block *block)
{
    const bool locked = audit_ledger_lock(AUDIT_MEMORY);
    const haft_region *range = haft_regions_from(&mpi_blocks, address);
    const audit_record *record = range ? audit_ledger_find(AUDIT_MEMORY, range->start) : NULL;
    const bool found = record && address - record->value < record->bytes &&
                       (record->state == AUDIT_LIVE || record->release);
    if (found)
        *block = (audit_block){.start = (char *)record->value,
                               .bytes = record->bytes,
                               .allocated = record->counter->site,
                               .freed = record->freed,
                               .is_freed = record->state == AUDIT_FREED};
    audit_ledger_unlock(locked);
    return found;
}

/* Whether @p bytes reach outside the block that holds @p end, their first or last byte. Scattered
 * bytes may go on in another allocation, but not in the guard that follows this one. A GPU's
 * blocks have no guard. */
static bool misfits(region bytes, int64_t end, audit_block *block)
{
    const bool is_gpus = devices_have_blocks() && devices_find_block((uintptr_t)end, block);
    if (!is_gpus && !(haft_peek(&any_mpi_block) && find_mpi_block((uintptr_t)end, block)) &&
        !audit_heap_find((const void *)end, block))
        return false;
    const region room = bytes_of(block);
    if (block->is_freed || end < room.start || end >= region_end(room))
        return true;
    if (!region_is_scattered(bytes))
        return bytes.start < room.start || region_end(bytes) > region_end(room);
    return !is_gpus && region_overlaps(bytes, (region){region_end(room), LEAST_GUARD, NULL});
}

bool blocks_are_known(void)
{
    return haft_peek(&any_mpi_block) || audit_heap_is_traced() || devices_have_blocks();
}

bool blocks_find_misfit(region bytes, audit_block *block)
{
    return misfits(bytes, bytes.start, block) || misfits(bytes, region_end(bytes) - 1, block);
}

audit_word buffers_handle_allocate(audit_call *call)
{
    const audit_word size = call->arguments[0], *place = (void *)call->arguments[2];
    const audit_word result = call->entry->inner(call);
    if (!audit_succeeded(result) || (int64_t)size <= 0)
        return result;
    const bool locked = audit_ledger_lock(AUDIT_MEMORY);
    if (haft_regions_make_room(&mpi_blocks))
        haft_regions_insert(&mpi_blocks, (haft_region){.start = *place, .end = *place + size});
    else
        audit_note_gap(AUDIT_GAP_NO_MEMORY);
    haft_poke(&any_mpi_block, true);
    audit_ledger_unlock(locked);
    return result;
}

/* The real free needs no putting off here: MPI passes the block to free, where that happens. */
audit_word buffers_handle_free(audit_call *call)
{
    audit_block block;
    if (find_mpi_block(call->arguments[0], &block) && !block.is_freed &&
        (audit_word)block.start == call->arguments[0])
        pending_check_free(bytes_of(&block), block.allocated, audit_call_site(call));
    return call->entry->inner(call);
}
