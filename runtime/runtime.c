/* The users of haft, and the order of teardown when they go: the close of a scope, the last
 * finalize, and the exit of the process. */
#include <haft/runtime.h>
#include <haft/scope.h>

#include "base/options.h"
#include "base/pages.h"
#include "base/section.h"
#include "base/step.h"
#include "finalize/callbacks.h"
#include "finding/mark.h"
#include "finding/record/event_log.h"
#include "finding/record/store.h"
#include "finding/report.h"
#include "finding/site/intern.h"
#include "procinfo/token.h"
#include "runtime/audit.h"
#include "trmem/heap.h"
#include "trmem/traced.h"
#include "valgrind/annotate.h"

enum {
    NAME_LIMIT = 63,
    RECORD_LIMIT = 4096
};

/* A closed scope's record waits for its name to be opened again, so a library that starts and stops
 * for ever uses up neither memory nor classes. */
typedef struct record {
    haft_scope scope; /* first, so that one pointer is the other */
    haft_callbacks callbacks;
    _Atomic haft_mark audited; /* what is older has had its audit */
    atomic_bool has_classes;
    struct record *older;
} record;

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
static _Atomic(record *) newest;

/* Audits a scope, or with NULL the process. What ends at finalize is audited only once. */
static bool audit(record *whose, haft_lifetime lifetime)
{
    haft_mark since = haft_mark_of_birth();
    if (lifetime == HAFT_LIFETIME_FINALIZE)
        since =
            haft_max(since, atomic_exchange(whose ? &whose->audited : &audited, haft_mark_now()));
    return haft_audit_leaks(&(haft_table_choice){lifetime, .scope = (haft_scope *)whose}, since);
}

/* Audits the process. Before that, it audits what no scope's close has: what is persistent, or was
 * allocated in a class of a closed scope. */
static bool audit_all(haft_lifetime lifetime)
{
    for (record *each = newest; each; each = each->older)
        if (atomic_load(&each->has_classes) ||
            haft_tables_next_locking(NULL, &(haft_table_choice){lifetime, .scope = &each->scope}))
            audit(each, lifetime);
    return audit(NULL, lifetime);
}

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
    haft_tables_settle(&ending);
    if (haft_tracing())
        haft_heap_settle(false);

    /* Tables and heap are audited together, while the objects can still be searched for the blocks
     * that they hold. The later steps free only haft's own blocks, which no audit counts. */
    begin_step("audit");
    const bool failed = audit_all(HAFT_LIFETIME_FINALIZE);

    begin_step("tables");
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

haft_status haft_finalize(void)
{
    haft_lock_take(&lock);
    const bool initialized = users > 0;
    const bool last = initialized && --users == 0 && stage == IDLE;
    if (last) {
        stage = RUNNING_CALLBACKS;
        finalizer = pthread_self();
    }
    haft_lock_drop(&lock);
    if (!last)
        return initialized ? HAFT_OK : HAFT_ERR_NOT_INITIALIZED;

    haft_log_phase("callbacks");
    const haft_status callbacks =
        haft_run_finalize_callbacks(HAFT_PRIORITY_LOWEST, HAFT_PRIORITY_HIGHEST);

    /* If a user has come meanwhile, the rest is left to that user's finalize. */
    haft_lock_take(&lock);
    const bool still_last = users == 0;
    stage = still_last ? TEARING_DOWN : IDLE;
    haft_lock_drop(&lock);
    if (!still_last)
        return callbacks;

    const haft_status leaks = tear_down();
    haft_lock_take(&lock);
    stage = IDLE;
    haft_lock_drop(&lock);
    return leaks != HAFT_OK ? leaks : callbacks;
}

static haft_status take_record(const char *name, record **taken)
{
    size_t count = 0;
    *taken = NULL;
    /* The oldest, so that a name gets the same classes again. */
    for (record *each = newest; each; each = each->older, count++)
        if (each->scope.name == name && atomic_load(&each->scope.stage) == HAFT_SCOPE_CLOSED)
            *taken = each;
    if (!*taken) {
        if (count == RECORD_LIMIT)
            return HAFT_ERR_LIMIT;
        if (!(*taken = haft_pages_keep(sizeof(record))))
            return HAFT_ERR_NO_MEMORY;
        (*taken)->scope.name = name;
        (*taken)->older = newest;
        atomic_store(&newest, *taken);
    }
    atomic_store(&(*taken)->scope.stage, HAFT_SCOPE_OPEN);
    return HAFT_OK;
}

haft_status haft_scope_open(const char *name, haft_scope **scope)
{
    if (scope)
        *scope = NULL;
    if (!name || !name[0] || strnlen(name, NAME_LIMIT + 1) > NAME_LIMIT || !scope)
        return HAFT_ERR_ARGUMENT;
    const char *const kept = haft_name_keep(name);
    if (!kept)
        return HAFT_ERR_NO_MEMORY;
    record *taken;
    haft_lock_take(&lock);
    const haft_status status = take_record(kept, &taken);
    haft_lock_drop(&lock);
    if (status != HAFT_OK)
        return status;
    *scope = &taken->scope;
    return haft_init();
}

haft_status haft_scope_class(haft_scope *scope, const char *name, uint32_t flags,
                             haft_mem_class *mem_class)
{
    if (!scope || !haft_scope_is_open(scope))
        return scope ? HAFT_ERR_NOT_INITIALIZED : HAFT_ERR_ARGUMENT;
    atomic_store(&((record *)scope)->has_classes, true);
    return haft_class_register(scope, name, flags, mem_class);
}

haft_status haft_scope_at_close(haft_scope *scope, haft_finalize_callback *callback, void *argument,
                                int priority)
{
    if (!scope || !haft_scope_is_open(scope))
        return scope ? HAFT_ERR_NOT_INITIALIZED : HAFT_ERR_ARGUMENT;
    return haft_callbacks_add(&((record *)scope)->callbacks, callback, argument, priority);
}

void haft_scope_set_hook(haft_scope *scope, haft_finding_hook *hook, void *argument)
{
    if (scope && atomic_load(&scope->stage) != HAFT_SCOPE_CLOSED)
        haft_set_hook(scope, (haft_hook){hook, argument});
}

haft_status haft_scope_close(haft_scope *scope)
{
    if (!scope)
        return HAFT_ERR_ARGUMENT;
    haft_lock_take(&lock);
    const bool open = atomic_load(&scope->stage) == HAFT_SCOPE_OPEN;
    if (open)
        atomic_store(&scope->stage, HAFT_SCOPE_RUNNING_CALLBACKS);
    haft_lock_drop(&lock);
    if (!open)
        return HAFT_ERR_NOT_INITIALIZED;

    record *const closing = (record *)scope;
    const haft_status callbacks =
        haft_callbacks_run(&closing->callbacks, HAFT_PRIORITY_LOWEST, HAFT_PRIORITY_HIGHEST);
    atomic_store(&scope->stage, HAFT_SCOPE_TEARING_DOWN);
    const haft_table_choice ending = {HAFT_LIFETIME_FINALIZE, .scope = scope};
    haft_tables_settle(&ending);
    /* Damage to its blocks is found now, while its hook is there. */
    if (atomic_load(&closing->has_classes) && haft_tracing())
        haft_traced_validate(HAFT_SITE_UNKNOWN);
    const bool failed = audit(closing, HAFT_LIFETIME_FINALIZE);
    haft_tables_release(&ending);
    haft_set_hook(scope, (haft_hook){0}); /* its library may be unloaded next */
    atomic_store(&scope->stage, HAFT_SCOPE_CLOSED);
    haft_finalize(); /* whose status speaks of other libraries */
    return failed ? HAFT_ERR_LEAK : callbacks;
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
    if (finalized || (haft_audit_unfinished(atomic_load(&audited)) == 0 && !initialized))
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
    const haft_table_choice persistent = {HAFT_LIFETIME_PROCESS, .at_exit = true,
                                          .of_any_owner = true};
    if (alone)
        haft_tables_settle(&persistent);
    audit_all(HAFT_LIFETIME_PROCESS);
    if (alone && haft_tool_watches_memory())
        haft_tables_release(&persistent);
    if (haft_tracing()) {
        haft_heap_settle(true);
        save_unfinished();
    }
    haft_report_repeats();
}
