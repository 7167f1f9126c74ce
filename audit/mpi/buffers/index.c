/* A treap: a search tree that random priorities keep balanced. Each entry has a box around its
 * subtree, and a search skips the subtrees whose box it misses.
 *
 * The order exists only to keep those boxes small. Contiguous entries go by address. The columns
 * of a grid all have nearly the same range of addresses, so repeats go by stride, then by size and
 * rough address, which gathers each grid, and then by column. */
#include "audit/mpi/buffers/index.h"

static int64_t column_of(int64_t address, int64_t stride)
{
    return (address % stride + stride) % stride;
}

/* Stores the box around @p bytes field by field, since copying a new box stalls the processor. */
static inline void enclose(index_box *box, const region *bytes)
{
    const region_shape *shape = bytes->shape;
    box->low = bytes->start;
    box->high = region_end(*bytes);
    box->stride = shape && shape->parts[0].reach < shape->stride ? shape->stride : 0;
    box->left = box->stride ? column_of(bytes->start, box->stride) : 0;
    box->right = box->stride ? box->left + shape->parts[0].reach : 0;
}

static inline void widen(index_box *box, const index_box *other)
{
    box->low = other->low < box->low ? other->low : box->low;
    box->high = other->high > box->high ? other->high : box->high;
    if (box->stride != other->stride)
        box->stride = 0;
    if (!box->stride)
        return;
    box->left = other->left < box->left ? other->left : box->left;
    box->right = other->right > box->right ? other->right : box->right;
}

/* False only if no byte is in both. */
static inline bool may_meet(const index_box *box, const index_box *sought)
{
    if (box->low >= sought->high || sought->low >= box->high)
        return false;
    if (!box->stride)
        return true;
    const bool keeps_columns = sought->stride && sought->stride % box->stride == 0;
    const int64_t width = keeps_columns ? sought->right - sought->left : sought->high - sought->low;
    const int64_t ahead = column_of(sought->low - box->left, box->stride);
    return ahead < box->right - box->left || ahead + width > box->stride;
}

static bool goes_after(const index_box *one, const index_box *other)
{
    if (one->stride != other->stride)
        return one->stride > other->stride;
    if (one->stride) {
        const int size = 64 - __builtin_clzll((uint64_t)(one->high - one->low));
        const int other_size = 64 - __builtin_clzll((uint64_t)(other->high - other->low));
        if (size != other_size)
            return size > other_size;
        if (one->low >> size == other->low >> size && one->left != other->left)
            return one->left > other->left;
    }
    return one->low >= other->low;
}

static void measure_subtree(index_entry *entry)
{
    entry->subtree = entry->own;
    for (size_t side = 0; side < 2; side++)
        if (entry->children[side])
            widen(&entry->subtree, &entry->children[side]->subtree);
}

static index_entry **link_to(region_index *index, const index_entry *entry)
{
    index_entry *parent = entry->parent;
    return parent ? &parent->children[parent->children[1] == entry] : &index->root;
}

/* Makes @p entry the parent of its parent. */
static void rotate_up(region_index *index, index_entry *entry)
{
    index_entry *parent = entry->parent;
    const bool side = parent->children[1] == entry;
    index_entry *between = entry->children[!side];
    *link_to(index, parent) = entry;
    entry->parent = parent->parent;
    entry->children[!side] = parent;
    parent->parent = entry;
    parent->children[side] = between;
    if (between)
        between->parent = parent;
    entry->subtree = parent->subtree;
    measure_subtree(parent);
}

void index_add(region_index *index, index_entry *entry)
{
    enclose(&entry->own, &entry->bytes);
    enclose(&entry->subtree, &entry->bytes);
    entry->priority = (uint32_t)haft_mix(++index->random);
    entry->parent = entry->children[0] = entry->children[1] = NULL;
    index_entry **link = &index->root;
    while (*link) {
        entry->parent = *link;
        widen(&entry->parent->subtree, &entry->own);
        link = &entry->parent->children[goes_after(&entry->own, &entry->parent->own)];
    }
    *link = entry;
    while (entry->parent && entry->priority > entry->parent->priority)
        rotate_up(index, entry);
}

void index_remove(region_index *index, index_entry *entry)
{
    index_entry *const *children = entry->children;
    while (children[0] && children[1])
        rotate_up(index, children[children[1]->priority > children[0]->priority]);
    index_entry *heir = children[!children[0]];
    *link_to(index, entry) = heir;
    if (heir)
        heir->parent = entry->parent;
    for (index_entry *above = entry->parent; above; above = above->parent)
        measure_subtree(above);
}

typedef struct search {
    region bytes;
    index_box box;
    index_visitor *visit;
    void *argument;
    int64_t *budget;
} search;

static index_entry *find_below(index_entry *entry, const search *sought)
{
    for (; entry && may_meet(&entry->subtree, &sought->box); entry = entry->children[1]) {
        if (*sought->budget <= 0)
            break;
        --*sought->budget;
        if (may_meet(&entry->own, &sought->box) && region_overlaps(entry->bytes, sought->bytes) &&
            (!sought->visit || sought->visit(entry, sought->argument)))
            return entry;
        index_entry *found = find_below(entry->children[0], sought);
        if (found)
            return found;
    }
    return NULL;
}

index_entry *index_search(const region_index *index, region bytes, index_visitor *visit,
                          void *argument, int64_t *budget)
{
    search sought = {.bytes = bytes, .visit = visit, .argument = argument, .budget = budget};
    enclose(&sought.box, &bytes);
    return find_below(index->root, &sought);
}
