/* Stored sites come back as they went in, and a stack takes little memory. */
#include "tests/support/support.h"

#include "finding/site/site.h"

SUITE(sites);

static const haft_module module = {.path = "/app", .build_id = "ab", .bias = 0};
static haft_return_point points[1000];

static const haft_return_point *point(size_t number)
{
    points[number] = (haft_return_point){.address = (const char *)number + 1, .module = &module};
    return &points[number];
}

Test(sites, of_every_depth_keep_their_place_and_frames)
{
    const haft_site_id place = haft_site_of(&(haft_call){"a.c", "f", 7, NULL});
    const haft_return_point *frames[HAFT_STACK_LIMIT];
    for (uint32_t depth = 1; depth <= HAFT_STACK_LIMIT; depth++) {
        frames[depth - 1] = point(3 * (size_t)depth);
        const haft_site_id id = haft_site_from_stack(place, (haft_stack){frames, depth});
        assert_number(haft_site_from_stack(id, (haft_stack){frames, depth}), id);
        const haft_site *const site = haft_site_get(id);
        cr_assert(haft_site_get(id) == site);
        cr_assert_str_eq(site->file, "a.c");
        assert_number(site->line, 7);
        assert_number(site->frame_count, depth);
        for (uint32_t i = 0; i < depth; i++)
            assert_number(site->frames[i].offset, 3 * (i + 1) + 1);
    }
}

Test(sites, that_are_called_by_another_end_with_its_frames_as_far_as_they_fit)
{
    const haft_site_id place = haft_site_of(&(haft_call){"a.c", "f", 7, NULL});
    const haft_return_point *frames[2 * HAFT_STACK_LIMIT];
    for (size_t i = 0; i < 2 * (size_t)HAFT_STACK_LIMIT; i++)
        frames[i] = point(i);
    for (uint32_t inner = 0; inner <= HAFT_STACK_LIMIT; inner++)
        for (uint32_t outer = 1; outer <= HAFT_STACK_LIMIT; outer++) {
            const haft_site_id caller =
                haft_site_from_stack(place, (haft_stack){frames + inner, outer});
            const haft_site *const site =
                haft_site_get(haft_site_called_by(caller, (haft_stack){frames, inner}));
            assert_number(site->line, 7);
            assert_number(site->frame_count, haft_min(inner + outer, HAFT_STACK_LIMIT));
            for (uint32_t i = 0; i < site->frame_count; i++)
                assert_number(site->frames[i].offset, i + 1);
        }
}

Test(sites, that_share_runs_of_frames_take_under_50_bytes_each)
{
    SKIP_IF(under_a_tool(), "the tool's own memory would be measured");
    enum {
        COUNT = 300000,
        DEPTH = 16
    };
    const uint64_t before = resident_bytes();
    for (uint32_t round = 0; round < 2; round++)
        for (uint32_t number = 0; number < COUNT; number++) {
            const haft_return_point *frames[DEPTH];
            for (uint32_t i = 0; i < DEPTH; i++)
                frames[i] = point(i == 2 ? number % 1000 : i == 13 ? number / 1000 : i);
            assert_number(haft_site_from_stack(0, (haft_stack){frames, DEPTH}), number + 1);
        }
    cr_assert_lt(resident_bytes() - before, UINT64_C(50) * COUNT);
}
