/* What a handle of each class of performance variable reads. */
#include "tests/mpit/support.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

TestSuite(classes, .init = open_interface, .fini = close_interface);

#define WHOLE(its_class) \
    .name = "v", .type = HAFT_MPIT_UNSIGNED_LONG_LONG, .pvar_class = HAFT_MPIT_##its_class

static whole value;
static haft_mpit_gauge gauge;

Test(classes, a_sum_starts_at_zero_and_counts_only_while_started)
{
    static haft_mpit_variable sums[] = {{WHOLE(COUNTER), .address = &value, .atomic = true},
                                        {WHOLE(AGGREGATE), .address = &value, .atomic = true},
                                        {WHOLE(TIMER), .address = &value, .atomic = true}};
    for (int i = 0; i < 3; i++) {
        value = 100;
        const watch sum = offer(&sums[i]);
        value += 1;
        cr_assert_eq(reading(sum), 0);
        START(sum);
        value += 2;
        START(sum);
        value += 4;
        STOP(sum);
        value += 8;
        STOP(sum);
        cr_assert_eq(reading(sum), 6);
        START(sum);
        value += 16;
        whole taken;
        OK(haft_mpit_pvar_readreset(sum.session, sum.handle, &taken));
        value += 32;
        cr_assert(taken == 22 && reading(sum) == 32);
        OK(haft_mpit_pvar_write(sum.session, sum.handle, &(whole){1000}));
        value += 64;
        cr_assert_eq(reading(sum), 1064);
        RESET(sum);
        cr_assert(reading(sum) == 0 && value == 227);
    }
}

Test(classes, an_array_of_narrow_counters_is_right_across_a_wrap)
{
    static unsigned counters[3] = {UINT_MAX - 1, 0, 5};
    static haft_mpit_variable variable = {.name = "v",
                                          .type = HAFT_MPIT_UNSIGNED,
                                          .count = 3,
                                          .pvar_class = HAFT_MPIT_COUNTER,
                                          .continuous = true,
                                          .address = counters};
    const watch sum = offer(&variable);
    counters[0] += 5;
    counters[2] += 1;
    unsigned read[4] = {9, 9, 9, 9};
    OK(haft_mpit_pvar_read(sum.session, sum.handle, read));
    cr_assert_arr_eq(read, ((unsigned[]){5, 0, 1, 9}), sizeof read);
}

Test(classes, doubles_are_summed_and_compared_as_doubles)
{
    static double seconds = 10;
    static haft_mpit_variable timer = {
        .name = "v", .type = HAFT_MPIT_DOUBLE, .pvar_class = HAFT_MPIT_TIMER, .address = &seconds};
    static haft_mpit_variable low = {.name = "v",
                                     .type = HAFT_MPIT_DOUBLE,
                                     .pvar_class = HAFT_MPIT_LOWWATERMARK,
                                     .gauge = &gauge};
    const watch sum = offer(&timer);
    const watch mark = offer(&low);
    START(sum);
    START(mark);
    seconds += 0.25;
    haft_mpit_gauge_set_double(&gauge, -2.5);
    haft_mpit_gauge_set_double(&gauge, 1.5);
    double read;
    OK(haft_mpit_pvar_read(sum.session, sum.handle, &read));
    cr_assert_eq(read, 0.25);
    OK(haft_mpit_pvar_read(mark.session, mark.handle, &read));
    cr_assert_eq(read, -2.5);
}

Test(classes, the_other_classes_read_the_present_value_and_ignore_reset)
{
    static int state = 3;
    static double share = 0.5;
    static haft_mpit_variable variables[] = {
        {.name = "v", .pvar_class = HAFT_MPIT_STATE, .address = &state},
        {.name = "v",
         .type = HAFT_MPIT_DOUBLE,
         .pvar_class = HAFT_MPIT_PERCENTAGE,
         .address = &share},
        {WHOLE(LEVEL), .address = &value},
        {WHOLE(SIZE), .address = &value},
        {WHOLE(GENERIC), .address = &value}};
    for (int i = 0; i < 5; i++) {
        const watch present = offer(&variables[i]);
        const size_t size = i == 0 ? sizeof(int) : sizeof(whole);
        value++;
        RESET(present);
        whole read = 0;
        OK(haft_mpit_pvar_read(present.session, present.handle, &read));
        cr_assert(read != 0 && memcmp(&read, variables[i].address, size) == 0);
        read++;
        OK(haft_mpit_pvar_write(present.session, present.handle, &read));
        cr_assert_arr_eq(&read, variables[i].address, size);
    }
}

Test(classes, a_watermark_without_a_gauge_sees_the_levels_at_the_tools_calls)
{
    static haft_mpit_variable variable = {WHOLE(HIGHWATERMARK), .address = &value};
    value = 4;
    const watch mark = offer(&variable);
    value = 7;
    cr_assert_eq(reading(mark), 4);
    START(mark);
    value = 2;
    cr_assert_eq(reading(mark), 7);
    RESET(mark);
    cr_assert_eq(reading(mark), 2);
}

/* The model looks at every level as it is set, which the interface never does. */
Test(classes, watermarks_of_many_sessions_agree_with_a_model)
{
    static haft_mpit_variable variables[] = {{WHOLE(HIGHWATERMARK), .gauge = &gauge},
                                             {WHOLE(LOWWATERMARK), .gauge = &gauge}};
    enum {
        SESSIONS = 6
    };
    watch watches[SESSIONS];
    whole marks[SESSIONS];
    bool started[SESSIONS] = {false};
    whole level = 500;
    haft_mpit_gauge_set(&gauge, 900);
    haft_mpit_gauge_set(&gauge, level);
    for (int i = 0; i < SESSIONS; i++) {
        watches[i] = offer(&variables[i % 2]);
        marks[i] = level;
    }
    unsigned seed = 1;
    for (int step = 0; step < 20000; step++) {
        const int which = rand_r(&seed) % SESSIONS;
        const int action = rand_r(&seed) % 8;
        if (action == 0) {
            START(watches[which]);
            started[which] = true;
        } else if (action == 1) {
            STOP(watches[which]);
            started[which] = false;
        } else if (action == 2) {
            RESET(watches[which]);
            marks[which] = level;
        } else if (action > 3) {
            level = (whole)rand_r(&seed) % 1000;
            haft_mpit_gauge_set(&gauge, level);
        } else if (reading(watches[which]) != marks[which]) {
            cr_assert_fail("step %d: %llu, not %llu", step, reading(watches[which]), marks[which]);
        }
        for (int i = 0; i < SESSIONS; i++) {
            if (started[i] && (i % 2 == 0 ? level > marks[i] : level < marks[i]))
                marks[i] = level;
        }
    }
}

Test(classes, each_flag_refuses_its_calls_and_all_handles_skips_them)
{
    static haft_mpit_variable fixed = {WHOLE(COUNTER), .address = &value, .read_only = true,
                                       .continuous = true};
    static haft_mpit_variable plain = {WHOLE(TIMER), .address = &value};
    const watch strict = offer(&fixed);
    whole read = 0;
    GIVES(haft_mpit_pvar_start(strict.session, strict.handle), HAFT_ERR_CONTINUOUS);
    GIVES(haft_mpit_pvar_stop(strict.session, strict.handle), HAFT_ERR_CONTINUOUS);
    GIVES(haft_mpit_pvar_reset(strict.session, strict.handle), HAFT_ERR_READ_ONLY);
    GIVES(haft_mpit_pvar_write(strict.session, strict.handle, &read), HAFT_ERR_READ_ONLY);
    GIVES(haft_mpit_pvar_readreset(strict.session, strict.handle, &read), HAFT_ERR_NOT_ATOMIC);

    const watch elsewhere = offer(&plain);
    const watch all = {strict.session, HAFT_MPIT_ALL_HANDLES};
    watch beside = strict;
    int count;
    OK(haft_mpit_pvar_alloc(strict.session, index_of(HAFT_MPIT_PVAR, "v", HAFT_MPIT_TIMER), NULL,
                            &beside.handle, &count));
    START(all);
    value += 1;
    STOP(all);
    value += 2;
    cr_assert(reading(strict) == 3 && reading(beside) == 1 && reading(elsewhere) == 0);
    RESET(all);
    cr_assert(reading(strict) == 3 && reading(beside) == 0);
    GIVES(haft_mpit_pvar_read(all.session, all.handle, &read), HAFT_ERR_NO_HANDLE);
}

static whole per_peer[2][3];

static haft_status attach_comm(void *unused, void *mpi_handle, void **object, int *count)
{
    (void)unused;
    const int comm = *(int *)mpi_handle;
    if (comm > 1)
        return HAFT_ERR_ARGUMENT;
    *object = per_peer[comm];
    *count = comm + 2;
    return HAFT_OK;
}

static void read_comm(void *unused, void *object, void *out)
{
    (void)unused;
    memcpy(out, object, (object == per_peer[0] ? 2 : 3) * sizeof(whole));
}

Test(classes, a_bound_variable_reads_its_own_object_until_it_is_withdrawn)
{
    static haft_mpit_variable variable = {WHOLE(COUNTER), .continuous = true,
                                          .binding = HAFT_MPIT_BIND_COMM, .attach = attach_comm,
                                          .read = read_comm};
    OK(haft_mpit_provide(one_pvar, &variable, 0));
    const int index = index_of(HAFT_MPIT_PVAR, "v", HAFT_MPIT_COUNTER);
    haft_handle session, handle;
    int count;
    OK(haft_mpit_session_create(&session));
    until_close(session);
    GIVES(haft_mpit_pvar_alloc(session, index, NULL, &handle, &count), HAFT_ERR_ARGUMENT);
    GIVES(haft_mpit_pvar_alloc(session, index, &(int){2}, &handle, &count), HAFT_ERR_ARGUMENT);
    cr_assert_eq(handle, HAFT_HANDLE_NULL);
    OK(haft_mpit_pvar_alloc(session, index, &(int){1}, &handle, &count));
    cr_assert_eq(count, 3);

    per_peer[0][1] = 50;
    per_peer[1][2] = 7;
    OK(haft_mpit_withdraw(one_pvar, &variable));
    haft_handle refused;
    GIVES(haft_mpit_pvar_alloc(session, index, &(int){1}, &refused, &count), HAFT_ERR_NOT_FOUND);
    OK(haft_mpit_provide(one_pvar, &variable, 0));
    per_peer[1][2] = 99; /* another object now, for all that the old handle can know */
    whole read[3];
    OK(haft_mpit_pvar_read(session, handle, read));
    cr_assert_arr_eq(read, ((whole[]){0, 0, 7}), sizeof read);
}

Test(classes, a_sum_goes_on_from_a_variable_that_is_withdrawn_and_added_elsewhere)
{
    static haft_mpit_variable variable = {WHOLE(COUNTER), .continuous = true};
    whole *storage = calloc(1, sizeof *storage);
    variable.address = storage;
    const watch sum = offer(&variable);
    *storage = 5;
    OK(haft_mpit_withdraw(one_pvar, &variable));
    free(storage);

    value = 1000;
    variable.address = &value;
    OK(haft_mpit_provide(one_pvar, &variable, 0));
    value += 2;
    cr_assert_eq(reading(sum), 7);
}
