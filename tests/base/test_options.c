/* Options, as people type them, through the programming interface and the environment. */
#include "tests/support/support.h"

#include <stdlib.h>

SUITE(options);

static const char *value_of(const char *name)
{
    static char value[HAFT_OPTION_MAX];
    assert_ok(haft_option_get(name, value, sizeof value));
    return value;
}

static void allocate_something(void)
{
    haft_free(haft_malloc(1, HAFT_MEM_OTHER));
}

Test(options, are_taken_as_people_type_them)
{
    static const char *const rows[][3] = {
        {"HAFT_TRACE", "1", "1"},
        {"HAFT_TRACE", "No", "0"},
        {"HAFT_TRACE", "yes", "1"},
        {"HAFT_TRACE", "OFF", "0"},
        {"HAFT_TRACE", "ON", "1"},
        {"HAFT_TRACE", "", "0"},
        {" haft_trace ", " True\r\n", "1"},
        {"HAFT_LOG_LIMIT", "500", "500"},
        {"HAFT_LOG_LIMIT", "010", "10"},
        {"HAFT_LOG_LIMIT", "64M", "67108864"},
        {"HAFT_LOG_LIMIT", "2k", "2048"},
        {"HAFT_LOG_LIMIT", "\t3 GiB ", "3221225472"},
        {"HAFT_LOG_LIMIT", "1tb", "1099511627776"},
        {"HAFT_LOG_LIMIT", "18446744073709551615", "18446744073709551615"},
        {"HAFT_LOG_LIMIT", "  ", "1073741824"},
        {"HAFT_STACK_DEPTH", "64", "64"},
        {"HAFT_FILL", " Pattern\r", "Pattern"},
        {"HAFT_FAIL_RATE", "2.5 %", "2.5 %"},
        {"HAFT_FAIL_RATE", "1e-3", "1e-3"},
        {"HAFT_FAIL_RATE", "0", "0"},
        {"HAFT_CLASS_LIMITS", "a = 1M, b=2,", "a = 1M, b=2,"},
        {"HAFT_RUN_ID", "any text", "any text"},
        {"HAFT_RUN_ID", "", ""},
    };
    for (size_t i = 0; i < HAFT_COUNT_OF(rows); i++) {
        set_option(rows[i][0], rows[i][1]);
        cr_assert_str_eq(value_of(rows[i][0]), rows[i][2], "row %zu", i);
    }
}

Test(options, refuse_bad_values_and_keep_the_old)
{
    static const char *const rows[][2] = {
        {"HAFT_TRACE", "2"},
        {"HAFT_TRACE", "yes please"},
        {"HAFT_STACK_DEPTH", "65"},
        {"HAFT_STACK_DEPTH", "-1"},
        {"HAFT_STACK_DEPTH", "1K"},
        {"HAFT_LOG_LIMIT", "M"},
        {"HAFT_LOG_LIMIT", "1.5G"},
        {"HAFT_LOG_LIMIT", "1 2"},
        {"HAFT_LOG_LIMIT", "0x10"},
        {"HAFT_LOG_LIMIT", "18446744073709551616"},
        {"HAFT_LOG_LIMIT", "99999999999999999999"},
        {"HAFT_LOG_LIMIT", "16777216T"},
        {"HAFT_LOG_LIMIT", "1 Gigs"},
        {"HAFT_ON_ERROR", "or"},
        {"HAFT_ON_ERROR", "abor"},
        {"HAFT_FAIL_RATE", "1.01"},
        {"HAFT_FAIL_RATE", "101%"},
        {"HAFT_FAIL_RATE", "."},
        {"HAFT_FAIL_RATE", "0,5"},
        {"HAFT_FAIL_RATE", "1e-"},
        {"HAFT_FAIL_RATE", "1e-99"},
        {"HAFT_FAIL_RATE", "0.1.2"},
        {"HAFT_FAIL_RATE", "0e+1"},
        {"HAFT_FAIL_RATE", "0.1 each"},
        {"HAFT_FAIL_RATE", "1e-x"},
        {"HAFT_FAIL_RATE", "1e-3%"},
        {"HAFT_MAX_OBJECTS", "1000"},
        {"HAFT_MAX_OBJECTS", "=5"},
        {"HAFT_MAX_OBJECTS", "a=1,b"},
        {"HAFT_MAX_OBJECTS", "a=65M"},
    };
    for (size_t i = 0; i < HAFT_COUNT_OF(rows); i++) {
        char before[HAFT_OPTION_MAX];
        snprintf(before, sizeof before, "%s", value_of(rows[i][0]));
        cr_assert(haft_option_set(rows[i][0], rows[i][1]) == HAFT_ERR_ARGUMENT, "row %zu", i);
        cr_assert_str_eq(value_of(rows[i][0]), before);
    }
    char text[HAFT_OPTION_MAX + 1] = "";
    memset(text, 'x', HAFT_OPTION_MAX);
    assert_status(haft_option_set("HAFT_RUN_ID", text), HAFT_ERR_ARGUMENT);
    set_option("HAFT_RUN_ID", text + 1);
    cr_assert_str_eq(value_of("HAFT_RUN_ID"), text + 1);
    assert_status(haft_option_get("HAFT_RUN_ID", text, HAFT_OPTION_MAX - 1), HAFT_ERR_LIMIT);
    assert_status(haft_option_get("HAFT_TRACE", text, 0), HAFT_ERR_LIMIT);

    assert_status(haft_option_set("HAFT_TRAC", "1"), HAFT_ERR_NOT_FOUND);
    assert_status(haft_option_get("", text, sizeof text), HAFT_ERR_NOT_FOUND);
    assert_status(haft_option_set(NULL, "1"), HAFT_ERR_ARGUMENT);
    assert_status(haft_option_set("HAFT_TRACE", NULL), HAFT_ERR_ARGUMENT);
    assert_status(haft_option_get(NULL, text, sizeof text), HAFT_ERR_ARGUMENT);
    assert_status(haft_option_get("HAFT_TRACE", NULL, 2), HAFT_ERR_ARGUMENT);
}

Test(options, describe_themselves_and_accept_their_own_values)
{
    allocate_something();
    size_t count = 0;
    for (const haft_option_info *info; (info = haft_option_describe(count)); count++) {
        cr_assert(strncmp(info->name, "HAFT_", 5) == 0);
        cr_assert(info->type[0] && info->accepts[0] && info->description[0], "%s", info->name);
        set_option(info->name, value_of(info->name));
        set_option(info->name, info->default_value);
    }
    cr_assert(count >= 20);
}

Test(options, of_haft_run_work_but_are_not_listed)
{
    static const char *const names[] = {"HAFT_RUN_ID", "HAFT_RUN_LIST", "HAFT_MEMCHECK"};
    for (size_t each = 0; each < sizeof names / sizeof *names; each++) {
        set_option(names[each], "text");
        cr_assert_str_eq(value_of(names[each]), "text");
        for (size_t i = 0; haft_option_describe(i); i++)
            cr_assert_str_neq(haft_option_describe(i)->name, names[each]);
    }
}

Test(options, that_are_fixed_can_be_set_until_the_first_allocation)
{
    haft_mem_class mem_class;
    assert_ok(haft_mem_class_register("early", 0, &mem_class));
    assert_ok(haft_init());
    set_option("HAFT_TRACE", "1");
    allocate_something();
    assert_number(heap_stats(HAFT_MEM_OTHER).total_blocks, 1);
    assert_status(haft_option_set("HAFT_TRACE", "0"), HAFT_ERR_TOO_LATE);
    assert_status(haft_option_set("HAFT_CLASS_LIMITS", "early=1"), HAFT_ERR_TOO_LATE);
    set_option("HAFT_TRACE", "yes");
    set_option("HAFT_LEAK_GROUPS", "3");
    assert_ok(haft_finalize());
    assert_status(haft_option_set("HAFT_TRACE", "0"), HAFT_ERR_TOO_LATE);
}

Test(options, come_from_the_environment_unless_the_program_sets_them)
{
    setenv("HAFT_TRACE", " On\r", 1);
    setenv("HAFT_LEAK_GROUPS", "1k", 1);
    setenv("HAFT_STACK_DEPTH", "4", 1);
    setenv("HAFT_PRINT", "", 1);
    set_option("HAFT_STACK_DEPTH", "2");
    allocate_something();
    cr_assert_str_eq(value_of("HAFT_TRACE"), "1");
    cr_assert_str_eq(value_of("HAFT_LEAK_GROUPS"), "1024");
    cr_assert_str_eq(value_of("HAFT_STACK_DEPTH"), "2");
    cr_assert_str_eq(value_of("HAFT_PRINT"), "1");
}

Test(options, mistakes_in_the_environment_get_one_message_each)
{
    char text[HAFT_OPTION_MAX + 1] = "";
    setenv("HAFT_TRCE", "1", 1);
    setenv("haft_trace", "1", 1);
    setenv("HAFT_STACK_DEPTH", "deep\033[2J", 1);
    setenv("HAFT_ON_ERROR", "stop", 1);
    setenv("HAFT_RUN_ID", memset(text, 'x', HAFT_OPTION_MAX), 1);
    setenv("HAFTS", "not haft's", 1);
    for (int cycle = 0; cycle < 2; cycle++) {
        assert_ok(haft_init());
        allocate_something();
        assert_ok(haft_finalize());
    }
    expect_printed("haft: setting: HAFT_TRCE is not a setting of haft\n"
                   "haft: setting: haft_trace is ignored: write it as HAFT_TRACE\n"
                   "haft: setting: HAFT_STACK_DEPTH=deep\\x1b[2J is ignored: it takes 0 to 64\n"
                   "haft: setting: HAFT_ON_ERROR=stop is ignored: it takes continue or abort\n"
                   "haft: setting: HAFT_RUN_ID is ignored: it is longer than 4095 bytes\n");
    cr_assert_str_eq(value_of("HAFT_STACK_DEPTH"), "0");
    cr_assert_not(tracing());
}

Test(options, that_need_tracing_say_so_when_it_is_off)
{
    setenv("HAFT_GUARD_PAGES", "yes", 1);
    setenv("HAFT_CLASS_LIMITS", "other=1M", 1);
    setenv("HAFT_BREAK_AT", "7", 1);
    setenv("HAFT_VALIDATE", "no", 1);
    set_option("HAFT_FILL", "zero"); /* a runtime may prepare for its user's HAFT_TRACE */
    allocate_something();
    expect_printed("haft: setting: HAFT_GUARD_PAGES is ignored: it needs HAFT_TRACE=1\n"
                   "haft: setting: HAFT_CLASS_LIMITS is ignored: it needs HAFT_TRACE=1\n"
                   "haft: setting: HAFT_BREAK_AT is ignored: it needs HAFT_TRACE=1\n");
}

Test(options, every_status_has_a_text_of_its_own)
{
    const char *const unknown = haft_status_text((haft_status)-1);
    for (haft_status a = HAFT_OK; a <= HAFT_ERR_NOT_ATOMIC; a++) {
        cr_assert_str_neq(haft_status_text(a), unknown);
        for (haft_status b = HAFT_OK; b < a; b++)
            cr_assert_str_neq(haft_status_text(a), haft_status_text(b));
    }
    cr_assert_str_eq(haft_status_text((haft_status)1000), unknown);
    cr_assert(strspn(haft_version(), "0123456789.") >= strlen("0.1.0"));
}
