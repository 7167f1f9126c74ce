/* A large block while it is live: its place, its guards and its record. */
#include "trmem/large.h"

#include "base/backend.h"
#include "base/options.h"
#include "trmem/guard_pages.h"
#include "trmem/large_quarantine.h"
#include "valgrind/annotate.h"

enum {
    /* A guard grows with its block, since an index is often wrong by a whole element or row. The
     * least is longer than what glibc writes at the start of a free chunk. */
    LEAST_GUARD = 48,
    MOST_GUARD = 512,
    GUARD_SHARE = 256,
    /* Up to this size, copying at every realloc costs little. */
    ALWAYS_MOVED = 4096,
};

/* Returns the start of the allocation, and fills in where the block lies in it.
 *
 * The backend's aligned allocation would put a whole alignment before the front guard, on top of
 * its own padding. Padding here is never touched, so it costs only address space. */
static char *take_from_backend(haft_large *record, size_t alignment, bool zeroed)
{
    const size_t least = haft_tool_watches_memory() ? HAFT_TOOL_WRAPPER_GAP : LEAST_GUARD;
    const size_t share = haft_round_up(record->size / GUARD_SHARE, HAFT_MIN_ALIGNMENT);
    const size_t guard = haft_min(haft_max(share, least), MOST_GUARD);
    record->front = record->back = (uint32_t)guard;
    record->allocated = record->size + 2 * guard + alignment - HAFT_MIN_ALIGNMENT;
    const haft_backend *const backend = haft_backend_get();
    char *const base = (zeroed ? backend->allocate_zeroed : backend->allocate)(record->allocated);
    record->lead = haft_round_up((uintptr_t)base + guard, alignment) - (uintptr_t)base;
    return base;
}

static void set_identity(haft_large *record, const haft_block *wanted)
{
    record->size = wanted->size;
    record->number = wanted->number;
    record->created = wanted->created;
    record->mem_class = (uint16_t)wanted->mem_class;
}

static void describe_guards(const haft_large *record, haft_block *block)
{
    block->edge = record->edge;
    block->front = record->front;
    block->back = record->back;
}

static char *reuse(haft_large *record, haft_block *wanted, bool zeroed)
{
    haft_large_check_freed(record, wanted->created);
    describe_guards(record, wanted);
    char *const start = haft_work_array_revive(record, wanted);
    return zeroed ? memset(start, 0, wanted->size) : start;
}

char *haft_large_allocate(haft_work_arrays *own, haft_block *wanted, size_t alignment, bool zeroed)
{
    haft_large_make_way(wanted->created);
    const int place = wanted->edge ? -1 : haft_work_array_find(own, wanted->size, alignment);
    if (place >= 0)
        return reuse(haft_work_array_take(own, (uint32_t)place), wanted, zeroed);
    haft_large *const record = haft_large_record_new();
    if (!record)
        return NULL;
    set_identity(record, wanted);
    if (haft_option_value(HAFT_OPTION_GUARD_PAGES) &&
        haft_class_lifetime(wanted->mem_class) != HAFT_LIFETIME_OWN)
        wanted->edge = HAFT_EDGE_END;
    char *base = wanted->edge ? haft_guard_pages_map(record, wanted->edge, alignment) : NULL;
    if (!base)
        base = take_from_backend(record, alignment, zeroed);
    describe_guards(record, wanted);
    if (!base) {
        haft_large_record_free(record);
        return NULL;
    }

    char *const start = base + record->lead;
    record->hidden_start = ~(uintptr_t)start;
    haft_large_cover(record, true);
    memset(start - record->front, HAFT_POISON, record->front);
    memset(start + record->size, HAFT_POISON, record->back);
    const haft_guarded block = haft_block_guarded(haft_large_block(record));
    haft_forbid_guards(&block);
    if (!record->edge && haft_tool_hide_wrapper(base, record->allocated))
        record->held = base;
    haft_tool_block_allocated(start, record->size);
    if (zeroed)
        haft_tool_allow(start, record->size);
    haft_large_map_add(record);
    return start;
}

haft_block_state haft_large_identify(const void *pointer, haft_block *block)
{
    haft_large record;
    if (!haft_large_map_find(pointer, &record))
        return HAFT_BLOCK_FOREIGN;
    *block = haft_large_block(&record);
    if (record.state == HAFT_LARGE_LIVE)
        return pointer == block->start ? HAFT_BLOCK_LIVE : HAFT_BLOCK_INTERIOR;
    return pointer == block->start ? HAFT_BLOCK_FREED : HAFT_BLOCK_FREED_INTERIOR;
}

void haft_large_keep_out(const void *start, size_t size)
{
    haft_large seen;
    haft_large *const record = haft_large_map_find(start, &seen)
                                   ?: haft_large_map_find((const char *)start + size - 1, &seen);
    if (!record || seen.state != HAFT_LARGE_LIVE)
        return;
    const size_t offset = (uintptr_t)start - ~seen.hidden_start;
    record->block_is_protected = true;
    record->guards_are_protected |= offset > seen.size || size > seen.size - offset;
}

static bool check_guards(const haft_large *record, haft_site_id found)
{
    const haft_guarded block = haft_block_guarded(haft_large_block(record));
    haft_guarded unreported = block;
    unreported.front = record->front_was_reported ? 0 : block.front;
    unreported.back = record->back_was_reported ? 0 : block.back;
    const bool damaged = !record->guards_are_protected && haft_check_guards(&unreported, found);
    haft_forbid_guards(&block);
    return damaged;
}

bool haft_large_is_better_resized(const haft_block *old, size_t size)
{
    const size_t step = size > old->size ? size - old->size : old->size - size;
    return haft_min(old->size, size) > ALWAYS_MOVED &&
           (step < old->size / 8 || old->size > haft_large_quarantine_limit()) &&
           !haft_tool_watches_memory() && !haft_option_value(HAFT_OPTION_GUARD_PAGES);
}

char *haft_large_resize(void *pointer, const haft_block *wanted)
{
    haft_large_make_way(wanted->created);
    haft_large *const record = haft_large_map_claim(pointer, wanted->created);
    if (!record)
        return NULL;
    haft_large_map_remove(record);
    check_guards(record, wanted->created);
    haft_large_cover(record, false);
    if (haft_large_host.cover) /* or the guard would turn up in the longer block */
        memset((char *)pointer + record->size, 0, record->back);
    const size_t allocated = record->lead + wanted->size + record->back;
    char *const base = haft_backend_get()->resize((char *)pointer - record->lead, allocated);
    if (base) {
        record->hidden_start = ~(uintptr_t)(base + record->lead);
        record->allocated = allocated;
        set_identity(record, wanted);
    }
    char *const start = haft_large_start(record);
    memset(start + record->size, HAFT_POISON, record->back);
    record->state = HAFT_LARGE_LIVE;
    record->freed = HAFT_SITE_UNKNOWN;
    haft_large_cover(record, true);
    haft_large_map_add(record);
    return base ? start : NULL;
}

haft_block_state haft_large_free(haft_work_arrays *own, void *pointer, haft_site_id site,
                                 haft_block *block)
{
    haft_large *record;
    while (!(record = haft_large_map_claim(pointer, site))) {
        const haft_block_state state = haft_large_identify(pointer, block);
        if (state != HAFT_BLOCK_LIVE) /* else another thread has just been given this address */
            return state;
    }
    *block = haft_large_block(record);
    check_guards(record, site);
    haft_large_retire(own, record);
    return HAFT_BLOCK_LIVE;
}

uint64_t haft_large_validate(haft_site_id found)
{
    uint64_t damaged = 0;
    for (haft_large *each = NULL; (each = haft_large_map_next(each));)
        damaged += each->state == HAFT_LARGE_LIVE ? check_guards(each, found)
                                                  : haft_large_check_freed(each, found);
    return damaged;
}

void haft_large_each(haft_live_block_visitor *visit, void *argument)
{
    for (const haft_large *each = NULL; (each = haft_large_map_next(each));) {
        const haft_block block = haft_large_block(each);
        if (each->state == HAFT_LARGE_LIVE)
            visit(&block, argument);
    }
}

void haft_large_each_closed(haft_live_block_visitor *visit, void *argument)
{
    for (const haft_large *each = NULL; (each = haft_large_map_next(each));) {
        const haft_block block = haft_large_block(each);
        if (each->state == HAFT_LARGE_HELD && each->edge)
            visit(&block, argument);
    }
}

uint64_t haft_large_footprint(void)
{
    uint64_t bytes = 0;
    for (const haft_large *each = NULL; (each = haft_large_map_next(each));)
        bytes += sizeof *each +
                 (each->state == HAFT_LARGE_LIVE || (each->state == HAFT_LARGE_HELD && !each->edge)
                      ? each->allocated
                      : 0);
    return bytes;
}
