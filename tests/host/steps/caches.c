/* A thread's cache, while another thread empties it, trims the table or forks. */
#include "tests/host/steps/scene.h"

#include <unistd.h>

static void take_the_rest_while_an_allocation_is_at(const char *step)
{
    begin(CAPACITY);
    actor_run_until(owner, allocate_subject, step);
    for (size_t i = 0; i < CAPACITY - 1; i++)
        handles[i] = new_object(table);
    actor_resume(owner, NULL);
    check_room(table, 0);
    for (size_t i = 0; i < CAPACITY - 1; i++)
        free_object(table, handles[i]);
    free_object(table, subject);
    end(CAPACITY);
}

CASE(a_cache_is_emptied_between_a_pop_and_its_check)
{
    take_the_rest_while_an_allocation_is_at("alloc: popped");
}

CASE(a_cache_is_emptied_after_a_pop_was_allowed)
{
    skip_unless(frees_plainly());
    take_the_rest_while_an_allocation_is_at("alloc: allowed");
}

CASE(a_cache_is_emptied_before_a_taken_slot_goes_live)
{
    skip_unless(!frees_plainly());
    take_the_rest_while_an_allocation_is_at("alloc: taken");
}

static void find_it_full(void)
{
    check_room(table, 0);
}

CASE(a_thread_cannot_allocate_from_a_cache_that_was_emptied)
{
    begin(CAPACITY);
    for (size_t i = 0; i < CAPACITY; i++)
        handles[i] = new_object(table);
    actor_run(owner, find_it_full);
    for (size_t i = 0; i < CAPACITY; i++)
        free_object(table, handles[i]);
    end(CAPACITY);
}

static void free_while_a_trim_is_at(const char *step)
{
    skip_unless(frees_plainly());
    begin(CAPACITY);
    skip_unless(frees_inline());
    actor_run(owner, allocate_subject);
    actor_run_until(other, trim, step);
    actor_run(owner, free_subject);
    CHECK_EQUAL(owner_status, HAFT_OK);
    actor_resume(other, NULL);
    actor_run(owner, touch);
    end(CAPACITY);
}

CASE(an_owner_frees_into_its_disarmed_cache)
{
    free_while_a_trim_is_at("reclaim: disarmed");
}

CASE(an_owner_frees_into_its_emptied_cache)
{
    free_while_a_trim_is_at("reclaim: taken");
}

/* No order of steps can show a store that is still in a processor's buffer, so these two ask for
 * the barriers themselves, in their places. */
CASE(a_barrier_runs_before_caches_are_read_and_again_before_claims_are)
{
    skip_unless(frees_plainly());
    begin(CAPACITY);
    actor_run(owner, allocate_subject);
    actor_run(other, claim_subject);
    actor_run_until(other, trim, "reclaim: disarmed");
    actor_resume(other, "barrier");
    actor_resume(other, "reclaim: taken");
    actor_resume(other, "barrier");
    actor_resume(other, NULL);
    end(CAPACITY);
}

CASE(a_barrier_runs_before_a_full_inbox_is_emptied)
{
    skip_unless(frees_plainly());
    begin(0);
    actor_run(owner, allocate_pages);
    actor_run_until(other, free_pages, "barrier");
    actor_resume(other, NULL);
    end(0);
}

CASE(a_child_loses_only_the_slot_that_another_thread_was_taking)
{
    skip_unless(frees_plainly());
    begin(CAPACITY);
    actor_run_until(owner, allocate_subject, "alloc: allowed");
    const pid_t child = fork();
    if (child == 0) {
        check_room(table, CAPACITY - 1);
        _exit(0);
    }
    CHECK_EQUAL(wait_for(child), 0);
    actor_resume(owner, NULL);
    free_object(table, subject);
    end(CAPACITY);
}

static void use_a_cache_while_another_thread_is_at(void (*job)(void), const char *step)
{
    skip_unless(haft_barrier_available());
    begin(0);
    actor_run(other, job == free_pages ? allocate_pages : touch);
    actor_run_until(other, job, step);
    actor_run(owner, touch);
    actor_resume(other, NULL);
    if (job == allocate_pages)
        free_pages();
    end(0);
}

CASE(a_refill_does_not_hold_up_other_caches)
{
    use_a_cache_while_another_thread_is_at(allocate_pages, "exchange: refilling");
}

CASE(a_flush_does_not_hold_up_other_caches)
{
    use_a_cache_while_another_thread_is_at(free_pages, "exchange: making room");
}

CASE(an_object_is_freed_while_its_owner_exits)
{
    skip_unless(haft_barrier_available());
    begin(CAPACITY);
    actor_run(owner, allocate_subject);
    actor_run(other, touch);
    actor_run_until(owner, NULL, "thread end: leaving");
    actor_run(other, claim_subject);
    actor_end(owner);
    owner = NULL;
    end(CAPACITY);
}

CASE(a_thread_ends_without_visiting_the_tables_that_it_never_used)
{
    begin(CAPACITY);
    table = new_table(CAPACITY);
    actor_run_until(other, touch, "exchange: refilling");
    actor_end(owner);
    owner = NULL;
    actor_resume(other, NULL);
    end(CAPACITY);
}
