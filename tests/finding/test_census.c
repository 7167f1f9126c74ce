/* The census by itself, as the auditor and the preloaded heap use it. */
#include "tests/support/support.h"

#include "finding/leaks.h"

#include <stdlib.h>
#include <sys/mman.h>

SUITE(census);

static const char memory[] = "memory";

static haft_site_id site_at(int32_t line)
{
    return haft_site_of(&(haft_call){.file = "a.c", .function = "", .line = line});
}

Test(census, sums_things_without_addresses_by_kind_and_site)
{
    haft_leaks leaks = {0};
    for (int i = 0; i < 3; i++) {
        haft_leaks_add_count(&leaks, "comm", site_at(1), "MPI_Comm_dup", 1, 0);
        haft_leaks_add_count(&leaks, "request", site_at(1), "MPI_Isend", 2, 0);
        haft_leaks_add_count(&leaks, "group", site_at(2), NULL, 0, 0);
    }
    assert_number(haft_leaks_report(&leaks, "leak", false), 9);
    haft_leaks_clear(&leaks);
    expect_printed("haft: leak of request: 6 not freed from MPI_Isend\n  created at a.c:1\n"
                   "haft: leak of comm: 3 not freed from MPI_Comm_dup\n  created at a.c:1\n"
                   "haft: in all, 9 not freed, 0 bytes, in 2 groups\n");
}

enum {
    ITEMS = 600,
    LINKS = 2,
    ARENA = 16 << 20
};

typedef struct model {
    haft_leak items[ITEMS];
    uint32_t links[ITEMS][LINKS]; /* ITEMS for none */
    bool reachable[ITEMS];
} model;

/* Small and large items with gaps between, so that some span regions and some share one. */
static void lay_out(model *heap, char *arena, uint64_t *seed)
{
    for (uint32_t i = 0; i < ITEMS; i++) {
        const size_t size = 16 + 8 * draw(seed, draw(seed, 20) ? 8 : 9000);
        const uint32_t handle = draw(seed, 2) ? 0xc4000000 | (uint32_t)draw(seed, 64) << 20 | i : 0;
        heap->items[i] = (haft_leak){.kind = memory,
                                     .address = memset(arena, 0, size),
                                     .size = size,
                                     .number = i + 1,
                                     .handle = handle,
                                     .readable = true};
        arena += size + 8 + 8 * draw(seed, 3);
    }
}

/* By its handle, by its start or by an inner byte. Its end is a link only to a block, which has no
 * handle, and the byte after that to nothing. */
static void link_at_random(model *heap, uint32_t from, uint32_t link, uint64_t *seed)
{
    const uint32_t to = (uint32_t)draw(seed, ITEMS), way = (uint32_t)draw(seed, 5);
    const haft_leak *const target = &heap->items[to];
    const size_t offset = way < 2    ? 0
                          : way == 2 ? draw(seed, target->size)
                                     : target->size + way - 3;
    uintptr_t *const words = (uintptr_t *)heap->items[from].address;
    words[link] = way == 0 && target->handle ? target->handle : (uintptr_t)target->address + offset;
    heap->links[from][link] = way < 3 || (way == 3 && !target->handle) ? to : ITEMS;
}

static void mark_from_the_first(model *heap)
{
    heap->reachable[0] = true;
    for (bool grew = true; grew;) {
        grew = false;
        for (uint32_t i = 0; i < ITEMS * LINKS; i++) {
            const uint32_t to = heap->links[i / LINKS][i % LINKS];
            if (heap->reachable[i / LINKS] && to < ITEMS && !heap->reachable[to])
                grew = heap->reachable[to] = true;
        }
    }
}

Test(census, drops_exactly_what_a_plain_model_can_reach)
{
    /* Low in the address space, no half of a pointer looks like a handle. */
    char *const arena = mmap((void *)0x20000000, ARENA, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    cr_assert(arena != MAP_FAILED);
    static model heap;
    size_t dropped = 0;
    for (uint64_t round = 0, seed = 5; round < 40; round++) {
        heap = (model){0};
        lay_out(&heap, arena, &seed);
        for (uint32_t i = 0; i < ITEMS * LINKS; i++)
            link_at_random(&heap, i / LINKS, i % LINKS, &seed);
        mark_from_the_first(&heap);

        haft_leaks leaks = {0};
        const uint32_t strides[] = {1, ITEMS - 1, 7, 101}; /* none shares a factor with ITEMS */
        for (uint32_t i = 0; i < ITEMS; i++)
            cr_assert(haft_leaks_add(&leaks, &heap.items[i * strides[round % 4] % ITEMS]));
        const haft_range root = {&heap.items[0].address, sizeof(void *)};
        cr_assert(haft_leaks_drop_reachable(&leaks, &root, 1, NULL));

        size_t lost = 0;
        for (uint32_t i = 0; i < ITEMS; i++)
            lost += !heap.reachable[i];
        assert_number(leaks.count, lost);
        for (size_t i = 0; i < leaks.count; i++)
            cr_assert(!heap.reachable[leaks.items[i].number - 1]);
        dropped += ITEMS - lost;
        haft_leaks_clear(&leaks);
    }
    cr_assert(dropped > 1000);
    munmap(arena, ARENA);
}

Test(census, finds_a_pointer_at_the_end_of_a_huge_untouched_block)
{
    const size_t size = (size_t)1 << 28;
    void **const huge = mmap(NULL, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    cr_assert(huge != MAP_FAILED);
    static char held[8], lost[8];
    huge[size / sizeof *huge - 1] = held;
    haft_leaks leaks = {0};
    haft_leaks_add(&leaks, &(haft_leak){memory, huge, 1, .size = size, .readable = true});
    haft_leaks_add(&leaks, &(haft_leak){memory, held, 2, .size = 1});
    haft_leaks_add(&leaks, &(haft_leak){memory, lost, 3, .size = 1});
    cr_assert(haft_leaks_drop_reachable(&leaks, &(haft_range){&huge, sizeof huge}, 1, NULL));
    assert_number(leaks.count, 1);
    cr_assert(leaks.items[0].address == lost);
    haft_leaks_clear(&leaks);
    munmap(huge, size);
}
