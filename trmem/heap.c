/* The public calls of the heap. Each goes one of three ways: straight to the backend, to the traced
 * heap, or to the backend with a look at it first, for fault injection and for the tools. */
#include "trmem/heap.h"

#include "base/backend.h"
#include "base/options.h"
#include "finding/record/store.h"
#include "finding/report.h"
#include "trmem/traced.h"
#include "valgrind/annotate.h"

#include <errno.h>

haft_plain_heap haft_heap_shortcut;

static enum {
    UNDECIDED,
    UNTRACED,
    TRACED
} _Atomic mode;

static void follow_options(void)
{
    const haft_backend *const backend = haft_backend_get();
    if (haft_option_value(HAFT_OPTION_TRACE)) {
        haft_traced_follow_options();
        return;
    }
    const bool plain = !haft_faults_wanted() && !haft_tool_watches_memory();
    __atomic_store_n(&haft_heap_shortcut.allocate, plain ? backend->allocate : NULL,
                     __ATOMIC_RELAXED);
    __atomic_store_n(&haft_heap_shortcut.release, backend->release, __ATOMIC_RELAXED);
}

HAFT_RARE static void decide(void)
{
    haft_start();
    haft_options_watch(follow_options);
    const bool traced = haft_option_value(HAFT_OPTION_TRACE);
    if (atomic_exchange(&mode, traced ? TRACED : UNTRACED) == UNDECIDED && traced)
        haft_store_set_phase(HAFT_STORE_RUNNING);
}

bool haft_tracing(void)
{
    if (haft_unlikely(atomic_load(&mode) == UNDECIDED))
        decide();
    return atomic_load(&mode) == TRACED;
}

const char *haft_heap_backend(void)
{
    return haft_backend_get()->name;
}

/* What to ask the backend for, or 0 with errno set if the request must fail. */
static size_t backend_size(size_t size)
{
    if (haft_likely(size <= PTRDIFF_MAX &&
                    __atomic_load_n(&haft_heap_shortcut.allocate, __ATOMIC_RELAXED)))
        return haft_max(size, HAFT_MIN_ALIGNMENT);
    if (size > PTRDIFF_MAX || haft_fault_strikes()) {
        errno = ENOMEM;
        return 0;
    }
    /* The tools align every block, and see an overrun only of the size that they were told. */
    return haft_max(size, haft_tool_watches_memory() ? 1 : HAFT_MIN_ALIGNMENT);
}

void *haft_untraced_malloc(size_t size)
{
    size = backend_size(size);
    return size ? haft_backend_get()->allocate(size) : NULL;
}

void *haft_calloc_at(size_t count, size_t size, haft_mem_class mem_class, const char *file,
                     int line, const char *function)
{
    if (__builtin_mul_overflow(count, size, &size))
        size = SIZE_MAX;
    /* glibc's calloc goes past its thread cache, which costs more than clearing a small block. */
    if (size <= HAFT_SMALL_LIMIT) {
        void *(*const plain)(size_t) =
            __atomic_load_n(&haft_heap_shortcut.allocate, __ATOMIC_RELAXED);
        void *const block = plain ? plain(haft_max(size, HAFT_MIN_ALIGNMENT))
                                  : haft_heap_allocate(size, mem_class, file, line, function,
                                                       __builtin_return_address(0));
        __asm__(""
                : "+r"(size)); /* gcc would inline a string instruction, which is slow to start */
        return block ? memset(block, 0, size) : NULL;
    }
    if (haft_tracing())
        return haft_traced_allocate(size, HAFT_MIN_ALIGNMENT, true, mem_class,
                                    haft_traced_begin(HAFT_THIS_CALL));
    size = backend_size(size);
    return size ? haft_backend_get()->allocate_zeroed(size) : NULL;
}

void *haft_realloc_at(void *block, size_t size, haft_mem_class mem_class, const char *file,
                      int line, const char *function)
{
    if (size == 0) {
        haft_heap_release(block, file, line, function, __builtin_return_address(0));
        return NULL;
    }
    if (!block)
        return haft_heap_allocate(size, mem_class, file, line, function,
                                  __builtin_return_address(0));
    if (haft_tracing())
        return haft_traced_resize(block, size, mem_class, haft_traced_begin(HAFT_THIS_CALL));
    size = backend_size(size);
    return size ? haft_backend_get()->resize(block, size) : NULL;
}

void *haft_aligned_alloc_at(size_t alignment, size_t size, haft_mem_class mem_class,
                            const char *file, int line, const char *function)
{
    if (alignment != 0 && !haft_is_power_of_two(alignment)) {
        errno = EINVAL;
        return NULL;
    }
    if (alignment <= HAFT_MIN_ALIGNMENT)
        return haft_heap_allocate(size, mem_class, file, line, function,
                                  __builtin_return_address(0));
    if (haft_tracing())
        return haft_traced_allocate(size, alignment, false, mem_class,
                                    haft_traced_begin(HAFT_THIS_CALL));
    size = backend_size(alignment > PTRDIFF_MAX / 2 ? SIZE_MAX : size);
    return size ? haft_backend_get()->allocate_aligned(alignment, size) : NULL;
}

char *haft_strdup_at(const char *text, const char *file, int line, const char *function)
{
    if (!text) {
        errno = EINVAL;
        return NULL;
    }
    const size_t size = strlen(text) + 1;
    char *const copy = haft_heap_allocate(size, HAFT_MEM_STRINGS, file, line, function,
                                          __builtin_return_address(0));
    return copy ? memcpy(copy, text, size) : NULL;
}
