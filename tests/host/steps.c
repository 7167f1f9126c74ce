/* One thread is paused at a named step of a protocol while another runs against it. This program
 * has its own build of the library, in which the steps are calls. */
#include "base/pages.h"
#include "base/section.h"
#include "handlemem/table.h"
#include "tests/host/harness.h"

#include <link.h>
#include <unistd.h>

enum {
    CAPACITY = 64,
    GROUP = 4,
    PAGES_OF_OBJECTS = 5000
};

static haft_table *table;
static haft_handle subject, got, handles[PAGES_OF_OBJECTS];
static haft_status owner_status;
static actor *owner, *other;

static void touch(void)
{
    free_object(table, new_object(table));
}

static void allocate_subject(void)
{
    subject = new_object(table);
}

static void allocate_another(void)
{
    got = new_object(table);
}

static void free_subject(void)
{
    owner_status = haft_object_free(table, subject);
}

static void trim(void)
{
    haft_table_trim(table);
}

static void begin(size_t capacity)
{
    haft_init();
    table = new_table(capacity);
    owner = actor_new();
    other = actor_new();
    actor_run(owner, touch);
}

static void end(size_t capacity)
{
    if (owner)
        actor_end(owner);
    actor_end(other);
    CHECK_EQUAL(stats_of(table).live, 0);
    if (capacity)
        check_room(table, capacity);
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
}

/* Under a limit on address space, tables have no single range, which the inline free needs. */
static bool frees_inline(void)
{
    return frees_plainly() && haft_address_space_limit() == UINT64_MAX;
}

static const char *step_before_the_owners_store(void)
{
    return frees_inline() ? "free: checked" : "free: read";
}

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

static void claim_subject(void)
{
    CHECK_EQUAL(haft_object_free(table, subject), HAFT_OK);
}

/* No order of steps can show a store that is still in a processor's buffer, so these three ask for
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

static void allocate_pages(void)
{
    for (size_t i = 0; i < PAGES_OF_OBJECTS; i++)
        handles[i] = new_object(table);
}

static void free_pages(void)
{
    for (size_t i = 0; i < PAGES_OF_OBJECTS; i++)
        free_object(table, handles[i]);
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

static void validate_heap(void)
{
    CHECK_EQUAL(haft_heap_validate(), 0);
}

CASE(a_barrier_runs_before_the_heap_is_inspected)
{
    skip_unless(traced() && haft_barrier_available());
    begin(CAPACITY);
    actor_run_until(other, validate_heap, "barrier");
    actor_resume(other, NULL);
    end(CAPACITY);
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

static void fill(void)
{
    check_room(table, CAPACITY);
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

static char *block;

static void allocate_block(void)
{
    block = haft_malloc(40, HAFT_MEM_OTHER);
}

static void free_block(void)
{
    haft_free(block);
}

static void begin_racing_heap_frees(void)
{
    skip_unless(traced() && haft_barrier_available());
    begin(CAPACITY);
    actor_run(owner, allocate_block);
    actor_run_until(owner, free_block, "heap: checked");
    actor_run(other, free_block);
    actor_resume(owner, NULL);
}

static void churn_and_keep_blocks(void)
{
    static char *kept[2 * PAGES_OF_OBJECTS];
    static size_t count;
    for (size_t i = 0; i < PAGES_OF_OBJECTS; i++) {
        haft_free(haft_malloc(40, HAFT_MEM_OTHER));
        kept[count] = haft_malloc(40, HAFT_MEM_OTHER);
        *(size_t *)kept[count] = count;
        count++;
    }
    for (size_t i = 0; count == COUNT_OF(kept) && i < count; i++) {
        CHECK_EQUAL(*(size_t *)kept[i], i);
        haft_free(kept[i]);
    }
}

CASE(a_small_block_that_two_threads_freed_is_reported_and_reused_once)
{
    begin_racing_heap_frees();
    actor_run(owner, churn_and_keep_blocks);
    actor_run(other, churn_and_keep_blocks);
    CHECK_EQUAL(take_findings("double-free"), 1);
    end(CAPACITY);
}

/* Goes on until the quarantine has let the block go, and the same line has it again. */
static void reuse_block(void)
{
    char *const wanted = block;
    for (allocate_block(); block != wanted; allocate_block())
        free_block();
    memset(block, 7, 40);
}

CASE(a_free_that_stalls_until_its_block_is_reused_leaves_the_new_block_alone)
{
    skip_unless(traced() && haft_barrier_available());
    begin(CAPACITY);
    actor_run(owner, allocate_block);
    actor_run_until(owner, free_block, "heap: checked");
    actor_run(other, free_block);
    actor_run(other, reuse_block);
    actor_resume(owner, NULL);
    CHECK_EQUAL(take_findings("double-free"), 1);
    CHECK_EQUAL(block[0] + block[39], 14);
    actor_run(other, free_block);
    end(CAPACITY);
}

CASE(finalize_reports_a_small_block_that_two_threads_freed)
{
    begin_racing_heap_frees();
    end(CAPACITY);
    CHECK_EQUAL(take_findings("double-free"), 1);
}

CASE(an_audit_waits_for_a_heap_call_in_progress)
{
    skip_unless(traced() && haft_barrier_available());
    begin(CAPACITY);
    actor_run(owner, allocate_block);
    actor_run_until(owner, free_block, "heap: checked");
    actor_run_until(other, validate_heap, "section: waiting");
    actor_resume(owner, NULL);
    actor_resume(other, NULL);
    end(CAPACITY);
}

static void fork_and_use_the_heap(void)
{
    const pid_t child = fork();
    if (child == 0) {
        haft_heap_stats stats;
        haft_heap_get_stats(HAFT_MEM_ALL, &stats);
        CHECK_EQUAL(stats.live_blocks, 0);
        _exit(0);
    }
    CHECK_EQUAL(wait_for(child), 0);
}

CASE(fork_waits_for_a_heap_call_in_progress)
{
    skip_unless(traced() && haft_barrier_available());
    begin(CAPACITY);
    actor_run(owner, allocate_block);
    actor_run_until(owner, free_block, "heap: checked");
    actor_run_until(other, fork_and_use_the_heap, "section: waiting");
    actor_resume(owner, NULL);
    actor_resume(other, NULL);
    end(CAPACITY);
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

/* Every slot of the first pages, in the first generation of the first table. */
static size_t count_resolving(void)
{
    size_t count = 0;
    for (haft_handle slot = 0; slot < 4 * PAGES_OF_OBJECTS; slot++)
        count += haft_object_get(table, (subject & ~0x3ffffffU) + slot) != NULL;
    CHECK(!haft_object_get(table, HAFT_HANDLE_NULL));
    return count;
}

CASE(lookups_see_nothing_of_a_page_that_is_being_added)
{
    begin(0);
    actor_run(other, allocate_subject);
    actor_run_until(other, allocate_pages, "grow: mapped");
    const size_t before = count_resolving();
    actor_resume(other, "grow: listed");
    CHECK_EQUAL(count_resolving(), before);
    actor_resume(other, NULL);
    CHECK(count_resolving() > before);
    free_pages();
    free_object(table, subject);
    end(0);
}

CASE(stale_handles_stay_refused_through_a_trim_and_after_it)
{
    static haft_handle stale[PAGES_OF_OBJECTS];
    begin(0);
    actor_run(owner, allocate_pages);
    actor_run(owner, free_pages);
    for (size_t i = 0; i < PAGES_OF_OBJECTS; i++)
        stale[i] = handles[i];
    subject = handles[PAGES_OF_OBJECTS - 1];
    actor_run_until(other, trim, "trim: saved");
    CHECK_EQUAL(count_resolving(), 0);
    actor_resume(other, "trim: discarded");
    CHECK_EQUAL(count_resolving(), 0);
    actor_resume(other, NULL);
    CHECK_EQUAL(stats_of(table).pages, 0);
    actor_run(owner, allocate_pages);
    for (size_t i = 0; i < PAGES_OF_OBJECTS; i++)
        CHECK_EQUAL(haft_handle_check(table, stale[i]), HAFT_ERR_FREED);
    free_pages();
    end(0);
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

static int stand_in_the_loader(struct dl_phdr_info *module, size_t size, void *argument)
{
    (void)module, (void)size, (void)argument;
    haft_test_step("loader: locked");
    return 1;
}

static void lock_the_loader(void)
{
    dl_iterate_phdr(stand_in_the_loader, NULL);
}

CASE(a_site_that_is_known_does_not_wait_for_the_loader)
{
    skip_unless(traced());
    CHECK_EQUAL(haft_option_set("HAFT_STACK_DEPTH", "1"), HAFT_OK);
    begin(CAPACITY);
    actor_run_until(other, lock_the_loader, "loader: locked");
    actor_run(owner, touch);
    actor_resume(other, NULL);
    end(CAPACITY);
}
