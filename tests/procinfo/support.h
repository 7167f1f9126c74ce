/* Each test runs traced, between an init and a finalize that must release all it made. */
#ifndef HAFT_TESTS_PROCINFO_SUPPORT_H
#define HAFT_TESTS_PROCINFO_SUPPORT_H

#include <haft/haft.h>

#include <criterion/criterion.h>
#include <stdlib.h>

static inline uint64_t bytes_held(void)
{
    haft_heap_stats stats;
    cr_assert_eq(haft_heap_get_stats(HAFT_MEM_PROCINFO, &stats), HAFT_OK);
    return stats.live_bytes;
}

static inline void start(void)
{
    cr_assert_eq(haft_option_set("HAFT_TRACE", "1"), HAFT_OK);
    cr_assert_eq(haft_init(), HAFT_OK);
}

/* Criterion passes a test whose teardown fails an assertion, but not one whose teardown dies. */
static inline void finish(void)
{
    if (haft_finalize() != HAFT_OK || bytes_held() != 0)
        abort();
}

#endif
