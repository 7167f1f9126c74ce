/* The search for blocks that nothing points to, against a model of the heap's pointers. */
#include "tests/support/support.h"

#include "base/section.h"
#include "trmem/heap.h"
#include "audit/memory/reach.h"

TRACED_SUITE(reach);

enum {
    BLOCKS = 400,
    LINKS = 2,
    ROOTS = 12
};

typedef struct node {
    char **block; /* starts with its links */
    size_t size;
    uint32_t links[LINKS];
    bool freed, reachable;
} node;

static void reach_from(node *nodes, uint32_t index)
{
    if (index >= BLOCKS || nodes[index].freed || nodes[index].reachable)
        return;
    nodes[index].reachable = true;
    for (uint32_t link = 0; link < LINKS; link++)
        reach_from(nodes, nodes[index].links[link]);
}

/* Sets @p pointer to a block's start, middle or end, and returns the block. Or sets it into the
 * guard after the block, which keeps nothing, and returns BLOCKS. */
static uint32_t point_somewhere(const node *nodes, char **pointer, uint64_t *seed)
{
    const uint32_t index = (uint32_t)draw(seed, BLOCKS);
    const size_t size = nodes[index].size, offsets[] = {0, size / 2, size, size + 1};
    const size_t offset = offsets[draw(seed, HAFT_COUNT_OF(offsets))];
    *pointer = (char *)nodes[index].block + offset;
    return offset <= size ? index : BLOCKS;
}

static void expect_unreachable(const node *nodes, char *const *roots)
{
    haft_leaks leaks = {0};
    haft_sections_pause();
    const bool searched =
        audit_find_unreachable(&leaks, &(haft_range){roots, ROOTS * sizeof *roots}, 1);
    haft_sections_resume();
    cr_assert(searched);
    for (uint32_t index = 0; index < BLOCKS; index++) {
        size_t listed = 0;
        for (size_t item = 0; item < leaks.count; item++)
            listed += leaks.items[item].address == nodes[index].block;
        assert_number(listed, !nodes[index].freed && !nodes[index].reachable);
    }
    haft_leaks_clear(&leaks);
}

Test(reach, lists_exactly_the_blocks_that_no_root_leads_to)
{
    for (uint64_t round = 1, seed = 1; round <= 5; round++) {
        static node nodes[BLOCKS];
        for (node *each = nodes; each < nodes + BLOCKS; each++) {
            const size_t size = 16 + draw(&seed, draw(&seed, 10) ? 200 : 9000);
            *each = (node){.block = haft_calloc(1, size, HAFT_MEM_OTHER), .size = size};
        }
        for (node *each = nodes; each < nodes + BLOCKS; each++)
            for (uint32_t link = 0; link < LINKS; link++)
                each->links[link] = point_somewhere(nodes, &each->block[link], &seed);
        for (node *each = nodes; each < nodes + BLOCKS; each++)
            if ((each->freed = draw(&seed, 8) == 0))
                haft_free(each->block);
        char *roots[ROOTS];
        for (uint32_t root = 0; root < ROOTS; root++)
            reach_from(nodes, point_somewhere(nodes, &roots[root], &seed));

        expect_unreachable(nodes, roots);
        expect_unreachable(nodes, roots); /* the first search has left no mark */
        for (node *each = nodes; each < nodes + BLOCKS; each++)
            if (!each->freed)
                haft_free(each->block);
    }
}
