/* Calls that a tool or a runtime gets wrong are refused, and change nothing. */
#include "tests/mpit/support.h"

TestSuite(arguments, .init = open_interface, .fini = close_interface);

#define REFUSED(call) GIVES(call, HAFT_ERR_ARGUMENT)

static int number;
static haft_mpit_gauge gauge;

Test(arguments, queries_need_a_kind_and_a_place_for_the_answer)
{
    const haft_mpit_kind no_kind = (haft_mpit_kind)99;
    haft_mpit_info info;
    number = -7;
    REFUSED(haft_mpit_count(no_kind, &number));
    REFUSED(haft_mpit_count(HAFT_MPIT_CVAR, NULL));
    REFUSED(haft_mpit_find(no_kind, "HAFT_TRACE", 0, &number));
    REFUSED(haft_mpit_find(HAFT_MPIT_CVAR, NULL, 0, &number));
    REFUSED(haft_mpit_find(HAFT_MPIT_CVAR, "HAFT_TRACE", 0, NULL));
    REFUSED(haft_mpit_changes(NULL));
    REFUSED(haft_mpit_describe(no_kind, 0, &info));
    REFUSED(haft_mpit_describe(HAFT_MPIT_CVAR, 0, NULL));
    REFUSED(haft_mpit_members(0, no_kind, 1, &number));
    REFUSED(haft_mpit_members(0, HAFT_MPIT_CVAR, -1, &number));
    REFUSED(haft_mpit_members(0, HAFT_MPIT_CVAR, 1, NULL));
    OK(haft_mpit_members(0, HAFT_MPIT_CVAR, 0, NULL));
    cr_assert_eq(number, -7);
}

Test(arguments, handles_need_a_place_too)
{
    haft_handle session, handle;
    REFUSED(haft_mpit_cvar_alloc(0, NULL, NULL, &number));
    REFUSED(haft_mpit_cvar_alloc(0, NULL, &handle, NULL));
    REFUSED(haft_mpit_cvar_free(NULL));
    REFUSED(haft_mpit_session_create(NULL));
    REFUSED(haft_mpit_session_free(NULL));
    OK(haft_mpit_session_create(&session));
    REFUSED(haft_mpit_pvar_alloc(session, 0, NULL, NULL, &number));
    REFUSED(haft_mpit_pvar_alloc(session, 0, NULL, &handle, NULL));
    REFUSED(haft_mpit_pvar_free(session, NULL));
    OK(haft_mpit_pvar_alloc(session, 0, NULL, &handle, &number));
    REFUSED(haft_mpit_pvar_read(session, handle, NULL));
    OK(haft_mpit_session_free(&session));
}

static haft_status bad_entries(haft_mpit_registry *registry, void *unused)
{
    (void)unused;
    static char essay[HAFT_MPIT_DESCRIPTION_LIMIT + 2];
    for (size_t i = 0; i < sizeof essay - 1; i++)
        essay[i] = 'd';
    const haft_mpit_item item = {"eager", 1}, other_value = {"eager", 2}, nameless = {"", 1};
    const haft_mpit_variable variable = {.name = "v", .address = &number};

    REFUSED(haft_mpit_add_enum(NULL, "e", &item, 1));
    REFUSED(haft_mpit_add_enum(registry, "e", NULL, 1));
    REFUSED(haft_mpit_add_enum(registry, "", &item, 1));
    REFUSED(haft_mpit_add_enum(registry, "e", &nameless, 1));
    GIVES(haft_mpit_add_enum(registry, "e", &item, HAFT_MPIT_COUNT_LIMIT + 1), HAFT_ERR_LIMIT);
    OK(haft_mpit_add_enum(registry, "e", &item, 1));
    GIVES(haft_mpit_add_enum(registry, "e", &other_value, 1), HAFT_ERR_EXISTS);

    REFUSED(haft_mpit_add_category(NULL, "c", NULL, NULL));
    REFUSED(haft_mpit_add_category(registry, NULL, NULL, "parent"));
    REFUSED(haft_mpit_add_category(registry, "c", NULL, ""));
    GIVES(haft_mpit_add_category(registry, "c", essay, NULL), HAFT_ERR_LIMIT);

    REFUSED(haft_mpit_add_cvar(NULL, &variable));
    REFUSED(haft_mpit_add_cvar(registry, NULL));
    return HAFT_OK;
}

Test(arguments, a_bad_entry_is_not_registered)
{
    const int enums = count_of(HAFT_MPIT_ENUM), categories = count_of(HAFT_MPIT_CATEGORY),
              cvars = count_of(HAFT_MPIT_CVAR);
    OK(haft_mpit_provide(bad_entries, NULL, 0));
    cr_assert_eq(count_of(HAFT_MPIT_ENUM), enums + 1);
    cr_assert_eq(count_of(HAFT_MPIT_CATEGORY), categories);
    cr_assert_eq(count_of(HAFT_MPIT_CVAR), cvars);
}

static void read_nothing(void *argument, void *object, void *value)
{
    (void)argument, (void)object, (void)value;
}

static haft_status write_nothing(void *argument, void *object, const void *value)
{
    (void)argument, (void)object, (void)value;
    return HAFT_OK;
}

Test(arguments, a_control_variable_needs_known_values_and_a_way_to_be_written)
{
    static haft_mpit_variable cases[] = {
        {.name = "v", .address = &number, .verbosity = (haft_mpit_verbosity)99},
        {.name = "v", .address = &number, .binding = (haft_mpit_binding)99},
        {.name = "v", .address = &number, .scope = (haft_mpit_scope)99},
        {.name = "v", .address = &number, .type = HAFT_MPIT_UNSIGNED, .enumeration = "e"},
        {.name = "v", .gauge = &gauge, .type = HAFT_MPIT_UNSIGNED, .count = 2},
        {.name = "v", .read = read_nothing},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        cr_assert_eq(haft_mpit_provide(one_cvar, &cases[i], 0), HAFT_ERR_ARGUMENT, "%zu", i);
}

Test(arguments, a_name_keeps_the_shape_and_source_that_it_first_had)
{
    static int pair[2];
    static haft_mpit_variable first = {.name = "v", .address = pair};
    static haft_mpit_variable others[] = {
        {.name = "v", .address = pair, .type = HAFT_MPIT_UNSIGNED},
        {.name = "v", .address = pair, .count = 2},
        {.name = "v", .address = pair, .verbosity = HAFT_MPIT_MPIDEV_ALL},
        {.name = "v", .address = pair, .scope = HAFT_MPIT_SCOPE_ALL_EQ},
        {.name = "v", .address = pair, .write = write_nothing},
        {.name = "v", .address = pair, .argument = pair},
    };
    OK(haft_mpit_provide(one_cvar, &first, 0));
    for (size_t i = 0; i < sizeof others / sizeof others[0]; i++)
        cr_assert_eq(haft_mpit_provide(one_cvar, &others[i], 0), HAFT_ERR_EXISTS, "%zu", i);
}
