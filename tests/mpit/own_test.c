/* haft's own options, tables and memory classes, as a tool sees them. */
#include "tests/mpit/support.h"

#include <string.h>

TestSuite(own, .init = open_interface, .fini = close_interface);

static const char *option(const char *name)
{
    static char text[HAFT_OPTION_MAX];
    OK(haft_option_get(name, text, sizeof text));
    return text;
}

Test(own, each_option_reads_as_haft_option_get_does)
{
    const haft_option_info *described;
    size_t count = 0;
    for (; (described = haft_option_describe(count)) != NULL; count++) {
        const haft_mpit_info info =
            info_of(HAFT_MPIT_CVAR, index_of(HAFT_MPIT_CVAR, described->name, 0));
        union {
            int on;
            whole number;
            char text[HAFT_OPTION_MAX];
        } value;
        const haft_handle handle = cvar_named(described->name);
        OK(haft_mpit_cvar_read(handle, &value));
        GIVES(haft_mpit_cvar_write(handle, &value),
              described->fixed ? HAFT_ERR_READ_ONLY : HAFT_OK);
        if (info.type != HAFT_MPIT_TEXT)
            sprintf(value.text, "%llu",
                    info.type == HAFT_MPIT_INT ? (whole)value.on : value.number);
        cr_assert_str_eq(value.text, option(described->name), "%s", described->name);
    }
    cr_assert_eq(count_of(HAFT_MPIT_CVAR), (int)count);
}

Test(own, writing_an_option_sets_it_and_a_bad_value_does_not)
{
    OK(haft_mpit_cvar_write(cvar_named("HAFT_LEAK_GROUPS"), &(whole){77}));
    cr_assert_str_eq(option("HAFT_LEAK_GROUPS"), "77");
    GIVES(haft_mpit_cvar_write(cvar_named("HAFT_STACK_DEPTH"), "65"), HAFT_ERR_ARGUMENT);
    cr_assert_str_eq(option("HAFT_STACK_DEPTH"), "0");

    const haft_handle huge = cvar_named("HAFT_HUGE_PAGES");
    int value = 123;
    OK(haft_mpit_cvar_write(huge, &value));
    OK(haft_mpit_cvar_read(huge, &value));
    cr_assert(value == 123 && strcmp(option("HAFT_HUGE_PAGES"), "1") == 0);
    OK(haft_option_set("HAFT_HUGE_PAGES", "0"));
    OK(haft_mpit_cvar_read(huge, &value));
    cr_assert_eq(value, 0);
}

static haft_table *requests(int allocated, int freed)
{
    haft_table *table;
    OK(haft_table_create(&(haft_table_params){.name = "request", .object_size = 8}, &table));
    haft_handle handles[100];
    for (int i = 0; i < allocated; i++)
        cr_assert_not_null(haft_object_alloc(table, &handles[i]));
    for (int i = 0; i < freed; i++)
        OK(haft_object_free(table, handles[i]));
    return table;
}

static bool free_object(void *object, haft_handle handle, void *table)
{
    (void)object;
    return haft_object_free(table, handle) == HAFT_OK;
}

static void retire_table(haft_table *table)
{
    OK(haft_table_each(table, free_object, table));
    OK(haft_table_destroy(table));
}

Test(own, tables_of_one_name_share_variables_that_outlast_them)
{
    const int before = count_of(HAFT_MPIT_PVAR);
    haft_table *first = requests(100, 40);
    cr_assert_eq(count_of(HAFT_MPIT_PVAR), before + 3);
    const watch live = watch_named("haft_request_live", HAFT_MPIT_LEVEL);
    const watch peak = watch_named("haft_request_peak", HAFT_MPIT_HIGHWATERMARK);
    const watch total = watch_named("haft_request_total", HAFT_MPIT_COUNTER);
    cr_assert(reading(live) == 60 && reading(peak) == 100 && reading(total) == 0);

    haft_table *second = requests(5, 0);
    cr_assert(reading(live) == 65 && reading(total) == 5);
    OK(haft_table_destroy(requests(7, 7))); /* between two looks */
    retire_table(first);
    retire_table(second);
    cr_assert(reading(live) == 0 && reading(peak) == 100 && reading(total) == 12);
    cr_assert_eq(count_of(HAFT_MPIT_PVAR), before + 3);
}

Test(own, an_index_is_the_same_after_tables_go_and_the_interface_reopens)
{
    haft_table *later;
    haft_mem_class buffers;
    OK(haft_table_destroy(requests(1, 1)));
    OK(haft_table_create(&(haft_table_params){.name = "later", .object_size = 8}, &later));
    const int table_index = index_of(HAFT_MPIT_PVAR, "haft_later_live", HAFT_MPIT_LEVEL);
    OK(haft_mem_class_register("buffer", 0, &buffers));
    const int class_index = index_of(HAFT_MPIT_PVAR, "haft_buffer_bytes", HAFT_MPIT_LEVEL);
    close_interface();
    OK(haft_mem_class_register("newer", 0, &buffers));
    open_interface();
    cr_assert_eq(index_of(HAFT_MPIT_PVAR, "haft_later_live", HAFT_MPIT_LEVEL), table_index);
    cr_assert_eq(index_of(HAFT_MPIT_PVAR, "haft_buffer_bytes", HAFT_MPIT_LEVEL), class_index);
}

Test(own_traced, a_memory_class_gives_its_bytes, .init = trace)
{
    haft_mem_class buffers;
    open_interface();
    OK(haft_mem_class_register("buffer", 0, &buffers));
    watch bytes = watch_named("haft_buffer_bytes", HAFT_MPIT_LEVEL);
    void *block = haft_malloc(1234, buffers);
    cr_assert_eq(reading(bytes), 1234);
    haft_free(block);
    cr_assert_eq(reading(bytes), 0);
    OK(haft_mpit_session_free(&bytes.session));
    close_interface();
}
