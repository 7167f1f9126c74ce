/* Criterion passes a test whose .fini fails an assertion or exits, and a program in which tests
 * were skipped. These hooks, which run in its main process, are linked into every test program. */
#include <criterion/criterion.h>
#include <criterion/hooks.h>
#include <criterion/stats.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    SKIPPED = 77
};

static size_t failed_assertions, begun, ended;

ReportHook(ASSERT)(struct criterion_assert_stats *assertion)
{
    failed_assertions += !assertion->passed;
}

ReportHook(PRE_INIT)(struct criterion_test *test)
{
    (void)test;
    begun++;
}

ReportHook(POST_FINI)(struct criterion_test_stats *stats)
{
    (void)stats;
    ended++;
}

static bool skipped;

ReportHook(POST_TEST)(struct criterion_test_stats *stats)
{
    skipped |= stats->test_status == CR_STATUS_SKIPPED;
}

int main(int argc, char **argv)
{
    struct criterion_test_set *const tests = criterion_initialize();
    const bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);
    criterion_finalize(tests);
    if (passed && (failed_assertions || ended < begun))
        fputs("A test failed in its .init or .fini.\n", stderr);
    return !passed || failed_assertions || ended < begun ? EXIT_FAILURE : skipped ? SKIPPED : 0;
}
