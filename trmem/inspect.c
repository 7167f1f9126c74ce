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

static void add_blocks(haft_leaks *leaks, uint32_t lifetimes)
{
    haft_slabs_each(add_block, &(census){leaks, lifetimes});
    haft_large_each(add_block, &(census){leaks, lifetimes});
}

void haft_heap_census(haft_leaks *leaks, uint32_t lifetimes)
{
    add_blocks(leaks, lifetimes);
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
    add_blocks(&live, HAFT_LIFETIME_FINALIZE | HAFT_LIFETIME_PROCESS);
    haft_sections_resume();

    const haft_status status = live.unlisted_count ? HAFT_ERR_NO_MEMORY : HAFT_OK;
    if (live.count)
        qsort(live.items, live.count, sizeof *live.items, oldest_first);
    for (size_t i = 0; i < live.count && status == HAFT_OK; i++) {
        const haft_leak *const each = &live.items[i];
        const haft_block_info block = {each->address, each->size, each->number,
                                       haft_site_get(each->site), each->mem_class};
        if (!visit(&block, argument))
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

typedef struct totals {
    haft_heap_stats classes[HAFT_MEM_CLASS_LIMIT];
    haft_heap_stats all;
} totals;

static void add_counts(haft_thread_heap *heap, void *argument)
{
    totals *const sum = argument;
    for (haft_mem_class each = 0; haft_mem_class_name(each); each++) {
        const haft_class_counts *const counts = &heap->counts[each];
        sum->classes[each].live_blocks += counts->blocks_allocated - counts->blocks_freed;
        sum->classes[each].live_bytes += counts->bytes_allocated - counts->bytes_freed;
        sum->classes[each].total_blocks += counts->blocks_allocated;
        sum->classes[each].total_bytes += counts->bytes_allocated;
    }
}

static void add_up(totals *sum, bool with_overhead)
{
    *sum = (totals){0};
    haft_sections_pause();
    haft_traced_each_heap(add_counts, sum);
    const uint64_t footprint = with_overhead ? haft_slabs_footprint() + haft_large_footprint() : 0;
    haft_sections_resume();

    for (haft_mem_class each = 0; haft_mem_class_name(each); each++) {
        haft_heap_stats *const stats = &sum->classes[each];
        stats->mapped_bytes = haft_mapped_bytes(each);
        if (!haft_class_is_users(each))
            continue;
        sum->all.live_blocks += stats->live_blocks;
        sum->all.live_bytes += stats->live_bytes;
        sum->all.total_blocks += stats->total_blocks;
        sum->all.total_bytes += stats->total_bytes;
        sum->all.mapped_bytes += stats->mapped_bytes;
    }
    sum->all.overhead_bytes = footprint - sum->all.live_bytes;
}

haft_status haft_heap_get_stats(haft_mem_class mem_class, haft_heap_stats *stats)
{
    const bool all = mem_class == HAFT_MEM_ALL;
    if (!stats || (!all && !haft_mem_class_name(mem_class)))
        return HAFT_ERR_ARGUMENT;
    totals sum;
    add_up(&sum, all);
    *stats = all ? sum.all : sum.classes[mem_class];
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
    totals sum;
    add_up(&sum, true);
    fprintf(stream, "%-20s %12s %14s %12s %14s %14s\n", "class", "live blocks", "live bytes",
            "total blocks", "total bytes", "mapped bytes");
    for (haft_mem_class each = 0; haft_mem_class_name(each); each++) {
        char name[64];
        const haft_heap_stats *const stats = &sum.classes[each];
        if (haft_class_is_users(each) && (stats->total_blocks || stats->mapped_bytes))
            dump_row(stream, plain_class_name(each, name), stats);
    }
    dump_row(stream, "all", &sum.all);
    fprintf(stream, "haft's overhead: %" PRIu64 " bytes\n", sum.all.overhead_bytes);
    return HAFT_OK;
}
