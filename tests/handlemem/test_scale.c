/* The stated limits and costs of plain tables, at their real size. */
#include "tests/support/support.h"

#include <stdlib.h>

SUITE(scale);

static bool free_visited(void *object, haft_handle handle, void *table)
{
    (void)object;
    return haft_object_free(table, handle) == HAFT_OK;
}

Test(scale, table_holds_2_to_the_26_objects)
{
    mute_findings();
    const uint64_t count = 1 << 26;
    haft_table *const table =
        new_table(.object_size = 8, .alignment = 8, .max_objects = count, .huge_pages = true);
    haft_handle handle, last = 0;
    uint64_t made = 0;
    for (uint64_t *object; (object = haft_object_alloc(table, &handle)); last = handle)
        *object = made++;
    assert_number(errno, ENOSPC);
    assert_number(made, count);
    assert_number(*(uint64_t *)haft_object_get(table, last), count - 1);
    assert_ok(haft_table_each(table, free_visited, table));
    assert_number(table_stats(table).live, 0);
    assert_number(table_stats(table).peak, count);
}

Test(scale, tables_of_one_kind_exist_up_to_the_stated_limit)
{
    static haft_table *tables[HAFT_TABLE_LIMIT];
    static haft_handle handles[HAFT_TABLE_LIMIT];
    for (size_t i = 0; i < HAFT_TABLE_LIMIT; i++) {
        tables[i] = new_table(.kind = 5);
        *(size_t *)haft_object_alloc(tables[i], &handles[i]) = i;
    }
    const haft_table_params params = {.name = "extra", .object_size = 8};
    haft_table *extra;
    assert_status(haft_table_create(&params, &extra), HAFT_ERR_LIMIT);
    for (size_t i = 0; i < HAFT_TABLE_LIMIT; i++) {
        assert_number(*(size_t *)haft_object_get(tables[i], handles[i]), i);
        assert_ok(haft_object_free(tables[i], handles[i]));
    }
    assert_ok(haft_table_destroy(tables[17]));
    assert_ok(haft_table_create(&params, &extra));
}

Test(scale, object_costs_8_bytes_and_a_trim_gives_the_memory_back)
{
    const uint64_t count = 1 << 20, slack = 1 << 20;
    haft_handle *const handles =
        memset(malloc(count * sizeof *handles), 1, count * sizeof *handles);
    haft_table *const table = new_table(.object_size = 56);
    const uint64_t before = resident_bytes();
    for (size_t i = 0; i < count; i++)
        memset(haft_object_alloc(table, &handles[i]), 1, 56);
    assert_number(table_stats(table).bytes, count * 64);
    cr_assert(resident_bytes() - before < count * 64 + slack);
    assert_number(haft_table_trim(table), 0);

    const haft_handle survivor = handles[count / 2];
    for (size_t i = 0; i < count; i++)
        if (handles[i] != survivor)
            assert_ok(haft_object_free(table, handles[i]));
    cr_assert(haft_table_trim(table) > count * 64 - slack);
    cr_assert(resident_bytes() - before < 3 * slack); /* a byte a slot keeps the generations */
    assert_number(table_stats(table).pages, 1);
    cr_assert(is_filled(haft_object_get(table, survivor), 56, 1));
    assert_number(haft_table_trim(table), 0);
    free(handles);
}

Test(scale, object_may_take_a_gibibyte)
{
    haft_table *const table = new_table(.object_size = 1 << 30, .max_objects = 2);
    haft_handle *const handles = new_objects(table, 2);
    for (int i = 0; i < 2; i++)
        ((char *)haft_object_get(table, handles[i]))[(1 << 30) - 1] = 1;
    free_objects(table, handles, 2);
}
