/* Other threads go on while haft is finalized or a table is destroyed. */
#include "tests/host/steps/scene.h"

#include <unistd.h>

static void finalize(void)
{
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
}

static void start_anew(void)
{
    haft_init();
    table = new_table(CAPACITY);
}

static const char *const teardown_steps[] = {"caches", "audit", "tables", "procinfo", "close"};

CASE(an_init_waits_for_a_teardown_at_any_step)
{
    begin(CAPACITY);
    for (size_t i = 0; i < COUNT_OF(teardown_steps); i++) {
        actor_run_until(owner, finalize, teardown_steps[i]);
        actor_run_until(other, start_anew, "init: waiting");
        actor_resume(owner, NULL);
        actor_resume(other, NULL);
        actor_run(owner, fill);
    }
    end(CAPACITY);
}

CASE(a_thread_exits_at_any_step_of_a_teardown)
{
    begin(CAPACITY);
    for (size_t i = 0; i < COUNT_OF(teardown_steps); i++) {
        actor *const leaver = actor_new();
        actor_run(leaver, touch);
        actor_run_until(owner, finalize, teardown_steps[i]);
        actor_end(leaver);
        actor_resume(owner, NULL);
        start_anew();
    }
    end(CAPACITY);
}

CASE(a_child_forked_at_any_step_of_a_teardown_can_start_anew)
{
    begin(CAPACITY);
    for (size_t i = 0; i < COUNT_OF(teardown_steps); i++) {
        actor_run_until(owner, finalize, teardown_steps[i]);
        const pid_t child = fork();
        if (child == 0) {
            start_anew();
            fill();
            finalize();
            CHECK(!haft_table_next(NULL));
            _exit(0);
        }
        CHECK_EQUAL(wait_for(child), 0);
        actor_resume(owner, NULL);
        start_anew();
    }
    end(CAPACITY);
}

static void destroy(void)
{
    CHECK_EQUAL(haft_table_destroy(table), HAFT_OK);
}

CASE(a_table_that_is_being_destroyed_is_no_longer_found)
{
    begin(CAPACITY);
    haft_reference reference;
    allocate_subject();
    CHECK_EQUAL(haft_reference_take(table, subject, &reference), HAFT_OK);
    actor_run_until(other, destroy, "destroy: closed");
    CHECK(!haft_table_next(NULL));
    CHECK(!haft_reference_get(reference, NULL, NULL));
    actor_resume(other, NULL);
    CHECK_EQUAL(take_findings("leak"), traced());
    table = new_table(CAPACITY);
    end(CAPACITY);
}
