/* A reference names one object for good, even where its handle comes again. */
#include "tests/support/support.h"

SUITE(reference);

static haft_reference reference_to(haft_table *table, haft_handle handle)
{
    haft_reference reference;
    assert_ok(haft_reference_take(table, handle, &reference));
    cr_assert(reference != 0);
    return reference;
}

Test(reference, names_its_object_table_and_handle_until_the_free)
{
    static char builtin[56], direct[56];
    haft_table *const other = new_table(.kind = 4);
    haft_table *const table = new_table(.kind = 4, .builtin_objects = builtin, .builtin_count = 1,
                                        .direct_objects = direct, .direct_count = 1);
    const haft_handle first = new_object(table);
    const haft_handle handles[] = {HAFT_BUILTIN_HANDLE(4, 0), first, new_object(table)};
    for (int i = 0; i < 3; i++) {
        haft_reference reference = reference_to(table, handles[i]);
        assert_number(reference_to(table, handles[i]), reference);
        haft_table *named = other;
        haft_handle handle;
        cr_assert(haft_reference_get(reference, &named, &handle) ==
                  haft_object_get(table, handles[i]));
        cr_assert(named == table && handle == handles[i]);
        if (i == 0)
            continue;
        assert_ok(haft_object_free(table, handle));
        cr_assert(!haft_reference_get(reference, &named, &handle) && !named && !handle);
        assert_status(haft_reference_take(table, handles[i], &reference), HAFT_ERR_FREED);
        assert_number(reference, 0);
    }
    assert_status(haft_reference_take(table, handles[0], NULL), HAFT_ERR_ARGUMENT);
}

static void check_no_repeat(haft_table *table, size_t rounds)
{
    static haft_reference earlier[2000];
    static size_t count;
    for (size_t round = 0; round < rounds; round++) {
        const haft_handle handle = new_object(table);
        /* An object may also come and go with no reference taken. */
        const haft_reference reference = round % 3 != 2 ? reference_to(table, handle) : 0;
        for (size_t i = 0; i < count; i++)
            if (earlier[i] == reference || haft_reference_get(earlier[i], NULL, NULL))
                cr_assert_fail("reference %zu came back in round %zu", i, round);
        if (reference)
            earlier[count++] = reference;
        assert_ok(haft_object_free(table, handle));
        if (round % 7 == 0)
            haft_table_trim(table);
    }
    assert_ok(haft_table_destroy(table));
}

Test(reference, never_repeats_even_where_the_handle_does)
{
    static char direct[56];
    for (int again = 0; again < 3; again++) { /* these take each other's place */
        check_no_repeat(new_table(.max_objects = 2, .caller_bits = 20), 100);
        check_no_repeat(new_table(.max_objects = 1, .caller_bits = 18), 100);
        check_no_repeat(new_table(.max_objects = 1, .direct_objects = direct, .direct_count = 1),
                        20);
    }
}

Test(reference, of_any_other_value_does_not_resolve)
{
    haft_table *const table = new_table(.kind = 1);
    const haft_handle handle = new_object(table);
    const haft_reference reference = reference_to(table, handle);
    uint64_t seed = 2;
    cr_assert_null(haft_reference_get(0, NULL, NULL));
    for (int bit = 0; bit < 64; bit++)
        cr_assert_null(haft_reference_get(reference ^ UINT64_C(1) << bit, NULL, NULL));
    for (size_t i = 0; i < scaled(100000); i++)
        cr_assert_null(haft_reference_get(draw(&seed, UINT64_MAX) >> i % 24, NULL, NULL));
    assert_ok(haft_object_free(table, handle));
}
