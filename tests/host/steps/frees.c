/* Two threads free one object. */
#include "tests/host/steps/scene.h"

enum {
    GROUP = 4
};

static const char *step_before_the_owners_store(void)
{
    return frees_inline() ? "free: checked" : "free: read";
}

/* Leaves the owner between its check and its plain store, and the object claimed by another. */
static void begin_racing_frees(size_t capacity)
{
    skip_unless(frees_plainly());
    begin(capacity);
    actor_run(owner, allocate_subject);
    actor_run(other, touch);
    actor_run_until(owner, free_subject, step_before_the_owners_store());
    actor_run(other, claim_subject);
}

CASE(a_free_that_the_owner_overwrote_is_reported_and_releases_nothing)
{
    begin_racing_frees(CAPACITY);
    actor_resume(owner, NULL);
    actor_run(owner, allocate_another);
    trim();
    CHECK_EQUAL(take_findings("double-free"), 1);
    CHECK_EQUAL(stats_of(table).live, 1);
    free_object(table, got);
    end(CAPACITY);
}

CASE(an_owner_checks_each_claim_that_it_receives)
{
    begin_racing_frees(CAPACITY);
    actor_resume(owner, NULL);
    actor_end(other);
    other = actor_new();
    actor_run(owner, fill);
    CHECK_EQUAL(take_findings("double-free"), 1);
    end(CAPACITY);
}

CASE(finalize_reports_a_racing_free_that_nobody_has_looked_at)
{
    begin_racing_frees(CAPACITY);
    actor_resume(owner, NULL);
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
    CHECK_EQUAL(take_findings("double-free"), 1);
    actor_end(owner);
    actor_end(other);
}

CASE(a_claimed_slot_is_neither_reused_nor_waited_for_while_its_owner_is_freeing_it)
{
    begin_racing_frees(CAPACITY);
    skip_unless(frees_inline());
    check_room(table, CAPACITY - 1);
    actor_resume(owner, NULL);
    trim();
    CHECK_EQUAL(take_findings("double-free"), 1);
    end(CAPACITY);
}

static void allocate_pages_and_subject(void)
{
    allocate_pages();
    allocate_subject();
}

CASE(a_full_inbox_is_emptied_while_its_owner_stands_in_a_racing_free)
{
    skip_unless(frees_plainly());
    begin(0);
    actor_run(owner, allocate_pages_and_subject);
    actor_run_until(owner, free_subject, step_before_the_owners_store());
    claim_subject();
    free_pages();
    actor_resume(owner, NULL);
    CHECK_EQUAL(take_findings("double-free"), 0);
    trim();
    CHECK_EQUAL(take_findings("double-free"), 1);
    end(0);
}

CASE(the_table_is_not_locked_while_a_trim_waits_for_a_preempted_thread)
{
    skip_unless(frees_plainly());
    begin(CAPACITY);
    actor_run(other, allocate_subject);
    actor_run_until(owner, free_subject, "free: read");
    actor_run_until(other, trim, "section: waiting");
    for (int i = 0; i < 2 * CAPACITY; i++)
        touch();
    CHECK_EQUAL(stats_of(table).live, 1);
    actor_resume(owner, NULL);
    actor_resume(other, NULL);
    end(CAPACITY);
}

static void allocate_until_the_subject_comes_again(void)
{
    for (haft_handle handle; (handle = new_object(table)) != subject;)
        free_object(table, handle);
}

/* Without generations, the handle comes again as soon as the slot does. */
CASE(a_claim_that_waited_in_an_idle_thread_does_not_take_a_later_object)
{
    skip_unless(frees_plainly());
    begin(CAPACITY);
    const haft_table_params params = {.name = "op", .object_size = 8, .caller_bits = 20};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    actor *const first_owner = actor_new(), *const idle = actor_new();
    actor_run(owner, touch);
    actor_run(other, touch);
    actor_run(idle, touch);
    trim();
    actor_run(first_owner, allocate_subject);
    actor_run_until(first_owner, free_subject, step_before_the_owners_store());
    actor_run(idle, claim_subject);
    actor_resume(first_owner, NULL);
    actor_end(first_owner);

    actor_run(owner, allocate_until_the_subject_comes_again);
    actor_run_until(owner, free_subject, step_before_the_owners_store());
    actor_run(other, claim_subject);
    actor_end(idle); /* which delivers the old claim */
    CHECK_EQUAL(take_findings("double-free"), 1);
    actor_resume(owner, NULL);
    trim();
    CHECK_EQUAL(take_findings("double-free"), 1);
    end(CAPACITY);
}

static void allocate_a_batch(void)
{
    CHECK_EQUAL(haft_object_alloc_many(table, GROUP, handles, NULL), HAFT_OK);
}

static void free_the_batch(void)
{
    owner_status = haft_object_free_many(table, GROUP, handles);
}

CASE(a_batch_announces_each_of_its_frees)
{
    skip_unless(frees_inline());
    begin(CAPACITY);
    actor_run(owner, allocate_a_batch);
    actor_run_until(owner, free_the_batch, "free: checked");
    for (size_t i = 1; i < GROUP; i++)
        actor_resume(owner, "free: checked");
    CHECK_EQUAL(haft_object_free_many(table, 1, &handles[GROUP - 1]), HAFT_OK);
    check_room(table, CAPACITY - GROUP);
    actor_resume(owner, NULL);
    trim();
    CHECK_EQUAL(take_findings("double-free"), 1);
    end(CAPACITY);
}

CASE(a_batch_that_came_too_late_holds_no_slot_back)
{
    begin(CAPACITY);
    actor_run(owner, allocate_a_batch);
    free_the_batch();
    actor_run(owner, free_the_batch);
    CHECK_EQUAL(take_findings("double-free"), GROUP);
    check_room(table, CAPACITY);
    end(CAPACITY);
}

static void free_and_lose(void)
{
    CHECK_EQUAL(haft_object_free(table, subject), HAFT_ERR_FREED);
    CHECK_EQUAL(take_findings("double-free"), 1);
}

CASE(an_owner_whose_free_came_too_late_holds_nobody_up)
{
    begin(CAPACITY);
    actor_run(owner, allocate_subject);
    claim_subject();
    actor_run(owner, free_and_lose);
    trim();
    end(CAPACITY);
}

static size_t freed_by_owner;

static void reuse_a_cacheful_and_free_some(void)
{
    for (size_t i = 0; i < CAPACITY; i++)
        handles[i] = new_object(table);
    for (size_t i = CAPACITY / 2; i < CAPACITY; i++)
        free_object(table, handles[i]);
    for (size_t i = CAPACITY / 2; i < CAPACITY; i++)
        handles[i] = new_object(table);
    for (size_t i = 0; i < freed_by_owner; i++)
        free_object(table, handles[i]);
}

/* Without generations, an old entry of the owner's cache soon equals a live handle again. */
CASE(an_idle_owner_never_seems_to_be_in_the_middle_of_a_free)
{
    begin(CAPACITY);
    const haft_table_params params = {.name = "op", .object_size = 8, .caller_bits = 20};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    for (freed_by_owner = 0; freed_by_owner < CAPACITY / 2; freed_by_owner++) {
        actor_run(owner, reuse_a_cacheful_and_free_some);
        for (size_t i = freed_by_owner; i < CAPACITY; i++)
            free_object(table, handles[i]);
        trim();
        check_room(table, CAPACITY);
    }
    end(CAPACITY);
}

CASE(of_two_frees_by_compare_and_swap_exactly_one_succeeds)
{
    skip_unless(haft_barrier_available() || traced());
    begin(CAPACITY);
    actor_run(owner, allocate_subject);
    actor_run(other, touch);
    actor_run_until(other, free_and_lose, traced() ? "let go: read" : "free: read");
    claim_subject();
    actor_resume(other, NULL);
    end(CAPACITY);
}

static haft_site_id site_that_freed(haft_handle live)
{
    const haft_slot_place place = haft_place_of_issued(table, live);
    return place.page->histories[place.index].freed;
}

CASE(a_free_that_has_not_won_leaves_no_site_on_any_object)
{
    skip_unless(traced());
    begin(1);
    allocate_subject();
    actor_run_until(owner, free_and_lose, "let go: read");
    CHECK_EQUAL(site_that_freed(subject), HAFT_SITE_UNKNOWN);
    claim_subject();
    allocate_another();
    actor_resume(owner, NULL);
    CHECK_EQUAL(site_that_freed(got), HAFT_SITE_UNKNOWN);
    free_object(table, got);
    end(1);
}
