/* Each request for memory of a launcher's work fails in turn. */
#include "tests/procinfo/support.h"

static int failures;

/* A call that is refused memory must have changed nothing, so the same call then succeeds. */
#define SURVIVES(call)                                                 \
    do {                                                               \
        haft_status status = (call);                                   \
        if (status == HAFT_ERR_NO_MEMORY) {                            \
            failures++;                                                \
            status = (call);                                           \
        }                                                              \
        if (status != HAFT_OK)                                         \
            cr_assert_fail("%s: %s", #call, haft_status_text(status)); \
    } while (0)

static void launch(void)
{
    enum {
        RANKS = 40
    };
    haft_proctable *table;
    haft_env *copy;
    char *variables[] = {"A=1", "B=2", NULL};
    SURVIVES(haft_proctable_create(RANKS, &table));
    for (int i = 0; i < 9; i++)
        SURVIVES(haft_env_copy(variables, &copy));
    char name[1024];
    for (size_t rank = 0; rank < RANKS; rank++) {
        snprintf(name, sizeof name, "%01000zu", rank);
        SURVIVES(haft_proctable_set(table, rank, name, "app", 1));
        SURVIVES(haft_env_set(copy, name + 999, name));
    }
    cr_assert_str_eq(haft_proctable_get(table, RANKS - 1)->host_name, name);
    cr_assert_str_eq(haft_env_get(copy, "9"), name);
    cr_assert_str_eq(haft_env_envp(copy)[11], "B=2");
    cr_assert_null(haft_env_envp(copy)[12]);
}

Test(procinfo, survives_the_failure_of_each_allocation_and_keeps_nothing)
{
    cr_assert_eq(haft_option_set("HAFT_TRACE", "1"), HAFT_OK);
    /* Some requests are the tracer's, which it does without: so the end is a run of successes. */
    for (int number = 1, quiet = 0; quiet < 20; number++) {
        char digits[16];
        snprintf(digits, sizeof digits, "%d", number);
        const int before = failures;
        cr_assert_eq(haft_init(), HAFT_OK);
        cr_assert_eq(haft_option_set("HAFT_FAIL_AT", digits), HAFT_OK);
        launch();
        cr_assert_eq(haft_option_set("HAFT_FAIL_AT", "0"), HAFT_OK);
        cr_assert_eq(haft_finalize(), HAFT_OK);
        cr_assert_eq(bytes_held(), 0, "request %d", number);
        quiet = failures == before ? quiet + 1 : 0;
    }
    cr_assert_gt(failures, 80);
    cr_assert_eq(haft_finding_count(), 0);
}
