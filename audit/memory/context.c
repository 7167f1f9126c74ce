/* Entering and leaving haft, the end of a thread, and the site of what MPI allocates. */
#include "audit/memory/context.h"

#include "audit/memory/resident.h"
#include "audit/memory/stop.h"
#include "base/section.h"

audit_heap_settings audit_heap = {.sees_every_free = true};
HAFT_THREAD_LOCAL audit_heap_thread audit_heap_self;

static pthread_key_t end_key;

static void note_thread_end(void *unused)
{
    (void)unused;
    audit_heap_self.ended = true;
    audit_thread_note_end();
    if (!audit_heap_enter())
        return;
    audit_resident_before_fall(SIZE_MAX); /* glibc is about to purge the thread's stack */
    audit_heap_leave();
}

bool audit_context_start(void)
{
    return pthread_key_create(&end_key, note_thread_end) == 0;
}

bool audit_heap_enter(void)
{
    audit_heap_thread *const self = &audit_heap_self;
    if (!audit_heap_is_traced() || self->busy || haft_lock_any_held())
        return false;
    self->busy = true;
    if (!self->begun && !self->ended)
        self->begun = pthread_setspecific(end_key, self) == 0;
    return true;
}

void audit_heap_leave(void)
{
    audit_heap_thread *const self = &audit_heap_self;
    if (haft_unlikely(self->before_leaving))
        self->before_leaving();
    /* No destructor is sure to run again. */
    if (self->ended)
        haft_thread_end();
    self->busy = false;
}

enum {
    IN_MPI = 1,
    IN_CALLBACK
};

/* MPI has called the program back if the program's code is on the stack below haft's wrapper. It
 * need not be the direct caller: that may be operator new, or strdup. */
static uintptr_t find_callback(haft_stack stack, const haft_return_point *direct,
                               const void *unused)
{
    (void)direct, (void)unused;
    const audit_heap_call *const call = &audit_heap_self.call;
    for (uint32_t i = 0; i < stack.count && stack.frames[i]->module != haft_module_at(&audit_heap);
         i++)
        if (call->is_programs(stack.frames[i]))
            return IN_CALLBACK;
    return IN_MPI;
}

static bool is_callback(haft_caller caller)
{
    static const haft_stack_query query = {.depth = 12, .describe = find_callback};
    const uintptr_t tag = (uintptr_t)&query;
    return (haft_stack_cached(caller, tag) ?: haft_stack_resolve(&caller, tag, &query)) ==
           IN_CALLBACK;
}

haft_site_id audit_site_in_call(haft_caller caller)
{
    audit_heap_call *const call = &audit_heap_self.call;
    if (caller.sp >= call->caller.sp) /* a longjmp has left it */
        call->find_site = NULL;
    if (!call->find_site || is_callback(caller))
        return audit_allocation_site(caller);
    if (!call->site)
        call->site = call->find_site(call);
    return call->site ?: audit_allocation_site(caller);
}
