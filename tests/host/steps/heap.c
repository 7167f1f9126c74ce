/* The traced heap: racing frees, and audits and forks in the middle of a call. */
#include "tests/host/steps/scene.h"

#include <unistd.h>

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
