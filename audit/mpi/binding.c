/* The auditor's ways in: a module has been loaded, a symbol is first called, the process ends. */
#include "audit/mpi/binding.h"

#include "audit/hook/hook.h"
#include "audit/mpi/calls/gate.h"
#include "audit/mpi/lifecycle.h"
#include "audit/mpi/calls/plan.h"
#include "audit/mpi/calls/wrappers.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* Recursive, because starting the auditor calls MPI, which may call itself through a wrapper. Never
 * call dlopen or dlsym under it: a constructor that calls MPI holds the loader's lock. */
static pthread_mutex_t binding = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static atomic_bool auditing;

static audit_handler bind_and_call;

static audit_word pass_on(audit_call *call)
{
    return audit_call_with(call, call->arguments, AUDIT_MOST_PARAMETERS);
}

static void bind_entry(size_t number)
{
    audit_entry *entry = &audit_entries[number];
    if (!atomic_exchange(&audit_gate.in_use, true))
        auditing = audit_gate.abi && audit_start();
    audit_handler *handler = pass_on;
    if (auditing) {
        const char *name = audit_wrapper_name(number);
        name += name[0] == 'P';
        handler = audit_plan_bind(entry, (audit_row)(number / 2));
        if (audit_buffers_wrap)
            handler = audit_buffers_wrap(entry, name, handler);
        if (audit_heap_wrap)
            handler = audit_heap_wrap(entry, name, handler);
        handler = audit_late_wrap(entry, handler);
    }
    /* Pairs with the acquire in each wrapper. */
    atomic_store_explicit(&entry->handler, handler, memory_order_release);
}

__attribute__((cold)) static audit_word bind_and_call(audit_call *call)
{
    int saved_errno = errno;
    pthread_mutex_lock(&binding);
    if (call->entry->handler == bind_and_call)
        bind_entry((size_t)(call->entry - audit_entries));
    pthread_mutex_unlock(&binding);
    errno = saved_errno;
    return call->entry->handler(call);
}

static void look_for_mpi(void)
{
    audit_gate_attach(bind_and_call);
}
AUDIT_WATCH_LIBRARIES(look_for_mpi);

static void end(int status, void *unused)
{
    (void)unused;
    if (auditing)
        audit_end(status);
}

/* This runs before libc registers the handler that calls destructors, so `end` runs after them
 * all. atexit would tie it to this library's own destructor. */
__attribute__((constructor)) static void begin(void)
{
    on_exit(end, NULL);
}
