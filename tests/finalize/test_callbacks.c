/* The order of finalize callbacks, and what they may do. */
#include "tests/support/support.h"

SUITE(callbacks);

static char order[64];

/* The argument is the letter to note; a '!' fails. */
static int note(void *letter)
{
    order[strlen(order)] = *(char *)letter;
    return *(char *)letter == '!';
}

static char *letter(char wanted)
{
    static char letters[128];
    letters[(size_t)wanted] = wanted;
    return &letters[(size_t)wanted];
}

static void add(char name, int priority)
{
    assert_ok(haft_at_finalize(note, letter(name), priority));
}

Test(callbacks, run_once_by_priority_and_newest_first_in_two_phases)
{
    assert_ok(haft_init());
    for (int priority = 0; priority <= 10; priority++)
        add((char)('a' + priority), priority);
    for (int priority = 10; priority >= 0; priority--)
        add((char)('A' + priority), priority);
    assert_status(haft_at_finalize(note, letter('x'), -1), HAFT_ERR_ARGUMENT);
    assert_status(haft_at_finalize(note, letter('x'), 11), HAFT_ERR_ARGUMENT);
    assert_status(haft_at_finalize(NULL, NULL, 5), HAFT_ERR_ARGUMENT);
    assert_status(haft_run_finalize_callbacks(-1, 10), HAFT_ERR_ARGUMENT);
    assert_status(haft_run_finalize_callbacks(0, 11), HAFT_ERR_ARGUMENT);
    assert_status(haft_run_finalize_callbacks(6, 5), HAFT_ERR_ARGUMENT);

    assert_ok(haft_run_finalize_callbacks(5, 10));
    cr_assert_str_eq(order, "KkJjIiHhGgFf");
    assert_ok(haft_run_finalize_callbacks(5, 10));
    assert_ok(haft_run_finalize_callbacks(2, 2));
    assert_ok(haft_finalize());
    cr_assert_str_eq(order, "KkJjIiHhGgFfCcEeDdBbAa");
}

Test(callbacks, one_that_fails_stops_neither_the_rest_nor_the_teardown)
{
    assert_ok(haft_init());
    new_table(.kind = 1);
    add('a', 9), add('!', 9), add('!', 5), add('b', 0);
    assert_status(haft_run_finalize_callbacks(9, 9), HAFT_ERR_CALLBACK);
    assert_status(haft_finalize(), HAFT_ERR_CALLBACK);
    cr_assert_str_eq(order, "!a!b");
    cr_assert_null(haft_table_next(NULL));
    assert_status(haft_finalize(), HAFT_ERR_NOT_INITIALIZED);
}

Test(callbacks, cancel_removes_every_registration_of_its_pair_only)
{
    add('a', 1), add('b', 1), add('a', 1), add('a', 10), add('a', 0), add('c', 7);
    assert_status(haft_cancel_finalize(NULL, letter('a')), HAFT_ERR_NOT_FOUND);
    assert_ok(haft_cancel_finalize(note, letter('a')));
    assert_status(haft_cancel_finalize(note, letter('a')), HAFT_ERR_NOT_FOUND);
    assert_ok(haft_run_finalize_callbacks(0, 10));
    cr_assert_str_eq(order, "cb");
    assert_status(haft_cancel_finalize(note, letter('b')), HAFT_ERR_NOT_FOUND);
}

static int rearrange(void *argument)
{
    (void)argument;
    add('h', 8), add('s', 5), add('l', 1), add('o', 10);
    return haft_cancel_finalize(note, letter('x'));
}

Test(callbacks, may_register_and_cancel_others)
{
    add('a', 5), add('x', 5);
    assert_ok(haft_at_finalize(rearrange, NULL, 5));
    assert_ok(haft_run_finalize_callbacks(3, 9));
    cr_assert_str_eq(order, "hsa");
    assert_ok(haft_run_finalize_callbacks(0, 10));
    cr_assert_str_eq(order, "hsaol");
}

static haft_table *table;

static int use_everything(void *handle)
{
    assert_ok(haft_init()); /* as a library that the callback calls would */
    assert_still_usable();
    assert_ok(haft_finalize());
    assert_status(haft_finalize(), HAFT_ERR_NOT_INITIALIZED);
    note(letter('u'));
    return haft_object_free(table, *(haft_handle *)handle);
}

Test(callbacks, may_use_all_of_the_library_even_at_the_lowest_priority)
{
    set_option("HAFT_TRACE", "1");
    assert_ok(haft_init());
    table = new_table(.kind = 1);
    haft_handle handle = new_object(table);
    add('z', 0);
    assert_ok(haft_at_finalize(use_everything, &handle, 0));
    assert_ok(haft_finalize());
    cr_assert_str_eq(order, "uz");
    cr_assert_null(haft_table_next(NULL));
}

static int stay(void *argument)
{
    (void)argument;
    return haft_init();
}

Test(callbacks, one_that_becomes_a_user_puts_the_teardown_off)
{
    assert_ok(haft_init());
    table = new_table(.kind = 1);
    assert_ok(haft_at_finalize(stay, NULL, 5));
    assert_ok(haft_finalize());
    cr_assert(haft_table_next(NULL) == table);
    assert_ok(haft_finalize());
    cr_assert_null(haft_table_next(NULL));
}

static size_t waiting;

static int count_down(void *number)
{
    return (size_t)number != --waiting;
}

Test(callbacks, have_no_limit_on_their_number)
{
    assert_ok(haft_init());
    for (; waiting < scaled(500000); waiting++)
        assert_ok(haft_at_finalize(count_down, (void *)waiting, 3));
    assert_ok(haft_finalize());
    assert_number(waiting, 0);
}

/* A search of all that wait would take minutes. */
Test(callbacks, are_cancelled_without_a_search, .timeout = 60)
{
    const size_t count = scaled(300000);
    assert_ok(haft_init());
    for (size_t i = 0; i < count; i++) {
        assert_ok(haft_at_finalize(count_down, (void *)(i + 1), (int)(i % 11)));
        assert_ok(haft_at_finalize(stay, NULL, (int)(i % 11)));
    }
    assert_ok(haft_at_finalize(count_down, (void *)0, 3));
    for (size_t i = 0; i < count; i++)
        assert_ok(haft_cancel_finalize(count_down, (void *)(i + 1)));
    assert_ok(haft_cancel_finalize(stay, NULL));
    assert_status(haft_cancel_finalize(stay, NULL), HAFT_ERR_NOT_FOUND);
    waiting = 1;
    assert_ok(haft_finalize());
    assert_number(waiting, 0);
}
