/* What handles look like, and which values resolve. */
#include "tests/support/support.h"

#include <stdlib.h>

SUITE(handle);

Test(handle, has_the_layout_of_mpich_for_every_kind)
{
    for (uint32_t kind = 0; kind < 16; kind++) {
        haft_table *const table = new_table(.kind = kind, .max_objects = 1 << 24);
        for (int i = 0; i < 300; i++) { /* through several wraps of the generation */
            const haft_handle handle = new_object(table);
            assert_number(handle >> 26, 3 << 4 | kind);
            assert_number(haft_handle_storage(handle), HAFT_STORAGE_INDIRECT);
            assert_number(haft_handle_kind(handle), kind);
            assert_ok(haft_object_free(table, handle));
        }
        assert_ok(haft_table_destroy(table));
    }
}

Test(handle, says_why_it_is_invalid)
{
    haft_table *const table = new_table(.kind = 11);
    const haft_handle live = new_object(table), freed = new_object(table);
    assert_ok(haft_object_free(table, freed));
    assert_ok(haft_handle_check(table, live));
    assert_status(haft_handle_check(table, freed), HAFT_ERR_FREED);
    assert_status(haft_handle_check(table, HAFT_HANDLE_NULL), HAFT_ERR_NULL_HANDLE);
    assert_status(haft_handle_check(table, 11U << 26), HAFT_ERR_NULL_HANDLE);
    assert_status(haft_handle_check(table, live ^ 1U << 26), HAFT_ERR_WRONG_KIND);
    const haft_handle never[] = {live + 2,          live + 900000,   live + (1 << 20),
                                 freed + (1 << 20), live ^ 1U << 30, live ^ 1U << 31};
    for (size_t i = 0; i < HAFT_COUNT_OF(never); i++)
        assert_status(haft_handle_check(table, never[i]), HAFT_ERR_NEVER_ISSUED);
    assert_ok(haft_object_free(table, live));
}

static void try_value(haft_table *table, haft_handle value, haft_handle live)
{
    if (value != live && (haft_object_get(table, value) || haft_object_lookup(table, value) ||
                          haft_object_free(table, value) == HAFT_OK))
        cr_assert_fail("0x%08x was accepted", value);
}

Test(handle, of_any_other_value_neither_resolves_nor_frees)
{
    mute_findings();
    uint64_t seed = 1;
    for (int counted = 0; counted < 2; counted++) {
        haft_table *const table = new_table(.kind = counted ? 15 : 0, .counted = counted);
        try_value(table, 0, 1);
        const haft_handle freed = new_object(table), live = new_object(table);
        assert_ok(haft_object_free(table, freed));
        for (uint32_t small = 0; small < scaled(4096); small++) {
            try_value(table, small, live);
            try_value(table, ~small, live);
        }
        for (int bit = 0; bit < 32; bit++) {
            try_value(table, live ^ 1U << bit, live);
            try_value(table, freed ^ 1U << bit, live);
        }
        try_value(table, ~live, live);
        try_value(table, ~freed, live);
        for (size_t i = 0; i < scaled(50000); i++)
            try_value(table, (haft_handle)draw(&seed, UINT64_C(1) << 32), live);
        assert_ok(haft_object_free(table, live));
        assert_number(table_stats(table).live, 0);
    }
}

Test(handle, is_found_from_the_start_of_a_live_object_and_from_no_other_pointer)
{
    static char builtin[2][56], direct[2][56];
    haft_table *const other = new_table(.kind = 1);
    haft_table *const table = new_table(.kind = 1, .builtin_objects = builtin, .builtin_count = 2,
                                        .direct_objects = direct, .direct_count = 2);
    assert_number(haft_object_handle(table, builtin[1]), HAFT_BUILTIN_HANDLE(1, 1));
    assert_number(haft_object_handle(table, direct[0]), HAFT_HANDLE_NULL);
    const size_t count = scaled(60000);
    haft_handle *const handles = new_objects(table, count), foreign = new_object(other);
    char *object = NULL;
    for (size_t i = 0; i < count; i++) {
        object = haft_object_get(table, handles[i]);
        assert_number(haft_object_handle(table, object), handles[i]);
        assert_number(haft_object_handle(table, object + 1 + i % 55), HAFT_HANDLE_NULL);
        assert_ok(haft_object_free(table, handles[i]));
        assert_number(haft_object_handle(table, object), HAFT_HANDLE_NULL);
    }
    const void *const strays[] = {NULL,
                                  builtin[0] + 8,
                                  (void *)UINTPTR_MAX,
                                  (void *)64,
                                  handles,
                                  table,
                                  haft_object_get(other, foreign)};
    for (size_t i = 0; i < HAFT_COUNT_OF(strays); i++)
        assert_number(haft_object_handle(table, strays[i]), HAFT_HANDLE_NULL);
    for (uintptr_t past = 0; past < 1 << 27; past += 65536 + 32)
        assert_number(haft_object_handle(table, (void *)((uintptr_t)object + past)), 0);
    assert_ok(haft_table_destroy(table));
    assert_number(haft_object_handle(table, object), HAFT_HANDLE_NULL);
    assert_number(haft_object_handle(table, builtin[0]), HAFT_HANDLE_NULL);
    cr_assert_null(haft_object_get(table, HAFT_BUILTIN_HANDLE(1, 0)));
    assert_number(haft_object_handle(NULL, object), HAFT_HANDLE_NULL);
    assert_ok(haft_object_free(other, foreign));
    free(handles);
}

Test(handle, of_one_table_does_not_resolve_in_another_of_its_kind)
{
    haft_table *tables[8];
    haft_handle handles[8];
    for (int i = 0; i < 8; i++)
        handles[i] = new_object(tables[i] = new_table(.kind = 3));
    for (int i = 0; i < 64; i++)
        assert_number(haft_object_get(tables[i / 8], handles[i % 8]) != NULL, i / 8 == i % 8);
    for (int i = 0; i < 8; i++) {
        assert_ok(haft_object_free(tables[i], handles[i]));
        assert_ok(haft_table_destroy(tables[i]));
        haft_table *const again = new_table(.kind = 3);
        const haft_handle fresh = new_object(again);
        cr_assert_null(haft_object_get(again, handles[i]));
        assert_ok(haft_object_free(again, fresh));
    }
}

Test(handle, of_a_builtin_object_always_resolves_and_never_leaks)
{
    static char builtin[3][56];
    assert_ok(haft_init());
    set_option("HAFT_FAIL_ON_LEAK", "1");
    haft_table *const table =
        new_table(.kind = 1, .counted = true, .builtin_objects = builtin, .builtin_count = 3);
    assert_number(HAFT_BUILTIN_HANDLE(1, 0), 0x44000000); /* MPICH's MPI_COMM_WORLD */
    for (uint32_t i = 0; i < 3; i++)
        cr_assert(haft_object_use(table, HAFT_BUILTIN_HANDLE(1, i)) == builtin[i]);
    assert_status(haft_handle_check(table, HAFT_BUILTIN_HANDLE(1, 3)), HAFT_ERR_NEVER_ISSUED);
    assert_status(haft_handle_check(table, HAFT_BUILTIN_HANDLE(2, 0)), HAFT_ERR_WRONG_KIND);

    assert_ok(haft_object_release(table, HAFT_BUILTIN_HANDLE(1, 0)));
    assert_ok(haft_object_retain(table, HAFT_BUILTIN_HANDLE(1, 1)));
    assert_ok(haft_object_retain(table, HAFT_BUILTIN_HANDLE(1, 1)));
    assert_number(haft_object_retains(table, HAFT_BUILTIN_HANDLE(1, 1)), 0);
    assert_ok(haft_finalize());
}

Test(handle, direct_objects_come_first_and_again_only_when_the_table_is_full)
{
    static char direct[4][56];
    mute_findings();
    haft_table *const table =
        new_table(.kind = 2, .max_objects = 10, .direct_objects = direct, .direct_count = 4);
    haft_handle handle;
    for (uint32_t i = 0; i < 4; i++) {
        cr_assert(haft_object_alloc(table, &handle) == direct[i]);
        assert_number(handle, 0x88000000 + i);
        assert_ok(haft_object_free(table, handle));
        assert_status(haft_object_free(table, handle), HAFT_ERR_FREED);
    }
    assert_status(haft_handle_check(table, 0x88000004), HAFT_ERR_NEVER_ISSUED);
    haft_handle *const handles = new_objects(table, 10);
    for (int i = 0; i < 10; i++)
        assert_number(haft_handle_storage(handles[i]),
                      i < 6 ? HAFT_STORAGE_INDIRECT : HAFT_STORAGE_DIRECT);
    assert_refused(haft_object_alloc(table, &handle), ENOSPC);
    free_objects(table, handles, 10);

    haft_table *const only_direct =
        new_table(.max_objects = 4, .direct_objects = direct, .direct_count = 4);
    for (int round = 0; round < 2; round++) {
        haft_handle *const all = new_objects(only_direct, 4);
        assert_refused(haft_object_alloc(only_direct, &handle), ENOSPC);
        free_objects(only_direct, all, 4);
    }
}

Test(handle, leaves_the_callers_bits_clear)
{
    haft_table *const table = new_table(.caller_bits = 6, .max_objects = 1 << 16);
    for (size_t i = 0; i < scaled(100000); i++) {
        const haft_handle handle = new_object(table);
        assert_number(handle >> 20 & 63, 0);
        assert_status(haft_handle_check(table, handle | 1 << 20), HAFT_ERR_NEVER_ISSUED);
        assert_ok(haft_object_free(table, handle));
    }
    assert_number(table_stats(new_table(.caller_bits = 20)).max_objects, 64);
}

Test(handle, kept_bytes_may_be_used_after_the_free)
{
    haft_table *const table = new_table(.kept_bytes = 8, .max_objects = 1);
    for (int i = 0; i < 3; i++) {
        haft_handle handle;
        char *const object = memset(haft_object_alloc(table, &handle), 7, 56);
        assert_ok(haft_object_free(table, handle));
        cr_assert(is_filled(object, 8, 7));
        memset(object, 9, 8);
        cr_assert_null(haft_object_get(table, handle));
    }
    assert_ok(haft_table_destroy(table));
}
