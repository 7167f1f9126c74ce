/* Checks a table's parameters, and derives its handle bits, strides and batch sizes from them. */
#include "handlemem/table.h"

#include "base/backend.h"
#include "base/options.h"
#include "base/pages.h"
#include "finding/report.h"
#include "finding/site/intern.h"
#include "handlemem/cache.h"
#include "trmem/heap.h"
#include "valgrind/annotate.h"

enum {
    NAME_LIMIT = 63,
    LARGEST_OBJECT = 1 << 30,
    DEFAULT_OBJECTS = 1 << 20,
    MOST_DIRECT = 4096,
    /* Keeps generations to 20 bits, so a cache reports long before its 32-bit count wraps. */
    LEAST_SLOT_BITS = 6,
    LEAST_PAGE = 64 << 10,
    CACHE_BYTES = 1 << 20, /* what one thread's cache may strand before it grows */
    QUARANTINE_BYTES_PER_PLACE = 2048,
    REST_ALLOCATIONS = 65536,
    /* A costly table keeps about this many slots in each cache, in each quarantine, and resting. */
    COSTLY_SPARES = 16,
    /* Smaller objects gain more from inline lookups than from passing their memory on. */
    LEAST_MOVABLE = 1000,
};

static bool params_are_valid(const haft_table_params *params)
{
    if (params->caller_bits > HAFT_PAYLOAD_BITS - LEAST_SLOT_BITS)
        return false;
    const size_t payloads = (size_t)1 << (HAFT_PAYLOAD_BITS - params->caller_bits);
    return params->name && params->name[0] && strnlen(params->name, NAME_LIMIT + 1) <= NAME_LIMIT &&
           params->kind < HAFT_KIND_COUNT && params->object_size > 0 &&
           params->object_size <= LARGEST_OBJECT && params->max_objects <= payloads &&
           (params->alignment == 0 || haft_is_power_of_two(params->alignment)) &&
           params->alignment <= HAFT_HUGE_PAGE_SIZE && params->kept_bytes <= params->object_size &&
           params->builtin_count <= payloads &&
           (params->builtin_objects || !params->builtin_count) &&
           params->direct_count <= haft_min(MOST_DIRECT, payloads) &&
           (params->direct_objects || !params->direct_count) &&
           (params->page_acquire || !params->page_release) &&
           (params->max_objects == 0 || params->direct_count <= params->max_objects);
}

static void fill_defaults(haft_table_params *params)
{
    uint64_t limit = params->max_objects;
    haft_option_entry(HAFT_OPTION_MAX_OBJECTS, params->name, &limit);
    limit =
        haft_min(limit ? limit : DEFAULT_OBJECTS, 1U << (HAFT_PAYLOAD_BITS - params->caller_bits));
    params->max_objects = haft_max(limit, params->direct_count);
    params->alignment =
        params->alignment ? haft_max(params->alignment, sizeof(uint64_t)) : HAFT_MIN_ALIGNMENT;
    params->counted = params->counted || params->destructor;
    params->huge_pages = params->huge_pages || haft_option_value(HAFT_OPTION_HUGE_PAGES);
}

static void plan_handles(haft_layout *layout)
{
    const haft_table_params *const params = &layout->params;
    const uint32_t payload_bits = HAFT_PAYLOAD_BITS - params->caller_bits;
    layout->slot_count = (uint32_t)params->max_objects - params->direct_count;
    layout->slot_bits = LEAST_SLOT_BITS;
    while (1U << layout->slot_bits < layout->slot_count)
        layout->slot_bits++;
    layout->slot_mask = (1U << layout->slot_bits) - 1;
    layout->payload_mask = (1U << payload_bits) - 1;
    layout->generations = (layout->payload_mask >> layout->slot_bits) + 1;
    layout->prefix = (uint32_t)HAFT_STORAGE_INDIRECT << 30 | params->kind << HAFT_PAYLOAD_BITS;
}

/* A page should be whole system pages, or so many that the two it shares do not matter. */
static bool makes_a_page(size_t size)
{
    const size_t system_page = haft_page_size();
    return size >= LEAST_PAGE && (size % system_page == 0 || size >= 64 * system_page);
}

static void plan_pages(haft_layout *layout)
{
    const size_t size = layout->params.object_size, alignment = layout->params.alignment;
    if (layout->lent) {
        layout->stride = haft_round_up(size, alignment);
    } else if (layout->checked) {
        layout->object_offset = haft_max(HAFT_RED_ZONE, alignment);
        layout->stride = haft_round_up(layout->object_offset + size + HAFT_RED_ZONE, alignment);
    } else {
        layout->state_offset = haft_round_up(size, sizeof(uint64_t));
        layout->stride = haft_round_up(layout->state_offset + sizeof(uint64_t), alignment);
    }
    while (layout->page_shift < layout->slot_bits &&
           !makes_a_page(layout->stride << layout->page_shift))
        layout->page_shift++;
    layout->page_size = layout->stride << layout->page_shift;
    layout->set_words = ((1U << layout->page_shift) + 63) / 64;
}

static void plan_caches(haft_layout *layout)
{
    const uint64_t spares = layout->costly ? COSTLY_SPARES : UINT32_MAX;
    layout->largest_cache = (uint32_t)haft_max(
        2, haft_min(haft_min(layout->slot_count / 4, spares), HAFT_CACHE_ENTRIES - 1));
    layout->cache_capacity =
        (uint32_t)haft_max(2, haft_min(layout->largest_cache, CACHE_BYTES / layout->stride));
    layout->batch = layout->cache_capacity / 2;
    layout->outbox_capacity = (uint32_t)haft_min(layout->cache_capacity, HAFT_OUTBOX_ENTRIES);
    if (layout->checked)
        layout->quarantine_length =
            (uint32_t)haft_min(haft_min(layout->slot_count / 2, spares),
                               haft_option_value(HAFT_OPTION_QUARANTINE) /
                                   haft_max(layout->stride, QUARANTINE_BYTES_PER_PLACE));
    layout->rest_allocations = (uint32_t)haft_min(REST_ALLOCATIONS, spares * layout->generations);
}

/* Caches may grow by what the resting slots leave of HAFT_IDLE_BYTES_LIMIT. */
static void plan_rest(haft_layout *layout)
{
    /* Slots rest for up to two periods. */
    const uint64_t resting =
        haft_min(2 * REST_ALLOCATIONS / layout->generations, layout->slot_count) * layout->stride;
    layout->movable = !layout->out_of_line && !layout->params.kept_bytes &&
                      layout->stride >= LEAST_MOVABLE && resting > HAFT_IDLE_BYTES_LIMIT;
    /* Memory that is passed on is idle only from one outbox to the next. */
    const uint64_t idle = layout->movable ? 2 * layout->stride * layout->outbox_capacity : resting;
    if (!layout->out_of_line && idle < HAFT_IDLE_BYTES_LIMIT)
        layout->most_growth = (uint32_t)((HAFT_IDLE_BYTES_LIMIT - idle) / layout->stride);
}

haft_status haft_layout_plan(const haft_table_params *given, haft_layout *layout)
{
    *layout = (haft_layout){.params = *given};
    haft_table_params *const params = &layout->params;
    if (!params_are_valid(params))
        return HAFT_ERR_ARGUMENT;
    if (params->scope && !haft_scope_is_open(params->scope))
        return HAFT_ERR_NOT_INITIALIZED;

    layout->traced = haft_tracing();
    params->name = haft_name_keep(params->name);
    if (!params->name)
        return HAFT_ERR_NO_MEMORY;
    fill_defaults(params);
    layout->lent = params->page_acquire != NULL;
    layout->made_once = params->slot_init || params->slot_fini;
    layout->costly = layout->lent || layout->made_once;
    if (layout->made_once)
        params->kept_bytes = (uint32_t)params->object_size;
    layout->annotated = haft_tool_watches_memory();
    layout->logged = layout->traced && haft_option_value(HAFT_OPTION_LOG);
    layout->filled =
        layout->traced && !layout->costly && haft_option_value(HAFT_OPTION_FILL) != HAFT_FILL_NONE;
    layout->checked = layout->traced || layout->annotated;
    layout->states_apart = layout->checked || layout->lent;
    layout->shared = layout->checked || params->counted;
    layout->out_of_line = layout->checked || layout->costly || haft_faults_wanted();
    plan_handles(layout);
    plan_pages(layout);
    plan_caches(layout);
    plan_rest(layout);
    return HAFT_OK;
}
