/* Blocks that other processes map. MPI keeps such mappings in a cache, and each keeps the memory
 * on the card after its owner has freed it. Neither process knows that by itself. So both record
 * their part under the handle that they passed, and the command joins the records. */
#include "audit/gpu/gpu.h"
#include "base/lock.h"
#include "finding/record/store.h"

enum {
    RECORD_LIMIT = 1 << 16
};

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
/* One byte at each start. `number` points to the record, and `touched` counts the openings. */
static haft_regions open_records;
static _Atomic uint32_t record_count;

/* Needs the lock. */
static haft_region *open_at(uintptr_t start)
{
    haft_region *const found = haft_regions_from(&open_records, start);
    return found && found->start == start ? found : NULL;
}

/* MPI asks for a block's handle at each message, and a mapping may be opened several times. */
static void open_record(uintptr_t start, haft_shared_block_record first, haft_site_id site)
{
    haft_lock_take(&lock);
    haft_region *const earlier = open_at(start);
    const haft_shared_block_record *record = earlier ? (const void *)earlier->number : NULL;
    if (record && record->name == first.name) {
        earlier->touched += !first.bytes;
    } else if (record_count < RECORD_LIMIT && haft_regions_make_room(&open_records) &&
               haft_store_header_get(true)) {
        first.site = audit_gpu_saved_site(site);
        record = haft_store_append(HAFT_RECORD_SHARED_BLOCK, &first, sizeof first, NULL);
        if (record)
            haft_regions_insert(&open_records, (haft_region){.start = start,
                                                             .end = start + 1,
                                                             .number = (uintptr_t)record,
                                                             .touched = 1});
        if (++record_count == RECORD_LIMIT)
            haft_store_unchecked(HAFT_GAP_PARTIAL, "what peers' mappings keep on a device",
                                 "a process shared over %d blocks", RECORD_LIMIT);
    }
    haft_lock_drop(&lock);
}

uint64_t audit_shared_name_by_size(uint64_t card, uint64_t bytes)
{
    return haft_hash_bytes(card, &bytes, sizeof bytes);
}

void audit_shared_offered(uint64_t name, const audit_space *space, uintptr_t address)
{
    haft_region block;
    const audit_device *const device =
        audit_space_find(space, address, &block) ? audit_device_holding(&block) : NULL;
    if (!device)
        return;
    const uint64_t card = device->record->card;
    if (name == AUDIT_SHARED_BY_SIZE)
        name = audit_shared_name_by_size(card, block.touched);
    open_record(block.start,
                (haft_shared_block_record){.name = name, .card = card, .bytes = block.touched},
                block.site);
}

void audit_shared_mapped(uint64_t name, uintptr_t start, haft_site_id site)
{
    open_record(start, (haft_shared_block_record){.name = name}, site);
}

void audit_shared_ended(uintptr_t start)
{
    if (!haft_peek(&record_count))
        return;
    haft_lock_take(&lock);
    haft_region *const open = open_at(start);
    if (open && --open->touched == 0) {
        ((haft_shared_block_record *)open->number)->ended_ns = audit_gpu_time();
        haft_regions_forget(&open_records, start, start + 1);
    }
    haft_lock_drop(&lock);
}
