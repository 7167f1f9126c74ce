/* A thread that alone frees another's objects, and so needs no compare-and-swap. */
#include "handlemem/cache.h"
#include "tests/host/steps/scene.h"

#include <signal.h>
#include <unistd.h>

enum {
    ROOM = 8192,
    TURN = 1000
};

static const haft_cache *owners_cache;

static void allocate_a_turn(void)
{
    for (size_t i = 0; i < TURN; i++)
        handles[i] = new_object(table);
    owners_cache = haft_cache_own(table);
}

static void free_a_turn(void)
{
    for (size_t i = 0; i < TURN; i++)
        free_object(table, handles[i]);
}

/* Hands objects from the owner to the other until they are partners, and returns how many. */
static size_t pair_up(void)
{
    size_t count = 0;
    do {
        actor_run(owner, allocate_a_turn);
        actor_run(other, free_a_turn);
        count += TURN;
        CHECK(count < 10 * (size_t)HAFT_PARTNER_STREAK);
    } while (!owners_cache->partner);
    return count;
}

static void begin_as_partners(void)
{
    skip_unless(frees_inline());
    begin(ROOM);
    actor *const newer =
        other; /* a child ends the newer thread first, and that is to be the owner */
    other = owner;
    owner = newer;
    pair_up();
    actor_run(owner, allocate_subject);
}

static void free_and_lose(void)
{
    CHECK_EQUAL(haft_object_free(table, subject), HAFT_ERR_FREED);
    CHECK_EQUAL(take_findings("double-free"), 1);
}

static void claim_in_a_batch(void)
{
    CHECK_EQUAL(haft_object_free_many(table, 1, &subject), HAFT_OK);
}

static void race_with_a_claim(actor *rival, void (*claim)(void), const char *wait)
{
    actor_run_until(other, claim, "claim: allowed");
    actor_run_until(rival, free_and_lose, wait);
    actor_resume(rival, wait);
    actor_resume(other, NULL);
    actor_resume(rival, NULL);
}

CASE(an_owner_waits_for_its_partners_claim_and_then_loses)
{
    begin_as_partners();
    race_with_a_claim(owner, claim_subject, "reclaim: waiting");
    end(ROOM);
}

CASE(a_third_thread_waits_for_a_partners_batch_and_then_loses)
{
    begin_as_partners();
    actor *const third = actor_new();
    race_with_a_claim(third, claim_in_a_batch, "section: waiting");
    actor_end(third);
    end(ROOM);
}

CASE(a_partner_that_came_too_late_spares_the_next_object_of_the_slot)
{
    begin_as_partners();
    void *const slot = haft_object_get(table, subject);
    actor_run_until(other, free_and_lose, "claim: read");
    actor_run(owner, claim_subject);
    actor_run(owner, allocate_another);
    CHECK(haft_object_get(table, got) == slot);
    actor_resume(other, NULL);
    CHECK(haft_object_get(table, got) == slot);
    free_object(table, got);
    end(ROOM);
}

CASE(a_former_partner_claims_by_compare_and_swap_again)
{
    begin_as_partners();
    actor_run(owner, touch);
    actor_run(other, touch);
    actor_run_until(other, free_and_lose, "free: read");
    claim_subject();
    actor_resume(other, NULL);
    end(ROOM);
}

CASE(a_partners_second_free_is_refused)
{
    begin_as_partners();
    actor_run(other, claim_subject);
    CHECK(!haft_object_get(table, subject));
    actor_run(other, free_and_lose);
    CHECK(owners_cache->partner);
    end(ROOM);
}

CASE(no_partnership_begins_during_a_compare_and_swap)
{
    skip_unless(frees_inline());
    begin(ROOM);
    actor *const third = actor_new();
    actor_run(third, touch);
    actor_run(owner, allocate_subject);
    actor_run_until(third, claim_subject, "free: read");
    do {
        actor_run(owner, allocate_a_turn);
        actor_run(other, free_a_turn);
    } while (owners_cache->streak < HAFT_PARTNER_STREAK);
    actor_run_until(owner, allocate_a_turn, "section: waiting");
    CHECK(!owners_cache->partner);
    actor_resume(third, NULL);
    actor_resume(owner, NULL);
    actor_run(other, free_a_turn);
    actor_end(third);
    end(ROOM);
}

CASE(a_partnership_that_ends_early_makes_the_next_wait_longer)
{
    skip_unless(frees_inline());
    begin(ROOM);
    const size_t first = pair_up();
    actor_run(owner, touch);
    CHECK(!owners_cache->partner);
    CHECK(pair_up() > first + first / 2);
    end(ROOM);
}

CASE(a_lane_that_overflows_strands_no_slot_and_is_not_counted_as_live)
{
    begin_as_partners();
    actor_run(other, claim_subject);
    actor_run(owner, allocate_pages);
    actor_run(other, free_pages);
    CHECK(haft_cache_lane_length(owners_cache) > HAFT_LANE_LENGTH / 2);
    CHECK_EQUAL(stats_of(table).live, 0);
    allocate_pages();
    CHECK(stats_of(table).peak <= PAGES_OF_OBJECTS + HAFT_LANE_DRIFT + HAFT_OUTBOX_ENTRIES);
    free_pages();
    check_room(table, ROOM);
    CHECK(owners_cache->partner);
    end(ROOM);
}

CASE(an_owner_ends_while_its_partner_claims)
{
    begin_as_partners();
    actor_run_until(other, claim_subject, "claim: allowed");
    actor_run_until(owner, NULL, "reclaim: waiting");
    actor_resume(other, NULL);
    actor_end(owner);
    owner = NULL;
    end(ROOM);
}

static pid_t child;

/* A child that hangs in fork would outlive the time limit of its case. */
static void kill_child(int number)
{
    (void)number;
    kill(child, SIGKILL);
}

CASE(a_child_does_not_wait_for_a_partner_that_was_claiming)
{
    begin_as_partners();
    actor_run_until(other, claim_subject, "claim: allowed");
    child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        claim_subject();
        check_room(table, ROOM);
        _exit(0);
    }
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = kill_child}, NULL);
    CHECK_EQUAL(wait_for(child), 0);
    signal(SIGALRM, SIG_DFL);
    actor_resume(other, NULL);
    end(ROOM);
}
