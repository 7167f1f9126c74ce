/* Most blocks are small and reachable, and a census of them would take half as much memory again
 * as the heap. So they are marked in their own records, and only the unmarked ones are listed. */
#include "audit/memory/reach.h"

#include "base/pages.h"
#include "trmem/heap.h"
#include "trmem/large.h"
#include "trmem/slab.h"

/* In a live record's number, until the search ends. */
#define MARKED (UINT64_C(1) << 63)

static haft_range *unsearched;
static size_t depth;

static void mark_in_slab(const haft_slab *slab, uintptr_t address)
{
    /* Blocks start at the multiples of the slot size but 0. */
    const uint32_t offset = haft_slab_offset((const void *)address);
    const uint32_t multiple = (uint32_t)((uint64_t)offset * slab->reciprocal >> 32);
    if (multiple - 1 >= haft_peek(&slab->slots_in_use))
        return;
    haft_slot_record *const record = &slab->records[multiple - 1];
    const uint32_t within = offset - multiple * slab->slot_size;
    /* A pointer to its end keeps a block too. */
    if (!record->state.live || within > (uint32_t)record->state.size + HAFT_ELEMENT_BEFORE ||
        record->number & MARKED ||
        haft_class_lifetime(record->state.mem_class) != HAFT_LIFETIME_FINALIZE)
        return;
    record->number |= MARKED;
    unsearched[depth++] = (haft_range){(const char *)address - within, record->state.size};
}

static bool mark(uintptr_t address)
{
    const haft_slab *const slab = haft_slab_of((const void *)address);
    if (slab)
        mark_in_slab(slab, address);
    return slab;
}

typedef struct chunk_visit {
    haft_pages_visitor *visit;
    void *argument;
} chunk_visit;

static void each_chunk_in(const void *part_of_map, size_t size, void *argument)
{
    const chunk_visit *const wanted = argument;
    const size_t first = (size_t)((const _Atomic uint64_t *)part_of_map - haft_chunk_map);
    for (size_t word = first; word < first + size / sizeof *haft_chunk_map; word++)
        for (uint64_t bits = haft_chunk_map[word]; bits; bits &= bits - 1)
            wanted->visit((const void *)((word * 64 + __builtin_ctzll(bits)) << HAFT_CHUNK_SHIFT),
                          (size_t)1 << HAFT_CHUNK_SHIFT, wanted->argument);
}

static void each_chunk(haft_pages_visitor *visit, void *argument)
{
    haft_pages_each_used((const void *)haft_chunk_map, sizeof haft_chunk_map, false, each_chunk_in,
                         &(chunk_visit){visit, argument});
}

static bool take_marked(haft_range *block)
{
    if (depth == 0)
        return false;
    *block = unsearched[--depth];
    return true;
}

static void list_unless_marked(const haft_block *block, void *leaks)
{
    if (block->number & MARKED)
        haft_slab_record(haft_slab_of(block->start), block->start)->number &= ~MARKED;
    else
        haft_heap_census_add(leaks, block, HAFT_LIFETIME_FINALIZE);
}

bool audit_find_unreachable(haft_leaks *leaks, const haft_range *roots, size_t root_count)
{
    /* Room for every slot. What is not touched costs nothing. */
    const size_t room = (haft_slabs_slot_count() + 1) * sizeof *unsearched;
    if (!(unsearched = haft_pages_map(room, 0)))
        return false;
    haft_large_each(list_unless_marked, leaks);
    const bool searched = haft_leaks_drop_reachable(leaks, roots, root_count,
                                                    &(haft_marker){each_chunk, mark, take_marked});
    haft_pages_unmap(unsearched, room);
    if (searched)
        haft_slabs_each(list_unless_marked, leaks);
    return searched && !leaks->unlisted_count;
}
