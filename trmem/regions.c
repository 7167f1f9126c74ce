/* Adding, splitting and finding regions. */
#include "trmem/regions.h"

#include "base/pages.h"

bool haft_regions_make_room(haft_regions *regions)
{
    if (regions->count + 2 <= regions->capacity)
        return true;
    /* Not in the heap, where a leak check would take these for the program's pointers. */
    const size_t capacity = haft_max(2 * regions->capacity, 64);
    haft_region *const items = haft_pages_grow(regions->items, regions->capacity * sizeof *items,
                                               capacity * sizeof *items);
    if (items) {
        regions->items = items;
        regions->capacity = capacity;
    }
    return items;
}

size_t haft_regions_first_below(const haft_regions *regions, uintptr_t address)
{
    size_t low = 0, high = regions->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (regions->items[middle].start < address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void haft_regions_insert(haft_regions *regions, haft_region added)
{
    const size_t at = haft_regions_first_below(regions, added.start);
    memmove(&regions->items[at + 1], &regions->items[at], (regions->count++ - at) * sizeof added);
    regions->items[at] = added;
    regions->account(&added, 1);
}

static haft_region part_of(haft_region whole, uintptr_t start, uintptr_t end)
{
    const double share = (double)whole.touched / (double)(whole.end - whole.start);
    whole.start = start;
    whole.end = end;
    whole.touched = (uint64_t)(share * (double)(end - start));
    return whole;
}

void haft_regions_forget(haft_regions *regions, uintptr_t start, uintptr_t end)
{
    for (size_t at; (at = haft_regions_first_below(regions, end)) < regions->count &&
                    regions->items[at].end > start;) {
        const haft_region old = regions->items[at];
        memmove(&regions->items[at], &regions->items[at + 1], (--regions->count - at) * sizeof old);
        regions->account(&old, -1);
        if (old.end > end)
            haft_regions_insert(regions, part_of(old, end, old.end));
        if (old.start < start)
            haft_regions_insert(regions, part_of(old, old.start, start));
    }
}
