/* Process tables, as a launcher uses them. */
#include "tests/procinfo/support.h"

#include <string.h>

TestSuite(proctable, .init = start, .fini = finish);

static haft_proctable *table_of(size_t size)
{
    haft_proctable *table;
    cr_assert_eq(haft_proctable_create(size, &table), HAFT_OK);
    return table;
}

Test(proctable, holds_each_rank_at_its_own_entry_when_added_host_by_host)
{
    static const size_t placed[2][4] = {{0, 1, 4, 5}, {2, 3, 6, 7}};
    haft_proctable *table = table_of(8);
    for (int host = 0; host < 2; host++) {
        char name[] = {'h', (char)('0' + host), '\0'};
        for (int i = 0; i < 4; i++) {
            const size_t rank = placed[host][i];
            cr_assert_eq(
                haft_proctable_set(table, rank, name, rank % 2 ? "odd" : "even", 100 + (int)rank),
                HAFT_OK);
        }
        name[0] = 'X'; /* the table has its own copy */
    }
    haft_process *entries;
    int size;
    cr_assert_eq(haft_proctable_expose(table, &entries, &size), HAFT_OK);
    cr_assert_eq(size, 8);
    for (int rank = 0; rank < 8; rank++) {
        cr_assert_str_eq(entries[rank].host_name, rank & 2 ? "h1" : "h0");
        cr_assert_str_eq(entries[rank].executable_name, rank % 2 ? "odd" : "even");
        cr_assert_eq(entries[rank].pid, 100 + rank);
        cr_assert_eq(haft_proctable_get(table, (size_t)rank), &entries[rank]);
    }
    cr_assert_eq(entries[0].host_name, entries[5].host_name);
    cr_assert_eq(entries[1].executable_name, entries[7].executable_name);
    cr_assert_eq(haft_proctable_destroy(table), HAFT_OK);
    cr_assert(entries == NULL && size == 0);
}

Test(proctable, refuses_a_repeated_rank_and_to_expose_a_missing_one)
{
    haft_proctable *table = table_of(2);
    cr_assert_eq(haft_proctable_set(table, 1, "first", "app", 1), HAFT_OK);
    cr_assert_eq(haft_proctable_set(table, 1, "second", "app", 2), HAFT_ERR_EXISTS);
    cr_assert_str_eq(haft_proctable_get(table, 1)->host_name, "first");
    cr_assert_null(haft_proctable_get(table, 0));

    haft_process *entries = NULL;
    int size = 0;
    cr_assert_eq(haft_proctable_expose(table, &entries, &size), HAFT_ERR_NOT_FOUND);
    cr_assert(entries == NULL && size == 0);
}

Test(proctable, refuses_bad_arguments_and_leaves_the_rank_unset)
{
    haft_proctable *table = table_of(1);
    haft_proctable *other = table;
    cr_assert_eq(haft_proctable_create(0, &other), HAFT_ERR_ARGUMENT);
    cr_assert_null(other);
    cr_assert_eq(haft_proctable_create((size_t)-1, &other), HAFT_ERR_LIMIT);
    cr_assert_eq(haft_proctable_create(1, NULL), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_proctable_set(NULL, 0, "h", "e", 1), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_proctable_set(table, 1, "h", "e", 1), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_proctable_set(table, (size_t)-1, "h", "e", 1), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_proctable_set(table, 0, NULL, "e", 1), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_proctable_set(table, 0, "h", "", 1), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_proctable_set(table, 0, "h", "e", -1), HAFT_ERR_ARGUMENT);
    cr_assert_null(haft_proctable_get(table, 1));

    static char path[HAFT_PROCTABLE_TEXT_LIMIT + 2];
    memset(path, 'p', sizeof path - 1);
    cr_assert_eq(haft_proctable_set(table, 0, "h", path, 1), HAFT_ERR_LIMIT);
    cr_assert_eq(haft_proctable_set(table, 0, "h", path + 1, 1), HAFT_OK);
    cr_assert_str_eq(haft_proctable_get(table, 0)->executable_name, path + 1);
}

Test(proctable, shares_the_names_of_many_hosts_placed_round_robin)
{
    const size_t hosts = 3000;
    haft_proctable *table = table_of(2 * hosts);
    char name[32];
    for (size_t rank = 0; rank < 2 * hosts; rank++) {
        snprintf(name, sizeof name, "node-%zu.cluster", rank % hosts);
        cr_assert_eq(haft_proctable_set(table, rank, name, "app", 1), HAFT_OK);
    }
    for (size_t rank = 0; rank < hosts; rank++) {
        snprintf(name, sizeof name, "node-%zu.cluster", rank);
        const char *first = haft_proctable_get(table, rank)->host_name;
        if (strcmp(first, name) != 0 || first != haft_proctable_get(table, rank + hosts)->host_name)
            cr_assert_fail("rank %zu is on %s", rank, first);
    }
}

Test(proctable, releasing_a_table_leaves_the_one_exposed_after_it)
{
    haft_proctable *old = table_of(1);
    haft_proctable *fresh = table_of(1);
    static haft_process *entries, *elsewhere;
    static int size;
    cr_assert_eq(haft_proctable_set(old, 0, "old", "app", 1), HAFT_OK);
    cr_assert_eq(haft_proctable_set(fresh, 0, "fresh", "app", 2), HAFT_OK);
    cr_assert_eq(haft_proctable_expose(old, &entries, &size), HAFT_OK);
    cr_assert_eq(haft_proctable_expose(fresh, &entries, &size), HAFT_OK);
    cr_assert_eq(haft_proctable_expose(fresh, &elsewhere, &size), HAFT_ERR_EXISTS);
    cr_assert_eq(haft_proctable_destroy(old), HAFT_OK);
    cr_assert_str_eq(entries[0].host_name, "fresh");

    cr_assert_eq(haft_finalize(), HAFT_OK);
    cr_assert(entries == NULL && size == 0);
    cr_assert_eq(haft_init(), HAFT_OK);
}

static bool count_stale_uses(const haft_finding *finding, void *count)
{
    *(int *)count += strcmp(finding->problem, "stale-use") == 0;
    return false;
}

Test(proctable, a_table_that_finalize_released_is_not_taken_for_its_successor)
{
    static int stale_uses;
    haft_set_finding_hook(count_stale_uses, &stale_uses);
    haft_proctable *old = table_of(4);
    cr_assert_gt(bytes_held(), 0);
    finish();
    cr_assert_eq(haft_proctable_set(old, 0, "h", "e", 1), HAFT_ERR_FREED);

    cr_assert_eq(haft_init(), HAFT_OK);
    haft_proctable *fresh = table_of(4);
    cr_assert_eq(haft_proctable_set(old, 0, "h", "e", 1), HAFT_ERR_FREED);
    cr_assert_eq(haft_proctable_destroy(old), HAFT_ERR_FREED);
    cr_assert_null(haft_env_envp((haft_env *)fresh));
    cr_assert_eq(haft_proctable_set(fresh, 0, "h", "e", 1), HAFT_OK);
    cr_assert_eq(stale_uses, 4);
}

Test(proctable, many_tables_may_be_destroyed_in_any_order)
{
    haft_proctable *tables[100];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 100; i += round + 1) {
            tables[i] = table_of(1);
            cr_assert_eq(haft_proctable_set(tables[i], 0, "h", "e", i), HAFT_OK);
        }
        for (int i = 0; i < 100; i++) {
            const int which = i * 37 % 100;
            cr_assert_eq(haft_proctable_get(tables[which], 0)->pid, which);
            if (round == 1 || which % 2 == 0)
                cr_assert_eq(haft_proctable_destroy(tables[which]), HAFT_OK);
        }
    }
    cr_assert_eq(bytes_held(), 0);
}
