/* What a runtime registers, and what a tool then finds. */
#include "tests/mpit/support.h"

#include <string.h>

TestSuite(registry, .init = open_interface, .fini = close_interface);

#define MANY 1000

static haft_status many_twice(haft_mpit_registry *registry, void *values)
{
    for (int i = 0; i < 2 * MANY; i++) {
        char name[32];
        snprintf(name, sizeof name, "setting_%d", i % MANY);
        OK(haft_mpit_add_cvar(registry,
                              &(haft_mpit_variable){.name = name,
                                                    .description = name,
                                                    .category = "many",
                                                    .address = (int *)values + i % MANY}));
    }
    return HAFT_OK;
}

Test(registry, a_name_added_twice_is_there_once_and_maps_back_to_its_index)
{
    static int values[MANY];
    const int before = count_of(HAFT_MPIT_CVAR);
    const int trace_index = index_of(HAFT_MPIT_CVAR, "HAFT_TRACE", 0);
    OK(haft_mpit_provide(many_twice, values, 0));
    OK(haft_mpit_provide(many_twice, values, 0));
    cr_assert_eq(count_of(HAFT_MPIT_CVAR), before + MANY);
    cr_assert_eq(index_of(HAFT_MPIT_CVAR, "HAFT_TRACE", 0), trace_index);
    cr_assert_str_eq(info_of(HAFT_MPIT_CVAR, before + 7).description, "setting_7");
    cr_assert_eq(info_of(HAFT_MPIT_CATEGORY, index_of(HAFT_MPIT_CATEGORY, "many", 0)).cvar_count,
                 MANY);
    assert_names_map_back();
}

Test(registry, another_variable_may_share_a_name_only_in_another_class)
{
    static unsigned first, second;
    static haft_mpit_variable level = {.name = "queue",
                                       .type = HAFT_MPIT_UNSIGNED,
                                       .pvar_class = HAFT_MPIT_LEVEL,
                                       .address = &first};
    static haft_mpit_variable other;
    OK(haft_mpit_provide(one_pvar, &level, 0));
    other = level;
    other.address = &second;
    GIVES(haft_mpit_provide(one_pvar, &other, 0), HAFT_ERR_EXISTS);
    other = level;
    other.continuous = true;
    GIVES(haft_mpit_provide(one_pvar, &other, 0), HAFT_ERR_EXISTS);
    other.pvar_class = HAFT_MPIT_SIZE;
    OK(haft_mpit_provide(one_pvar, &other, 0));
    cr_assert_eq(index_of(HAFT_MPIT_PVAR, "queue", HAFT_MPIT_SIZE),
                 index_of(HAFT_MPIT_PVAR, "queue", HAFT_MPIT_LEVEL) + 1);
    int index;
    GIVES(haft_mpit_find(HAFT_MPIT_PVAR, "queue", HAFT_MPIT_TIMER, &index), HAFT_ERR_NOT_FOUND);
    GIVES(haft_mpit_find(HAFT_MPIT_PVAR, "queue", (haft_mpit_class)99, &index), HAFT_ERR_NOT_FOUND);
}

Test(registry, refuses_a_variable_that_breaks_a_rule)
{
    static double storage[2];
    static haft_mpit_gauge gauge;
    static char long_name[HAFT_MPIT_NAME_LIMIT + 2];
    memset(long_name, 'n', sizeof long_name - 1);
    struct {
        haft_mpit_variable variable;
        haft_status status;
    } cases[] = {
        {{.address = storage}, HAFT_ERR_ARGUMENT},
        {{.name = "", .address = storage}, HAFT_ERR_ARGUMENT},
        {{.name = long_name, .address = storage}, HAFT_ERR_LIMIT},
        {{.name = "v", .address = storage, .category = ""}, HAFT_ERR_ARGUMENT},
        {{.name = "v"}, HAFT_ERR_ARGUMENT},
        {{.name = "v", .address = storage, .gauge = &gauge}, HAFT_ERR_ARGUMENT},
        {{.name = "v", .gauge = &gauge, .read_only = true}, HAFT_ERR_ARGUMENT},
        {{.name = "v", .gauge = &gauge, .type = HAFT_MPIT_DOUBLE}, HAFT_ERR_ARGUMENT},
        {{.name = "v", .address = (char *)storage + 1}, HAFT_ERR_ARGUMENT},
        {{.name = "v", .address = storage, .type = (haft_mpit_type)40}, HAFT_ERR_ARGUMENT},
        {{.name = "v", .address = storage, .type = HAFT_MPIT_TEXT}, HAFT_ERR_ARGUMENT},
        {{.name = "v", .address = storage, .count = -1}, HAFT_ERR_ARGUMENT},
        {{.name = "v", .address = storage, .count = HAFT_MPIT_COUNT_LIMIT + 1}, HAFT_ERR_LIMIT},
        {{.name = "v", .address = storage, .pvar_class = HAFT_MPIT_LEVEL}, HAFT_ERR_ARGUMENT},
        {{.name = "v", .address = storage, .pvar_class = (haft_mpit_class)10}, HAFT_ERR_ARGUMENT},
        {{.name = "v",
          .address = storage,
          .type = HAFT_MPIT_DOUBLE,
          .pvar_class = HAFT_MPIT_COUNTER},
         HAFT_ERR_ARGUMENT},
        {{.name = "v", .address = storage, .binding = HAFT_MPIT_BIND_COMM}, HAFT_ERR_ARGUMENT},
        {{.name = "v", .address = storage, .enumeration = "unknown"}, HAFT_ERR_NOT_FOUND},
    };
    const int before = count_of(HAFT_MPIT_PVAR);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        cr_assert_eq(haft_mpit_provide(one_pvar, &cases[i].variable, 0), cases[i].status, "%zu", i);
    cr_assert_eq(count_of(HAFT_MPIT_PVAR), before);
}

static haft_status protocol(haft_mpit_registry *registry, void *value)
{
    char scratch[] = "eager";
    haft_mpit_item items[] = {{scratch, 3}, {"rendezvous", -1}};
    OK(haft_mpit_add_enum(registry, "protocols", items, 2));
    OK(haft_mpit_add_enum(registry, "protocols", items, 2));
    GIVES(haft_mpit_add_enum(registry, "protocols", items, 1), HAFT_ERR_EXISTS);
    GIVES(haft_mpit_add_enum(registry, "empty", items, 0), HAFT_ERR_ARGUMENT);
    scratch[0] = 'X';
    GIVES(haft_mpit_add_enum(registry, "protocols", items, 2), HAFT_ERR_EXISTS);
    return haft_mpit_add_cvar(
        registry,
        &(haft_mpit_variable){.name = "protocol", .enumeration = "protocols", .address = value});
}

Test(registry, an_enum_keeps_copies_of_its_items)
{
    static int value;
    OK(haft_mpit_provide(protocol, &value, 0));
    const haft_mpit_info variable =
        info_of(HAFT_MPIT_CVAR, index_of(HAFT_MPIT_CVAR, "protocol", 0));
    cr_assert_str_eq(variable.description, "");
    const haft_mpit_info info = info_of(HAFT_MPIT_ENUM, variable.enumeration);
    cr_assert_str_eq(info.name, "protocols");
    cr_assert_eq(info.item_count, 2);
    cr_assert_str_eq(info.items[0].name, "eager");
    cr_assert_eq(info.items[1].value, -1);
}

static haft_status diamond(haft_mpit_registry *registry, void *unused)
{
    (void)unused;
    OK(haft_mpit_add_category(registry, "left", NULL, "top"));
    OK(haft_mpit_add_category(registry, "right", NULL, "top"));
    OK(haft_mpit_add_category(registry, "right", NULL, "top"));
    OK(haft_mpit_add_category(registry, "bottom", NULL, "left"));
    OK(haft_mpit_add_category(registry, "bottom", NULL, "right"));
    OK(haft_mpit_add_category(registry, "top", "Described late.", NULL));
    GIVES(haft_mpit_add_category(registry, "top", NULL, "bottom"), HAFT_ERR_ARGUMENT);
    GIVES(haft_mpit_add_category(registry, "self", NULL, "self"), HAFT_ERR_ARGUMENT);
    return HAFT_OK;
}

Test(registry, categories_nest_with_several_parents_but_no_cycle)
{
    int before, unchanged, after;
    OK(haft_mpit_changes(&before));
    OK(haft_mpit_changes(&unchanged));
    OK(haft_mpit_provide(diamond, NULL, 0));
    OK(haft_mpit_changes(&after));
    cr_assert(before == unchanged && after > before);

    const int top = index_of(HAFT_MPIT_CATEGORY, "top", 0);
    cr_assert_str_eq(info_of(HAFT_MPIT_CATEGORY, top).description, "Described late.");
    int members[3] = {-1, -1, -1};
    OK(haft_mpit_members(top, HAFT_MPIT_CATEGORY, 1, members));
    cr_assert(members[0] == index_of(HAFT_MPIT_CATEGORY, "left", 0) && members[1] == -1);
    OK(haft_mpit_members(top, HAFT_MPIT_CATEGORY, 3, members));
    cr_assert(members[1] == index_of(HAFT_MPIT_CATEGORY, "right", 0) && members[2] == -1);
    OK(haft_mpit_members(members[1], HAFT_MPIT_CATEGORY, 3, members));
    cr_assert_eq(members[0], index_of(HAFT_MPIT_CATEGORY, "bottom", 0));
    cr_assert_eq(info_of(HAFT_MPIT_CATEGORY, members[0]).category_count, 0);
    GIVES(haft_mpit_members(-1, HAFT_MPIT_CVAR, 3, members), HAFT_ERR_NOT_FOUND);
    GIVES(haft_mpit_members(top, HAFT_MPIT_ENUM, 3, members), HAFT_ERR_ARGUMENT);
}

static haft_status nothing(haft_mpit_registry *registry, void *unused)
{
    (void)registry, (void)unused;
    return HAFT_OK;
}

Test(registry, takes_providers_up_to_its_limit_and_again_after_a_withdrawal)
{
    static char keys[HAFT_MPIT_PROVIDER_LIMIT];
    for (int i = 0; i < HAFT_MPIT_PROVIDER_LIMIT; i++)
        OK(haft_mpit_provide(nothing, &keys[i], 0));
    GIVES(haft_mpit_provide(nothing, NULL, 0), HAFT_ERR_LIMIT);
    OK(haft_mpit_withdraw(nothing, &keys[5]));
    GIVES(haft_mpit_withdraw(nothing, &keys[5]), HAFT_ERR_NOT_FOUND);
    OK(haft_mpit_provide(nothing, NULL, 0));
}
