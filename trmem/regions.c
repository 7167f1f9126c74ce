/* A treap: a search tree by address, kept balanced by giving each node a random priority, here a
 * hash of its address. Nothing recurses, since callers may run on small stacks. */
#include "trmem/regions.h"

#include "base/pages.h"

typedef struct haft_region_node {
    haft_region region;
    struct haft_region_node *lower, *higher;
} node;

enum {
    NODES_AT_ONCE = 64
};

static void add_spare(haft_regions *regions, node *spare)
{
    spare->lower = regions->spare;
    regions->spare = spare;
}

bool haft_regions_make_room(haft_regions *regions)
{
    if (regions->spare && regions->spare->lower)
        return true;
    /* Not in the heap, where a leak check would take these for the program's pointers. */
    node *const nodes = haft_pages_keep(NODES_AT_ONCE * sizeof *nodes);
    for (size_t i = 0; nodes && i < NODES_AT_ONCE; i++)
        add_spare(regions, &nodes[i]);
    return nodes;
}

haft_region *haft_regions_from(const haft_regions *regions, uintptr_t address)
{
    haft_region *found = NULL;
    for (node *at = regions->root; at; at = at->region.end > address ? at->lower : at->higher)
        if (at->region.end > address)
            found = &at->region;
    return found;
}

static uint64_t priority(const node *each)
{
    return haft_mix(each->region.start);
}

static node **towards(node *from, uintptr_t start)
{
    return start < from->region.start ? &from->lower : &from->higher;
}

static void add(haft_regions *regions, haft_region region)
{
    node *const added = regions->spare, **link = &regions->root;
    regions->spare = added->lower;
    added->region = region;
    while (*link && priority(*link) > priority(added))
        link = towards(*link, region.start);
    /* The subtree whose place it takes is dealt out to its two sides. */
    node **lower = &added->lower, **higher = &added->higher;
    for (node *rest = *link; rest; rest = *towards(rest, region.start)) {
        node ***const side = rest->region.start < region.start ? &lower : &higher;
        **side = rest;
        *side = towards(rest, region.start);
    }
    *lower = *higher = NULL;
    *link = added;
    if (regions->account)
        regions->account(regions, &region, 1);
}

static void drop(haft_regions *regions, haft_region region)
{
    node **link = &regions->root;
    while ((*link)->region.start != region.start)
        link = towards(*link, region.start);
    /* Its two subtrees are merged into its place. */
    node *lower = (*link)->lower, *higher = (*link)->higher;
    add_spare(regions, *link);
    while (lower && higher) {
        node **const first = priority(lower) > priority(higher) ? &lower : &higher;
        *link = *first;
        link = towards(*first, region.start);
        *first = *link;
    }
    *link = lower ? lower : higher;
    if (regions->account)
        regions->account(regions, &region, -1);
}

static haft_region part_of(haft_region whole, uintptr_t start, uintptr_t end)
{
    const double share = (double)(end - start) / (double)(whole.end - whole.start);
    whole.start = start;
    whole.end = end;
    whole.touched = (uint64_t)(share * (double)whole.touched + 0.5);
    whole.lent = (uint64_t)(share * (double)whole.lent + 0.5);
    return whole;
}

void haft_regions_forget(haft_regions *regions, uintptr_t start, uintptr_t end)
{
    for (const haft_region *found;
         start < end && (found = haft_regions_from(regions, start)) && found->start < end;) {
        const haft_region old = *found;
        drop(regions, old);
        if (old.end > end)
            add(regions, part_of(old, end, old.end));
        if (old.start < start)
            add(regions, part_of(old, old.start, start));
    }
}

void haft_regions_insert(haft_regions *regions, haft_region added)
{
    haft_regions_forget(regions, added.start, added.end);
    if (added.start < added.end)
        add(regions, added);
}
