/* The life of a large block: guards, quarantine and release. */
#include "trmem/large.h"

#include "base/backend.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/pages.h"
#include "trmem/classes.h"
#include "trmem/large_map.h"
#include "trmem/poison.h"
#include "valgrind/annotate.h"

#include <sys/mman.h>

enum {
    GUARD = 16,
    /* Each takes two of the 65,530 mappings that Linux allows; further blocks get plain guards. */
    GUARD_PAGE_LIMIT = 16384,
    /* What a record without its block counts for in the quarantine. */
    GONE_BYTES = 64 << 10,
    /* Up to this size, copying at every realloc costs little. */
    ALWAYS_MOVED = 4096,
};

static _Atomic uint32_t blocks_on_guard_pages;
static atomic_bool quarantine_ended;

static struct {
    bool wanted;
    haft_lock lock;
    haft_large *spare;
} apart = {.lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF)};

void haft_large_keep_records_apart(void)
{
    apart.wanted = true;
}

static haft_large *new_record(void)
{
    if (!apart.wanted)
        return haft_backend_get()->allocate(sizeof(haft_large));
    haft_lock_take(&apart.lock);
    haft_large *const record = apart.spare;
    if (record)
        apart.spare = record->next_in_bucket;
    haft_lock_drop(&apart.lock);
    return record ?: haft_pages_keep(sizeof *record);
}

static void free_record(haft_large *record)
{
    if (!apart.wanted) {
        haft_raw_free(record);
        return;
    }
    haft_lock_take(&apart.lock);
    record->next_in_bucket = apart.spare;
    apart.spare = record;
    haft_lock_drop(&apart.lock);
}

static haft_guarded guarded(const haft_large *record)
{
    return (haft_guarded){HAFT_BLOCK_KIND, haft_large_start(record),
                          record->size,    record->front,
                          record->back,    record->created,
                          record->freed,   haft_class_scope(record->mem_class)};
}

static haft_block describe(const haft_large *record)
{
    return (haft_block){haft_large_start(record),
                        record->size,
                        record->number,
                        record->created,
                        record->freed,
                        record->mem_class,
                        record->state == HAFT_LARGE_GONE};
}

static char *map_before_guard_page(haft_large *record, size_t alignment)
{
    const size_t page = haft_page_size();
    if (!haft_option_value(HAFT_OPTION_GUARD_PAGES) || alignment > page ||
        haft_class_lifetime(record->mem_class) == HAFT_LIFETIME_OWN ||
        atomic_load(&blocks_on_guard_pages) >= GUARD_PAGE_LIMIT)
        return NULL;
    const size_t aligned = haft_round_up(record->size, alignment);
    const size_t usable = haft_round_up(GUARD + aligned, page);
    char *const base = haft_pages_map(usable + page, 0);
    if (!base)
        return NULL;
    if (mprotect(base + usable, page, PROT_NONE) != 0) {
        haft_pages_unmap(base, usable + page);
        return NULL;
    }
    atomic_fetch_add(&blocks_on_guard_pages, 1);
    haft_tool_add_roots(base, usable);
    record->on_guard_pages = true;
    record->front = usable - aligned;
    record->back = aligned - record->size;
    return base;
}

static char *take_from_backend(haft_large *record, size_t alignment, bool zeroed)
{
    const haft_backend *const backend = haft_backend_get();
    record->front = haft_max(haft_tool_watches_memory() ? HAFT_TOOL_WRAPPER_GAP : GUARD, alignment);
    record->back = GUARD;
    if (alignment > HAFT_MIN_ALIGNMENT)
        return backend->allocate_aligned(alignment, haft_large_extent(record));
    return (zeroed ? backend->allocate_zeroed : backend->allocate)(haft_large_extent(record));
}

char *haft_large_allocate(const haft_block *wanted, size_t alignment, bool zeroed)
{
    haft_large *const record = new_record();
    if (!record)
        return NULL;
    *record = (haft_large){.size = wanted->size,
                           .number = wanted->number,
                           .created = wanted->created,
                           .mem_class = wanted->mem_class};
    char *base = map_before_guard_page(record, alignment);
    if (!base)
        base = take_from_backend(record, alignment, zeroed);
    if (!base) {
        free_record(record);
        return NULL;
    }

    char *const start = base + record->front;
    record->hidden_start = ~(uintptr_t)start;
    memset(base, HAFT_POISON, record->front);
    memset(start + record->size, HAFT_POISON, record->back);
    const haft_guarded block = guarded(record);
    haft_forbid_guards(&block);
    if (!record->on_guard_pages && haft_tool_hide_wrapper(base, haft_large_extent(record)))
        record->held = base;
    haft_tool_block_allocated(start, record->size);
    if (zeroed)
        haft_tool_allow(start, record->size);
    haft_large_map_add(record);
    return start;
}

static void release_memory(const haft_large *record)
{
    char *const base = haft_large_start(record) - record->front;
    haft_tool_allow(base, haft_large_extent(record));
    if (!record->on_guard_pages) {
        haft_tool_show_wrapper(base, haft_large_extent(record));
        haft_raw_free(base);
        return;
    }
    haft_pages_unmap(base, haft_large_extent(record) + haft_page_size());
    atomic_fetch_sub(&blocks_on_guard_pages, 1);
}

/* Leaves the block as inaccessible to the tools as it found it. */
static bool check(const haft_large *record, haft_site_id found)
{
    const haft_guarded block = guarded(record);
    bool damaged = false;
    if (record->state == HAFT_LARGE_LIVE) {
        damaged = haft_check_guards(&block, found);
        haft_forbid_guards(&block);
    } else if (record->state == HAFT_LARGE_HELD && !record->on_guard_pages) {
        damaged = haft_check_poison(&block, 0, found);
        haft_tool_forbid(block.start - block.front, haft_large_extent(record));
    }
    return damaged;
}

static uint64_t quarantine_limit(void)
{
    return haft_peek(&quarantine_ended) ? 0 : haft_option_value(HAFT_OPTION_QUARANTINE);
}

static uint64_t quarantine_bytes(const haft_large *record)
{
    return record->state == HAFT_LARGE_GONE ? GONE_BYTES
                                            : haft_large_extent(record) + sizeof *record;
}

void haft_large_drain(haft_large_quarantine *quarantine, uint64_t bytes, haft_site_id found)
{
    while (quarantine->bytes > bytes) {
        haft_large *const record = quarantine->oldest;
        quarantine->oldest = record->next_in_quarantine;
        quarantine->bytes -= quarantine_bytes(record);
        haft_large_map_remove(record);
        check(record, found);
        if (record->state == HAFT_LARGE_HELD)
            release_memory(record);
        free_record(record);
    }
}

void haft_large_end_quarantine(void)
{
    atomic_store(&quarantine_ended, true);
}

haft_block_state haft_large_identify(const void *pointer, haft_block *block)
{
    haft_large record;
    if (!haft_large_map_find(pointer, &record))
        return HAFT_BLOCK_FOREIGN;
    *block = describe(&record);
    if (record.state == HAFT_LARGE_LIVE)
        return pointer == block->start ? HAFT_BLOCK_LIVE : HAFT_BLOCK_INTERIOR;
    return pointer == block->start ? HAFT_BLOCK_FREED : HAFT_BLOCK_FREED_INTERIOR;
}

static haft_large_state state_after_free(const haft_large *record)
{
    const bool fits = haft_large_extent(record) + sizeof *record <= quarantine_limit();
    return fits ? HAFT_LARGE_HELD : HAFT_LARGE_GONE;
}

bool haft_large_resizes_in_backend(const haft_block *old, size_t size)
{
    const size_t step = size > old->size ? size - old->size : old->size - size;
    return haft_min(old->size, size) > ALWAYS_MOVED &&
           (step < old->size / 8 || old->size > quarantine_limit()) &&
           !haft_tool_watches_memory() && !haft_option_value(HAFT_OPTION_GUARD_PAGES);
}

char *haft_large_resize(void *pointer, const haft_block *wanted)
{
    haft_large *const record = haft_large_map_claim(pointer, wanted->created, state_after_free);
    if (!record)
        return NULL;
    haft_large_map_remove(record);
    record->state = HAFT_LARGE_LIVE;
    record->freed = HAFT_SITE_UNKNOWN;
    const haft_guarded old = guarded(record);
    haft_check_guards(&old, wanted->created);
    char *const base =
        haft_backend_get()->resize(old.start - old.front, old.front + wanted->size + old.back);
    if (base) {
        record->hidden_start = ~(uintptr_t)(base + old.front);
        record->size = wanted->size;
        record->number = wanted->number;
        record->created = wanted->created;
        record->mem_class = wanted->mem_class;
        memset(base + old.front + record->size, HAFT_POISON, old.back);
    }
    haft_large_map_add(record);
    return base ? base + old.front : NULL;
}

static void hold(haft_large *record)
{
    char *const start = haft_large_start(record);
    record->held = start - record->front;
    if (record->on_guard_pages)
        mprotect(record->held, haft_large_extent(record), PROT_NONE);
    else
        memset(start, HAFT_POISON, record->size);
}

haft_block_state haft_large_free(haft_large_quarantine *quarantine, void *pointer,
                                 haft_site_id site, haft_block *block)
{
    haft_large *record;
    while (!(record = haft_large_map_claim(pointer, site, state_after_free))) {
        const haft_block_state state = haft_large_identify(pointer, block);
        if (state != HAFT_BLOCK_LIVE) /* else another thread has just been given this address */
            return state;
    }
    *block = describe(record);
    const haft_guarded freed = guarded(record);
    haft_check_guards(&freed, site);
    haft_forbid_guards(&freed);
    if (record->state == HAFT_LARGE_HELD)
        hold(record);
    if (record->on_guard_pages) /* LeakSanitizer must not read it now */
        haft_tool_remove_roots(freed.start - freed.front, haft_large_extent(record));
    haft_tool_block_freed(pointer, record->size);
    if (record->state == HAFT_LARGE_GONE)
        release_memory(record);

    *(quarantine->oldest ? &quarantine->newest->next_in_quarantine : &quarantine->oldest) = record;
    quarantine->newest = record;
    quarantine->bytes += quarantine_bytes(record);
    haft_large_drain(quarantine, quarantine_limit(), site);
    return HAFT_BLOCK_LIVE;
}

typedef struct validation {
    haft_site_id found;
    uint64_t damaged;
} validation;

static void validate_one(haft_large *record, void *argument)
{
    validation *const run = argument;
    run->damaged += check(record, run->found);
}

uint64_t haft_large_validate(haft_site_id found)
{
    validation run = {found, 0};
    haft_large_map_each(validate_one, &run);
    return run.damaged;
}

typedef struct walk {
    haft_live_block_visitor *visit;
    void *argument;
} walk;

static void visit_if_live(haft_large *record, void *argument)
{
    const walk *const over = argument;
    const haft_block block = describe(record);
    if (record->state == HAFT_LARGE_LIVE)
        over->visit(&block, over->argument);
}

void haft_large_each(haft_live_block_visitor *visit, void *argument)
{
    haft_large_map_each(visit_if_live, &(walk){visit, argument});
}

static void add_footprint(haft_large *record, void *bytes)
{
    *(uint64_t *)bytes +=
        sizeof *record + (record->state == HAFT_LARGE_GONE ? 0 : haft_large_extent(record));
}

uint64_t haft_large_footprint(void)
{
    uint64_t bytes = 0;
    haft_large_map_each(add_footprint, &bytes);
    return bytes;
}
