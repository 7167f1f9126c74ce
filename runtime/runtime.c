/* Counted init and finalize, and the only place that knows the order of teardown. */
#include <haft/finalize.h>
#include <haft/runtime.h>

#include "base/options.h"
#include "base/section.h"
#include "base/step.h"
#include "finding/mark.h"
#include "finding/record/event_log.h"
#include "finding/record/store.h"
#include "finding/report.h"
#include "handlemem/costly.h"
#include "handlemem/lifetime.h"
#include "procinfo/token.h"
#include "runtime/audit.h"
#include "runtime/scope.h"
#include "trmem/heap.h"
#include "valgrind/annotate.h"

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_FINALIZE);
static uint64_t users;
static enum {
    IDLE,
    RUNNING_CALLBACKS,
    TEARING_DOWN
} stage;
static pthread_t finalizer;

static _Atomic haft_mark audited; /* what is older has had its audit */
static atomic_bool forked;

static void begin_step(const char *name)
{
    HAFT_STEP(name);
    haft_log_phase(name);
}

/* What follows the user's callbacks. The tool interface has no step: closed, it holds nothing, and
 * open, it outlives all this. */
static haft_status tear_down(void)
{
    const haft_table_choice ending = {HAFT_LIFETIME_FINALIZE, .of_any_owner = true};
    begin_step("caches");
    haft_costly_shed(&ending);
    haft_tables_settle(&ending);
    if (haft_tracing())
        haft_heap_settle(false);

    /* Tables and heap are audited together, while the objects can still be searched for the blocks
     * that they hold. The later steps free only haft's own blocks, which no audit counts. */
    begin_step("audit");
    haft_scopes_audit_rest(HAFT_LIFETIME_FINALIZE);
    const haft_mark since =
        haft_max(atomic_exchange(&audited, haft_mark_now()), haft_mark_of_birth());
    const bool failed = haft_audit_leaks(NULL, HAFT_LIFETIME_FINALIZE, since) &&
                        haft_option_value(HAFT_OPTION_FAIL_ON_LEAK);

    begin_step("tables");
    haft_costly_close(&ending);
    haft_tables_release(&ending);

    begin_step("procinfo");
    haft_token_release_all();

    begin_step("close");
    haft_report_repeats();
    if (haft_tracing())
        haft_store_set_phase(HAFT_STORE_FINISHED);
    haft_log_close();
    return failed ? HAFT_ERR_LEAK : HAFT_OK;
}

static bool another_thread_tears_down(void)
{
    return stage == TEARING_DOWN && !pthread_equal(finalizer, pthread_self());
}

static void after_fork_in_child(void)
{
    atomic_store(&forked, true);
    if (!pthread_equal(finalizer, pthread_self()))
        stage = IDLE;
}

__attribute__((constructor(101))) static void watch_forks(void)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_FINALIZE, .in_child = after_fork_in_child};
    haft_fork_watch(&hooks);
}

haft_status haft_init(void)
{
    /* A new user must not create tables in the middle of a teardown. */
    haft_lock_take(&lock);
    for (uint32_t round = 0; another_thread_tears_down(); round++) {
        haft_lock_drop(&lock);
        HAFT_STEP("init: waiting");
        haft_wait_briefly(round);
        haft_lock_take(&lock);
    }
    const bool first = users++ == 0;
    haft_lock_drop(&lock);

    if (first && haft_option_value(HAFT_OPTION_TRACE) && haft_tracing()) {
        haft_store_set_phase(HAFT_STORE_RUNNING);
        haft_log_phase("init");
    }
    return HAFT_OK;
}

static void enter_stage(int next)
{
    stage = next;
    finalizer = pthread_self();
}

haft_status haft_finalize(void)
{
    haft_lock_take(&lock);
    const bool initialized = users > 0;
    const bool last = initialized && --users == 0 && stage == IDLE;
    if (last)
        enter_stage(RUNNING_CALLBACKS);
    haft_lock_drop(&lock);
    if (!last)
        return initialized ? HAFT_OK : HAFT_ERR_NOT_INITIALIZED;

    haft_log_phase("callbacks");
    const haft_status callbacks =
        haft_run_finalize_callbacks(HAFT_PRIORITY_LOWEST, HAFT_PRIORITY_HIGHEST);

    /* If a user has come meanwhile, the rest is left to that user's finalize. */
    haft_lock_take(&lock);
    const bool still_last = users == 0;
    enter_stage(still_last ? TEARING_DOWN : IDLE);
    haft_lock_drop(&lock);
    if (!still_last)
        return callbacks;

    const haft_status leaks = tear_down();
    haft_lock_take(&lock);
    enter_stage(IDLE);
    haft_lock_drop(&lock);
    return leaks != HAFT_OK ? leaks : callbacks;
}

/* What a program leaves without a last finalize is unfinished, not leaked. A forked child has
 * nothing to finish: its parent goes on. */
static void save_unfinished(void)
{
    if (!haft_option_text(HAFT_OPTION_OUT)[0] || atomic_load(&forked))
        return;
    haft_lock_take(&lock);
    const bool initialized = users > 0;
    haft_lock_drop(&lock);
    const bool finalized = !initialized && atomic_load(&audited) > 0;
    if (finalized ||
        (haft_audit_unfinished(HAFT_LIFETIME_FINALIZE, atomic_load(&audited)) == 0 && !initialized))
        haft_store_set_phase(HAFT_STORE_FINISHED);
}

/* Runs after the program's own exit handlers and destructors. Threads that still run may be using
 * their tables, and haft knows nothing of those that only look up. So tables stay in place, unless
 * a leak checker would complain of them. */
__attribute__((destructor(102))) static void audit_at_exit(void)
{
    if (!haft_started())
        return;
    const bool alone = !haft_threads_others_run();
    const haft_table_choice persistent = {HAFT_LIFETIME_PROCESS, .of_any_owner = true};
    if (alone)
        haft_tables_settle(&persistent);
    haft_scopes_audit_rest(HAFT_LIFETIME_PROCESS);
    haft_audit_leaks(NULL, HAFT_LIFETIME_PROCESS, haft_mark_of_birth());
    if (alone && haft_tool_watches_memory())
        haft_tables_release(&persistent);
    if (haft_tracing()) {
        haft_heap_settle(true);
        save_unfinished();
    }
    haft_report_repeats();
}
