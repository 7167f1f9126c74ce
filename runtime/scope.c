/* Opening and closing scopes. A closed scope's record waits for its name to be opened again, so a
 * library that starts and stops for ever uses up neither memory nor classes. */
#include "runtime/scope.h"

#include <haft/runtime.h>
#include <haft/scope.h>

#include "base/lock.h"
#include "base/options.h"
#include "base/pages.h"
#include "finalize/callbacks.h"
#include "finding/mark.h"
#include "finding/report.h"
#include "finding/site/intern.h"
#include "handlemem/costly.h"
#include "handlemem/lifetime.h"
#include "runtime/audit.h"
#include "trmem/heap.h"
#include "trmem/traced.h"

enum {
    NAME_LIMIT = 63,
    RECORD_LIMIT = 4096
};

typedef struct record {
    haft_scope scope; /* first, so that one pointer is the other */
    haft_callbacks callbacks;
    _Atomic haft_mark audited; /* what is older has had its audit */
    atomic_bool has_classes;
    struct record *older;
} record;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_FINALIZE);
static _Atomic(record *) newest;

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

static haft_status check(const haft_scope *scope)
{
    if (!scope)
        return HAFT_ERR_ARGUMENT;
    return haft_scope_is_open(scope) ? HAFT_OK : HAFT_ERR_NOT_INITIALIZED;
}

haft_status haft_scope_class(haft_scope *scope, const char *name, uint32_t flags,
                             haft_mem_class *mem_class)
{
    const haft_status status = check(scope);
    if (status != HAFT_OK)
        return status;
    atomic_store(&((record *)scope)->has_classes, true);
    return haft_class_register(scope, name, flags, mem_class);
}

haft_status haft_scope_at_close(haft_scope *scope, haft_finalize_callback *callback, void *argument,
                                int priority)
{
    const haft_status status = check(scope);
    if (status != HAFT_OK)
        return status;
    return haft_callbacks_add(&((record *)scope)->callbacks, callback, argument, priority);
}

void haft_scope_set_hook(haft_scope *scope, haft_finding_hook *hook, void *argument)
{
    if (scope && atomic_load(&scope->stage) != HAFT_SCOPE_CLOSED)
        haft_set_hook(scope, (haft_hook){hook, argument});
}

static uint64_t audit(record *whose, haft_lifetime lifetime)
{
    haft_mark since = haft_mark_of_birth();
    if (lifetime == HAFT_LIFETIME_FINALIZE)
        since = haft_max(since, atomic_exchange(&whose->audited, haft_mark_now()));
    return haft_audit_leaks(&whose->scope, lifetime, since);
}

/* Returns how many things were leaked. */
static uint64_t tear_down(record *closing)
{
    const haft_table_choice ending = {HAFT_LIFETIME_FINALIZE, .scope = &closing->scope};
    haft_costly_shed(&ending);
    haft_tables_settle(&ending);
    /* Damage to its blocks is found now, while its hook is there. */
    if (atomic_load(&closing->has_classes) && haft_tracing())
        haft_traced_validate(HAFT_SITE_UNKNOWN);
    const uint64_t leaked = audit(closing, HAFT_LIFETIME_FINALIZE);
    haft_costly_close(&ending);
    haft_tables_release(&ending);
    return leaked;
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
    const bool failed = tear_down(closing) && haft_option_value(HAFT_OPTION_FAIL_ON_LEAK);
    haft_set_hook(scope, (haft_hook){0}); /* its library may be unloaded next */
    atomic_store(&scope->stage, HAFT_SCOPE_CLOSED);
    haft_finalize(); /* whose status speaks of other libraries */
    return failed ? HAFT_ERR_LEAK : callbacks;
}

void haft_scopes_audit_rest(haft_lifetime lifetime)
{
    for (record *each = newest; each; each = each->older)
        if (atomic_load(&each->has_classes) ||
            haft_tables_next_locking(NULL, &(haft_table_choice){lifetime, .scope = &each->scope}))
            audit(each, lifetime);
}
