/* Opening and closing, beside a runtime's own init and finalize, and when memory runs out. */
#include "tests/mpit/support.h"

#include <stdlib.h>
#include <string.h>

TestSuite(lifetime, .init = trace);

/* A runtime whose one setting is on the heap, from its init to a finalize callback. */
static haft_mpit_variable device = {.name = "device", .type = HAFT_MPIT_TEXT, .count = 16};

static int free_device(void *unused)
{
    (void)unused;
    haft_free(device.address);
    device.address = NULL;
    return 0;
}

static void start_runtime(void)
{
    OK(haft_init());
    device.address = haft_malloc(16, HAFT_MEM_OTHER);
    snprintf(device.address, 16, "default");
    OK(haft_mpit_provide(one_cvar, &device, 0));
    OK(haft_at_finalize(free_device, NULL, 5));
}

static const char *device_as_read(const char *written)
{
    static char text[16];
    haft_handle handle = cvar_named("device");
    if (written != NULL)
        OK(haft_mpit_cvar_write(handle, written));
    OK(haft_mpit_cvar_read(handle, text));
    OK(haft_mpit_cvar_free(&handle));
    return text;
}

Test(lifetime, a_string_holds_until_the_last_user_closes_in_every_order)
{
    for (int order = 0; order < 4; order++) {
        if (order & 1)
            start_runtime();
        OK(haft_mpit_init());
        if (!(order & 1))
            start_runtime();
        cr_assert_str_eq(device_as_read(NULL), "default");
        cr_assert_str_eq(device_as_read("tuned"), "tuned");

        if (order & 2) {
            OK(haft_finalize());
            GIVES(haft_finalize(), HAFT_ERR_NOT_INITIALIZED);
            cr_assert_str_eq(device_as_read(NULL), "tuned");
            haft_handle handle = cvar_named("device");
            GIVES(haft_mpit_cvar_write(handle, "late"), HAFT_ERR_NOT_NOW);
            OK(haft_mpit_cvar_free(&handle));
            OK(haft_mpit_finalize());
        } else {
            OK(haft_mpit_finalize());
            GIVES(haft_mpit_finalize(), HAFT_ERR_NOT_INITIALIZED);
            cr_assert_str_eq(device.address, "tuned");
            OK(haft_mpit_init());
            cr_assert_str_eq(device_as_read(NULL), "tuned");
            OK(haft_mpit_finalize());
            OK(haft_finalize());
        }
        cr_assert(bytes_held() == 0 && haft_finding_count() == 0);
    }
}

Test(lifetime, a_runtime_restarts_under_an_open_tool_at_the_same_index)
{
    OK(haft_mpit_init());
    const int index = count_of(HAFT_MPIT_CVAR);
    uint64_t held = 0;
    for (int cycle = 0; cycle < 100; cycle++) {
        start_runtime();
        cr_assert_eq(index_of(HAFT_MPIT_CVAR, "device", 0), index);
        cr_assert_str_eq(device_as_read(NULL), "default");
        cr_assert_str_eq(device_as_read("tuned"), "tuned");
        OK(haft_finalize());
        held = cycle == 0 ? bytes_held() : held;
        cr_assert_eq(bytes_held(), held);
    }
    OK(haft_mpit_finalize());
}

Test(lifetime, what_static_code_registered_once_is_there_once_at_each_opening)
{
    static int limit = 64;
    static haft_mpit_variable variable = {.name = "limit", .address = &limit};
    OK(haft_mpit_provide(one_cvar, &variable, HAFT_MPIT_PERSISTENT));
    int first_count = 0;
    for (int opening = 0; opening < 5; opening++) {
        if (opening >= 3)
            OK(haft_init());
        OK(haft_mpit_init());
        first_count = opening == 0 ? count_of(HAFT_MPIT_CVAR) : first_count;
        cr_assert_eq(count_of(HAFT_MPIT_CVAR), first_count);
        haft_handle handle = cvar_named("limit");
        int value = 0;
        OK(haft_mpit_cvar_read(handle, &value));
        cr_assert_eq(value, 64);
        OK(haft_mpit_cvar_free(&handle));
        OK(haft_mpit_finalize());
        cr_assert_eq(bytes_held(), 0);
        if (opening >= 3)
            OK(haft_finalize());
    }
}

Test(lifetime, is_counted_and_a_surplus_close_leaves_the_count_at_zero)
{
    int count;
    GIVES(haft_mpit_finalize(), HAFT_ERR_NOT_INITIALIZED);
    OK(haft_mpit_init());
    GIVES(haft_finalize(), HAFT_ERR_NOT_INITIALIZED);
    OK(haft_mpit_init());
    OK(haft_mpit_finalize());
    OK(haft_mpit_count(HAFT_MPIT_CVAR, &count));
    OK(haft_mpit_finalize());
    GIVES(haft_mpit_count(HAFT_MPIT_CVAR, &count), HAFT_ERR_NOT_INITIALIZED);
}

static int leaks, leaked_line;

static bool note_leak(const haft_finding *finding, void *unused)
{
    (void)unused;
    leaks += (int)finding->count;
    if (strcmp(finding->kind, "pvar-session") == 0)
        leaked_line = finding->clues[0].site->line;
    /* No lock is held here. */
    return haft_mpit_init() != HAFT_OK || haft_mpit_finalize() != HAFT_OK;
}

Test(lifetime, the_last_close_names_a_leaked_session_and_still_frees_everything)
{
    /* Memcheck would report the leak too; and cr_skip_test can leak Criterion's own message. */
    if (getenv("UNDER_VALGRIND") != NULL)
        return;
    haft_set_finding_hook(note_leak, NULL);
    open_interface();
    haft_handle session, handle;
    int count;
    const int line = __LINE__ + 1;
    const haft_status created = haft_mpit_session_create(&session);
    OK(created);
    OK(haft_mpit_pvar_alloc(session, 0, NULL, &handle, &count));
    OK(haft_mpit_cvar_alloc(0, NULL, &handle, &count));
    OK(haft_finalize());
    cr_assert_eq(leaks, 0);
    OK(haft_mpit_finalize());
    cr_assert(leaks == 2 && leaked_line == line && bytes_held() == 0);
}

static haft_status broken(haft_mpit_registry *registry, void *variable)
{
    OK(haft_mpit_add_cvar(registry, variable));
    return HAFT_ERR_CALLBACK;
}

Test(lifetime, a_provider_that_fails_leaves_the_interface_closed_and_empty)
{
    static int value;
    static haft_mpit_variable variable = {.name = "v", .address = &value};
    OK(haft_mpit_provide(broken, &variable, HAFT_MPIT_PERSISTENT));
    GIVES(haft_mpit_init(), HAFT_ERR_CALLBACK);
    GIVES(haft_mpit_finalize(), HAFT_ERR_NOT_INITIALIZED);
    cr_assert_eq(bytes_held(), 0);
    OK(haft_mpit_withdraw(broken, &variable));
    OK(haft_mpit_init());
    OK(haft_mpit_finalize());
}

#define COUNTERS 340 /* enough for uthash to grow its buckets */

static haft_status of_every_kind(haft_mpit_registry *registry, void *counter)
{
    haft_status status = haft_mpit_add_enum(registry, "e", &(haft_mpit_item){"item", 1}, 1);
    if (status == HAFT_OK)
        status = haft_mpit_add_category(registry, "inner", "Described.", "outer");
    for (int i = 0; i < COUNTERS && status == HAFT_OK; i++) {
        char name[16];
        snprintf(name, sizeof name, "c%d", i);
        status =
            haft_mpit_add_pvar(registry, &(haft_mpit_variable){.name = name,
                                                               .category = "inner",
                                                               .type = HAFT_MPIT_UNSIGNED_LONG_LONG,
                                                               .pvar_class = HAFT_MPIT_COUNTER,
                                                               .continuous = true,
                                                               .address = counter});
    }
    return status;
}

static int failures;

/* Only one request fails, so a call that was refused memory must succeed when repeated. */
#define SURVIVES(call)                      \
    do {                                    \
        haft_status status = (call);        \
        if (status == HAFT_ERR_NO_MEMORY) { \
            failures++;                     \
            status = (call);                \
        }                                   \
        OK(status);                         \
    } while (0)

static void use_everything(void)
{
    static whole counter;
    watch sum;
    haft_handle cvar;
    int index = -1, count;
    SURVIVES(haft_mpit_init());
    SURVIVES(haft_mpit_provide(of_every_kind, &counter, 0));
    SURVIVES(haft_mpit_find(HAFT_MPIT_PVAR, "c339", HAFT_MPIT_COUNTER, &index));
    SURVIVES(haft_mpit_session_create(&sum.session));
    SURVIVES(haft_mpit_pvar_alloc(sum.session, index, NULL, &sum.handle, &count));
    SURVIVES(haft_mpit_cvar_alloc(0, NULL, &cvar, &count));
    assert_names_map_back();
    counter += 3;
    OK(haft_mpit_withdraw(of_every_kind, &counter));
    cr_assert_eq(reading(sum), 3);
    cr_assert_eq(info_of(HAFT_MPIT_CATEGORY, index_of(HAFT_MPIT_CATEGORY, "inner", 0)).pvar_count,
                 COUNTERS);
    OK(haft_mpit_cvar_free(&cvar));
    OK(haft_mpit_session_free(&sum.session));
    OK(haft_mpit_finalize());
}

Test(lifetime, survives_the_failure_of_each_allocation_and_keeps_nothing)
{
    const int stride = getenv("UNDER_VALGRIND") != NULL ? 7 : 1;
    /* Some requests are the tracer's, which it does without: so the end is a run of successes. */
    for (int number = 1, quiet = 0; quiet < 20; number += stride) {
        char digits[16];
        snprintf(digits, sizeof digits, "%d", number);
        const int before = failures;
        OK(haft_init());
        OK(haft_option_set("HAFT_FAIL_AT", digits));
        use_everything();
        OK(haft_option_set("HAFT_FAIL_AT", "0"));
        OK(haft_finalize());
        cr_assert_eq(bytes_held(), 0, "request %d", number);
        quiet = failures == before ? quiet + 1 : 0;
    }
    cr_assert_gt(failures, COUNTERS / stride);
    cr_assert_eq(haft_finding_count(), 0);
}
