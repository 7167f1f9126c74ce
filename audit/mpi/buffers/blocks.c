/* Whether a buffer fits the block that it lies in. audit_heap_find knows the blocks of --heap.
 * Those of MPI_Alloc_mem need not come from the heap, and the ledger finds them only by their
 * start, so they are indexed here. A freed one stays until its memory is known to have gone back to
 * MPI. */
#include "audit/mpi/buffers/handlers.h"
#include "audit/mpi/objects/ledger.h"
#include "base/backend.h"

/* No other block begins this near the end of one that is known. */
#define LEAST_GUARD 8

typedef struct mpi_block {
    index_entry entry;
    audit_block block;
} mpi_block;

static haft_lock blocks_lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static region_index mpi_blocks;
static atomic_bool any_mpi_block;

static region bytes_of(const audit_block *block)
{
    return (region){(int64_t)block->start, (int64_t)block->bytes, NULL};
}

/* Needs the lock. */
static mpi_block *mpi_block_in(region bytes)
{
    return (mpi_block *)index_find(&mpi_blocks, bytes, NULL, NULL, &(int64_t){INT64_MAX});
}

/* Needs the lock. */
static void drop_freed_in(region bytes)
{
    for (mpi_block *old; (old = mpi_block_in(bytes)) && old->block.is_freed; haft_raw_free(old))
        index_remove(&mpi_blocks, &old->entry);
}

/* Whether the auditor still keeps a freed block from MPI, so that nothing else can lie there. */
static bool is_quarantined(const audit_block *block)
{
    const bool locked = audit_ledger_lock(AUDIT_MEMORY);
    const audit_record *record = audit_ledger_find(AUDIT_MEMORY, (audit_word)block->start);
    const bool held = record && record->state == AUDIT_FREED && record->release;
    audit_ledger_unlock(locked);
    return held;
}

static bool find_mpi_block(int64_t address, audit_block *block)
{
    haft_lock_take(&blocks_lock);
    const mpi_block *found = mpi_block_in((region){address, 1, NULL});
    if (found)
        *block = found->block;
    haft_lock_drop(&blocks_lock);
    if (!found || !block->is_freed || is_quarantined(block))
        return found;
    haft_lock_take(&blocks_lock);
    drop_freed_in(bytes_of(block));
    haft_lock_drop(&blocks_lock);
    return false;
}

static bool find_block(int64_t address, audit_block *block)
{
    return (haft_peek(&any_mpi_block) && find_mpi_block(address, block)) ||
           audit_heap_find((const void *)address, block);
}

/* For the block at one end of @p bytes. Scattered ones may go on in another allocation, but not in
 * the guard bytes next to this one. */
static bool misfits(region bytes, int64_t end, audit_block *block)
{
    if (!find_block(end, block))
        return false;
    const region room = bytes_of(block);
    if (block->is_freed || end < room.start || end >= region_end(room))
        return true;
    if (!region_is_scattered(bytes))
        return bytes.start < room.start || region_end(bytes) > region_end(room);
    return region_overlaps(bytes, (region){region_end(room), LEAST_GUARD, NULL});
}

bool blocks_are_known(void)
{
    return haft_peek(&any_mpi_block) || audit_heap_is_traced();
}

bool blocks_find_misfit(region bytes, audit_block *block)
{
    return misfits(bytes, bytes.start, block) || misfits(bytes, region_end(bytes) - 1, block);
}

audit_word buffers_handle_allocate(audit_call *call)
{
    const int64_t size = (int64_t)call->arguments[0];
    char *const *place = (void *)call->arguments[2];
    const audit_word result = call->entry->inner(call);
    const audit_origin *origin = audit_origin_here(call);
    if (!origin || !audit_succeeded(result) || size <= 0)
        return result;
    mpi_block *made = haft_raw_alloc(sizeof *made);
    if (!made) {
        audit_note_gap(AUDIT_GAP_NO_MEMORY);
        return result;
    }
    made->block = (audit_block){.start = *place, .bytes = (size_t)size, .allocated = origin->site};
    made->entry.bytes = bytes_of(&made->block);
    haft_lock_take(&blocks_lock);
    drop_freed_in(made->entry.bytes);
    index_add(&mpi_blocks, &made->entry);
    haft_poke(&any_mpi_block, true);
    haft_lock_drop(&blocks_lock);
    return result;
}

/* The real free needs no putting off here: MPI passes the block to free, where that happens. */
audit_word buffers_handle_free(audit_call *call)
{
    const haft_site_id site = audit_origin_unwound(call)->site;
    const int64_t start = (int64_t)call->arguments[0];
    audit_block block = {0};
    haft_lock_take(&blocks_lock);
    mpi_block *found = mpi_block_in((region){start, 1, NULL});
    if (found && found->entry.bytes.start == start && !found->block.is_freed) {
        found->block.is_freed = true;
        found->block.freed = site;
        block = found->block;
    }
    haft_lock_drop(&blocks_lock);
    if (block.is_freed)
        pending_check_free_mem(&block);
    return call->entry->inner(call);
}
