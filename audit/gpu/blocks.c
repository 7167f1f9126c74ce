/* The driver's blocks come and go. A free is called a mistake only after the driver has refused it,
 * and haft then says which mistake it was. So a block that haft never saw cannot make a finding. */
#include "audit/gpu/gpu.h"
#include "audit/heap/blame.h"
#include "audit/start.h"

#include <inttypes.h>

enum {
    REMEMBERED_FREES = 8192
};

audit_space audit_gpu_blocks, audit_gpu_handles = {.has_handles = true};
atomic_bool audit_gpu_has_allocated;

/* The latest frees. They are read only after a mistake, so writing one takes no lock. */
static struct past_free {
    _Atomic uintptr_t start;
    const char *_Atomic kind;
    _Atomic haft_site_id created, freed;
} past[REMEMBERED_FREES];
static _Atomic uint64_t free_count;

typedef struct known_site {
    haft_site_id site;
    bool fills_pool;
} known_site;

static bool fills_pool(haft_site_id site)
{
    static haft_intern_table sites;
    known_site wanted = {.site = site};
    const known_site *const found = haft_entry_lookup(&sites, &wanted, sizeof site, sizeof wanted);
    if (found)
        return found->fills_pool;
    wanted.fills_pool = audit_torch_fills_pool(site);
    haft_entry_of(&sites, &wanted, sizeof site, sizeof wanted);
    return wanted.fills_pool;
}

void audit_gpu_allocated(audit_gpu_request request, audit_gpu_outcome outcome, uintptr_t start,
                         haft_caller caller)
{
    if (outcome > AUDIT_GPU_NO_ROOM || !request.bytes || !audit_gpu_enter())
        return;
    const haft_site_id site = audit_gpu_site(caller, HAFT_SITE_UNKNOWN);
    audit_device *const device =
        audit_device_of(request.kind == HAFT_PINNED_MEMORY ? HAFT_NO_DEVICE : request.device);
    /* Such a pool's blocks count in place of this one. If it is refused, it tries again with
     * less, and tells when it gives up. */
    const bool for_pool =
        request.kind == HAFT_DEVICE_MEMORY && !request.from_own_pool && fills_pool(site);
    if (device && outcome == AUDIT_GPU_DONE) {
        haft_poke(&audit_gpu_has_allocated, true);
        audit_save_modules_of(site); /* by which the command tells whose leak it would be */
        audit_space_put(
            request.space,
            (haft_region){.start = start,
                          .end = start + (request.space->has_handles ? 1 : request.bytes),
                          .number = request.owner,
                          .touched = request.bytes,
                          .site = site,
                          .kind = audit_gpu_kinds[request.kind],
                          .account = device->account,
                          .flags = (for_pool ? AUDIT_BLOCK_UNCOUNTED : 0) |
                                   (request.is_registered ? AUDIT_GPU_PART : 0)});
        if (!for_pool)
            audit_device_grew(device, request.bytes);
    } else if (device && !for_pool) {
        audit_device_refused(device, request.kind, request.bytes, site);
    }
    audit_gpu_leave();
}

static void remember(const haft_region *block, haft_site_id freed)
{
    struct past_free *const entry = &past[free_count++ % REMEMBERED_FREES];
    haft_poke(&entry->kind, block->kind);
    haft_poke(&entry->created, block->site);
    haft_poke(&entry->freed, freed);
    haft_poke(&entry->start, block->start);
}

static const struct past_free *last_free_of(uintptr_t start)
{
    const uint64_t count = free_count;
    for (uint64_t back = 1; back <= haft_min(count, REMEMBERED_FREES); back++)
        if (past[(count - back) % REMEMBERED_FREES].start == start)
            return &past[(count - back) % REMEMBERED_FREES];
    return NULL;
}

audit_gpu_free audit_gpu_before_free(audit_space *space, haft_device_kind kind, uintptr_t start,
                                     haft_caller caller)
{
    audit_gpu_free pending = {.start = start, .kind = kind};
    if (!start || !audit_gpu_enter())
        return pending;
    pending.space = space;
    pending.site = audit_observes() ? HAFT_SITE_UNKNOWN : audit_gpu_site(caller, HAFT_SITE_UNKNOWN);
    pending.was_listed = audit_space_take(space, start, &pending.block);
    audit_gpu_leave();
    return pending;
}

static void report_mistake(const audit_gpu_free *bad)
{
    const haft_clue freed = haft_clue_at("freed", bad->site);
    const struct past_free *const earlier = last_free_of(bad->start);
    haft_region block = bad->block;
    haft_store_header_get(true);
    if (bad->was_listed)
        haft_report_misuse(NULL, "mismatched-free", block.kind,
                           HAFT_CLUES(freed, haft_clue_at("created", block.site)),
                           "0x%" PRIxPTR " by a function that cannot free it", bad->start);
    else if (earlier)
        haft_report_misuse(NULL, "double-free", earlier->kind,
                           HAFT_CLUES(haft_clue_at("freed again", bad->site),
                                      haft_clue_at("first freed", earlier->freed),
                                      haft_clue_at("created", earlier->created)),
                           "0x%" PRIxPTR, bad->start);
    else if (audit_space_find(bad->space, bad->start, &block))
        haft_report_misuse(NULL, "interior-free", block.kind,
                           HAFT_CLUES(freed, haft_clue_at("created", block.site)),
                           "%" PRIuPTR " bytes into a block of %" PRIu64, bad->start - block.start,
                           block.touched);
    else
        haft_report_misuse(NULL, "foreign-free", audit_gpu_kinds[bad->kind], HAFT_CLUES(freed),
                           "0x%" PRIxPTR, bad->start);
}

/* A program whose free came too late for the driver has still done its part. */
void audit_gpu_after_free(const audit_gpu_free *pending, audit_gpu_outcome outcome)
{
    const bool gone = outcome == AUDIT_GPU_DONE || outcome == AUDIT_GPU_UNUSABLE;
    if (!pending->space || !audit_gpu_enter())
        return;
    if (gone)
        audit_shared_ended(pending->start);
    if (pending->was_listed && gone)
        remember(&pending->block, pending->site);
    else if (pending->was_listed)
        audit_space_put(pending->space, pending->block);
    if (outcome == AUDIT_GPU_BAD_ARGUMENT && !audit_observes())
        report_mistake(pending);
    audit_gpu_leave();
}

typedef struct ending {
    uint64_t owner;
    haft_site_id site;
} ending;

static bool goes_with_owner(const haft_region *block, void *argument)
{
    const ending *const end = argument;
    if (block->number == end->owner)
        remember(block, end->site);
    return block->number == end->owner;
}

void audit_gpu_owner_ended(uint64_t owner, haft_caller caller)
{
    audit_gpu_forget_held(owner);
    if (!audit_gpu_enter())
        return;
    ending end = {owner, audit_gpu_site(caller, HAFT_SITE_UNKNOWN)};
    audit_space_sweep(&audit_gpu_blocks, goes_with_owner, &end);
    audit_space_sweep(&audit_gpu_handles, goes_with_owner, &end);
    audit_gpu_leave();
}
