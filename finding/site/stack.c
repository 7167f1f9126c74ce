/* libunwind is twenty times faster than backtrace, but it also defines the C++ unwinder's symbols,
 * and breaks pthread_exit if it comes first in the lookup order. So it is opened privately, and
 * never linked. */
#include "finding/site/stack.h"

#include "base/section.h"
#include "valgrind/annotate.h"

#include <dlfcn.h>
#include <execinfo.h>

/* Room for haft's own frames, which come first and are dropped. */
enum {
    OWN_FRAMES = 12
};

typedef int unwinder(void **addresses, int limit);

static _Atomic(unwinder *) unwind;

static int find_no_frames(void **addresses, int limit)
{
    (void)addresses, (void)limit;
    return 0;
}

void haft_stack_prepare(void)
{
    if (atomic_load(&unwind) || haft_lock_any_held())
        return;
    /* In a static executable libunwind would meet a second C library, and backtrace aborts during
     * the first constructors and the last destructors. */
    if (!dlsym(RTLD_DEFAULT, "backtrace")) {
        atomic_store(&unwind, find_no_frames);
        return;
    }
    /* libunwind probes the stack with system calls, which Memcheck reports as errors. */
    void *const library =
        haft_tool_watches_memory() ? NULL : dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    unwinder *found = library ? (unwinder *)dlsym(library, "unw_backtrace") : NULL;
    if (!found)
        found = backtrace;
    void *address;
    found(&address, 1); /* the first call may load further libraries */
    atomic_store(&unwind, found);
}

uint32_t haft_stack_capture(const void *first, void **addresses, uint32_t depth)
{
    depth = (uint32_t)haft_min(depth, HAFT_STACK_LIMIT);
    if (depth == 0)
        return 0;
    haft_stack_prepare();

    void *all[OWN_FRAMES + HAFT_STACK_LIMIT];
    size_t count = 0, start = 0;
    if (depth > 1 && atomic_load(&unwind)) {
        /* Fork waits for sections, so a child never inherits the unwinder's locks. */
        haft_thread *const section = haft_section_enter();
        const int found = atomic_load(&unwind)(all, (int)(OWN_FRAMES + depth));
        haft_section_leave(section);
        count = found > 0 ? (size_t)found : 0;
    }
    while (start < count && all[start] != first)
        start++;
    if (start == count) {
        addresses[0] = (void *)first;
        return 1;
    }
    count = haft_min(count - start, depth);
    memcpy(addresses, &all[start], count * sizeof *addresses);
    return (uint32_t)count;
}
