/* HAFT_FAIL_AT and HAFT_FAIL_RATE. tests/runtime/sweep.c tries what follows each failure. */
#include "tests/support/support.h"

#include <stdlib.h>
#include <sys/mman.h>

SUITE(faults);

static bool block_is_refused(void)
{
    errno = 0;
    void *const block = haft_malloc(40, HAFT_MEM_OTHER);
    cr_assert(block || errno == ENOMEM);
    haft_free(block);
    return !block;
}

/* Afterwards haft needs no memory of its own for these, which would count as requests. */
static void warm_up(void)
{
    for (int i = 0; i < (under_a_tool() ? 1 : 5000); i++)
        cr_assert_not(block_is_refused());
}

Test(faults, fail_at_fails_that_request_and_no_other)
{
    warm_up();
    for (int wanted = 1; wanted <= 5; wanted++) {
        set_option("HAFT_FAIL_AT", ((char[]){(char)('0' + wanted), '\0'}));
        for (int request = 1; request <= 8; request++)
            assert_number(block_is_refused(), request == wanted);
    }
}

Test(faults, every_way_to_allocate_can_be_failed)
{
    set_option("HAFT_FAIL_AT", "1G"); /* only a table created after this counts its objects */
    haft_table *table = new_table(.kind = 1);
    haft_handle handle = new_object(table);
    assert_ok(haft_object_free(table, handle));
    char *const kept = haft_strdup("kept");

    set_option("HAFT_FAIL_RATE", "1");
    assert_refused(haft_malloc(8, HAFT_MEM_OTHER), ENOMEM);
    assert_refused(haft_calloc(1, 8, HAFT_MEM_OTHER), ENOMEM);
    assert_refused(haft_calloc(1, 8000, HAFT_MEM_OTHER), ENOMEM);
    assert_refused(haft_realloc(kept, 80, HAFT_MEM_OTHER), ENOMEM);
    assert_refused(haft_aligned_alloc(64, 8, HAFT_MEM_OTHER), ENOMEM);
    assert_refused(haft_strdup("text"), ENOMEM);
    assert_refused(haft_object_alloc(table, &handle), ENOMEM);
    assert_number(handle, HAFT_HANDLE_NULL);
    cr_assert(haft_mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, 0) == MAP_FAILED);
    assert_status(haft_table_create(&(haft_table_params){.name = "t", .object_size = 8}, &table),
                  HAFT_ERR_NO_MEMORY);
    cr_assert_str_eq(kept, "kept");
    haft_free(kept);

    set_option("HAFT_FAIL_RATE", "0");
    assert_still_usable();
}

typedef struct outcome {
    size_t failures;
    uint64_t pattern;
} outcome;

static outcome run_at(const char *rate, const char *seed)
{
    set_option("HAFT_FAIL_SEED", seed);
    set_option("HAFT_FAIL_RATE", rate);
    outcome seen = {0};
    for (int i = 0; i < 2000; i++) {
        const bool refused = block_is_refused();
        seen.failures += refused;
        seen.pattern = haft_mix(seen.pattern + 1 + refused);
    }
    return seen;
}

Test(faults, rate_fails_its_share_and_the_seed_decides_which)
{
    warm_up();
    const outcome first = run_at("25%", "7");
    cr_assert(first.failures > 420 && first.failures < 580, "%zu of 2000", first.failures);
    if (under_a_tool() && tracing()) /* there haft's map of blocks grows, which takes requests */
        return;
    assert_number(run_at("0.25", "7").pattern, first.pattern);
    assert_number(run_at("2.5e-1", "7").pattern, first.pattern);
    cr_assert(run_at("25%", "8").pattern != first.pattern);
}
