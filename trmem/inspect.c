/* Views of the whole heap. Each pauses the other threads' heap calls while it looks, and calls the
 * user only afterwards. */
#include "trmem/heap.h"

#include "base/io.h"
#include "base/section.h"
#include "finding/text.h"
#include "trmem/large_quarantine.h"
#include "trmem/traced.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct census {
    haft_leaks *leaks;
    uint32_t lifetimes;
} census;

void haft_heap_census_add(haft_leaks *leaks, const haft_block *block, uint32_t lifetimes)
{
    if (haft_class_lifetime(block->mem_class) & lifetimes)
        haft_leaks_add(leaks, &(haft_leak){.kind = HAFT_BLOCK_KIND,
                                           .address = block->start,
                                           .size = block->size,
                                           .number = block->number,
                                           .site = block->created,
                                           .mem_class = block->mem_class,
                                           .readable = true});
}

static void add_block(const haft_block *block, void *argument)
{
    const census *const wanted = argument;
    haft_heap_census_add(wanted->leaks, block, wanted->lifetimes);
}

void haft_heap_census(haft_leaks *leaks, uint32_t lifetimes)
{
    haft_slabs_each(add_block, &(census){leaks, lifetimes});
    haft_large_each(add_block, &(census){leaks, lifetimes});
    haft_mappings_census(leaks, lifetimes);
}

uint64_t haft_heap_validate_at(const char *file, int line, const char *function)
{
    return haft_tracing() ? haft_traced_validate(haft_site_of(HAFT_THIS_CALL)) : 0;
}

void haft_heap_settle(bool last)
{
    haft_traced_validate(HAFT_SITE_UNKNOWN);
    haft_sections_pause();
    haft_large_drain(last);
    haft_sections_resume();
}

static int oldest_first(const void *left, const void *right)
{
    const haft_leak *const a = left, *const b = right;
    return (a->number > b->number) - (a->number < b->number);
}

haft_status haft_heap_each(haft_mark since, haft_block_visitor *visit, void *argument)
{
    if (!visit)
        return HAFT_ERR_ARGUMENT;
    haft_leaks live = {.since = since};
    haft_sections_pause();
    haft_heap_census(&live, HAFT_LIFETIME_FINALIZE | HAFT_LIFETIME_PROCESS);
    haft_sections_resume();

    const haft_status status = live.unlisted_count ? HAFT_ERR_NO_MEMORY : HAFT_OK;
    if (live.count)
        qsort(live.items, live.count, sizeof *live.items, oldest_first);
    for (size_t i = 0; i < live.count && status == HAFT_OK; i++) {
        const haft_leak *const each = &live.items[i];
        const haft_block_info block = {each->address, each->size, each->number,
                                       haft_site_get(each->site), each->mem_class};
        if (each->readable && !visit(&block, argument)) /* mappings are not readable */
            break;
    }
    haft_leaks_clear(&live);
    return status;
}

static const char *plain_class_name(haft_mem_class mem_class, char name[64])
{
    snprintf(name, 64, "%s", haft_class_full_name(mem_class));
    return haft_text_escape(name, 64);
}

static bool dump_block(const haft_block_info *block, void *stream)
{
    char site[HAFT_TEXT_LIMIT], name[64];
    haft_site_text(block->site, site);
    return fprintf(stream, "allocation %" PRIu64 ": %" PRIu64 " bytes of %s at %p, from %s\n",
                   block->number, block->size, plain_class_name(block->mem_class, name),
                   block->address, haft_text_escape(site, sizeof site)) > 0;
}

haft_status haft_heap_dump(FILE *stream, haft_mark since)
{
    HAFT_UNCANCELLABLE;
    return stream ? haft_heap_each(since, dump_block, stream) : HAFT_ERR_ARGUMENT;
}

/* Fills in each class's figures, and returns those of all the user's classes. */
static haft_heap_stats add_up(haft_heap_stats classes[HAFT_MEM_CLASS_LIMIT], bool with_overhead)
{
    haft_sections_pause();
    haft_traced_add_counts(classes);
    const uint64_t footprint = with_overhead ? haft_slabs_footprint() + haft_large_footprint() : 0;
    haft_sections_resume();

    haft_heap_stats all = {0};
    for (haft_mem_class each = 0; haft_mem_class_name(each); each++) {
        classes[each].mapped_bytes = haft_mapped_bytes(each);
        if (!haft_class_is_users(each))
            continue;
        all.live_blocks += classes[each].live_blocks;
        all.live_bytes += classes[each].live_bytes;
        all.total_blocks += classes[each].total_blocks;
        all.total_bytes += classes[each].total_bytes;
        all.mapped_bytes += classes[each].mapped_bytes;
    }
    all.overhead_bytes = footprint - all.live_bytes;
    return all;
}

haft_status haft_heap_get_stats(haft_mem_class mem_class, haft_heap_stats *stats)
{
    const bool all = mem_class == HAFT_MEM_ALL;
    if (!stats || (!all && !haft_mem_class_name(mem_class)))
        return HAFT_ERR_ARGUMENT;
    haft_heap_stats classes[HAFT_MEM_CLASS_LIMIT] = {0};
    const haft_heap_stats sum = add_up(classes, all);
    *stats = all ? sum : classes[mem_class];
    return HAFT_OK;
}

static void dump_row(FILE *stream, const char *name, const haft_heap_stats *stats)
{
    fprintf(stream, "%-20s %12" PRIu64 " %14" PRIu64 " %12" PRIu64 " %14" PRIu64 " %14" PRIu64 "\n",
            name, stats->live_blocks, stats->live_bytes, stats->total_blocks, stats->total_bytes,
            stats->mapped_bytes);
}

haft_status haft_heap_dump_classes(FILE *stream)
{
    if (!stream)
        return HAFT_ERR_ARGUMENT;
    HAFT_UNCANCELLABLE;
    haft_heap_stats classes[HAFT_MEM_CLASS_LIMIT] = {0};
    const haft_heap_stats all = add_up(classes, true);
    fprintf(stream, "%-20s %12s %14s %12s %14s %14s\n", "class", "live blocks", "live bytes",
            "total blocks", "total bytes", "mapped bytes");
    for (haft_mem_class each = 0; haft_mem_class_name(each); each++) {
        char name[64];
        const haft_heap_stats *const stats = &classes[each];
        if (haft_class_is_users(each) && (stats->total_blocks || stats->mapped_bytes))
            dump_row(stream, plain_class_name(each, name), stats);
    }
    dump_row(stream, "all", &all);
    fprintf(stream, "haft's overhead: %" PRIu64 " bytes\n", all.overhead_bytes);
    return HAFT_OK;
}
