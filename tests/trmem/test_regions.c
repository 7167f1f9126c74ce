/* The index of address ranges, against an array with the owner of each address. */
#include "tests/support/support.h"

#include "trmem/regions.h"

enum {
    ADDRESSES = 600
};

static int64_t accounted;

static void account(haft_regions *regions, const haft_region *region, int64_t sign)
{
    (void)regions;
    accounted += sign * (int64_t)(region->end - region->start);
}

Test(regions, list_each_address_under_the_range_that_came_last)
{
    haft_regions regions = {.account = account};
    static uint64_t owners[ADDRESSES];
    for (uint64_t step = 1, seed = 1; step < 3000; step++) {
        const uintptr_t start = draw(&seed, ADDRESSES);
        const uintptr_t end = haft_min(start + draw(&seed, draw(&seed, 20) ? 8 : 200), ADDRESSES);
        const uint64_t owner = draw(&seed, 3) ? step : 0;
        cr_assert(haft_regions_make_room(&regions));
        if (owner)
            haft_regions_insert(&regions,
                                (haft_region){.start = start, .end = end, .number = owner});
        else
            haft_regions_forget(&regions, start, end);
        for (uintptr_t at = start; at < end; at++)
            owners[at] = owner;

        uint64_t listed[ADDRESSES] = {0};
        int64_t bytes = 0;
        HAFT_EACH_REGION (each, &regions, 0, UINTPTR_MAX)
            for (uintptr_t at = each->start; at < each->end; at++, bytes++)
                listed[at] = each->number;
        cr_assert(memcmp(listed, owners, sizeof owners) == 0 && bytes == accounted);
    }
}
