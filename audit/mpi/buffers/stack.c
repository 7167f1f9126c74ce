/* Two stack pointers can be compared only if they are on one stack. The earlier one may be another
 * thread's, and either may be a fiber's, whose stack can even be an array on the thread's own. */
#include "audit/mpi/buffers/stack.h"

#include "finding/site/loader.h"
#include "finding/site/stack.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>

static bool is_in_libc(const haft_return_point *frame)
{
    haft_loaded module;
    return haft_loader_find(frame->address, &module) && strstr(module.name, "/libc.so");
}

/* A thread begins with two frames of the C library, and a fiber with at most one. The main thread
 * has _start outside those. Results count from 1, since 0 is not cached. */
static uintptr_t describe_base(haft_stack stack, const haft_return_point *direct, const void *none)
{
    (void)direct, (void)none;
    uint32_t of_libc = 0;
    for (uint32_t i = 1; i <= haft_min(stack.count, 3); i++)
        of_libc += is_in_libc(stack.frames[stack.count - i]);
    return 1 + (of_libc >= 2 && stack.count < HAFT_STACK_LIMIT);
}

bool stack_is_unwound_from(uintptr_t then, const haft_caller *now)
{
    static const haft_stack_query query = {.depth = HAFT_STACK_LIMIT, .describe = describe_base};
    static _Thread_local void *lowest;
    static _Thread_local size_t size;
    pthread_attr_t attributes;
    if (!lowest && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    if (then < (uintptr_t)lowest || now->sp > (uintptr_t)lowest + size ||
        haft_stack_resolve(now, (uintptr_t)&query, &query) == 1)
        return false;
    /* The main thread's range is only what it may grow to, and other mappings can lie in that.
     * This call does nothing, but fails if there is a gap. */
    const uintptr_t page = then & ~(getauxval(AT_PAGESZ) - 1);
    return msync((void *)page, now->sp - page, MS_ASYNC) == 0;
}
