/* Tells Memcheck and the sanitizers which memory may be used. Memcheck is reached through client
 * requests, which are a few idle instructions elsewhere, and the sanitizers through weak
 * symbols. Nothing is linked. */
#include "valgrind/annotate.h"

#include <stdint.h>

#if HAFT_HAVE_VALGRIND
#include <valgrind/memcheck.h>
#define MEMCHECK(request) request
#define ANSWER_TO(request) (request)
#else
#define MEMCHECK(request) (void)0
#define ANSWER_TO(request) 0
#endif

#define MAYBE_UNUSED __attribute__((unused))
#define WEAK __attribute__((weak, visibility("default")))
WEAK void __asan_poison_memory_region(const volatile void *start, size_t size);
WEAK void __asan_unpoison_memory_region(const volatile void *start, size_t size);
WEAK void __lsan_register_root_region(const void *start, size_t size);
WEAK void __lsan_unregister_root_region(const void *start, size_t size);
WEAK void __tsan_init(void);

/* Valgrind's profilers do not know this request, and should see the paths that users run. */
static bool under_memcheck(void)
{
    return ANSWER_TO(VALGRIND_GET_VBITS("", &(char){0}, 1)) != 0;
}

bool haft_tool_watches_memory(void)
{
    return under_memcheck() || __asan_poison_memory_region || __lsan_register_root_region;
}

bool haft_tool_owns_malloc(void)
{
    return ANSWER_TO(RUNNING_ON_VALGRIND) || haft_tool_watches_memory() || __tsan_init;
}

void haft_tool_forbid(const void *start, size_t size)
{
    MEMCHECK(VALGRIND_MAKE_MEM_NOACCESS(start, size));
    if (__asan_poison_memory_region)
        __asan_poison_memory_region(start, size);
}

void haft_tool_allow(const void *start, size_t size)
{
    MEMCHECK(VALGRIND_MAKE_MEM_DEFINED(start, size));
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(start, size);
}

void haft_tool_allow_unwritten(const void *start, size_t size)
{
    haft_tool_allow(start, size);
    MEMCHECK(VALGRIND_MAKE_MEM_UNDEFINED(start, size));
}

void haft_tool_add_roots(const void *start, size_t size)
{
    if (__lsan_register_root_region)
        __lsan_register_root_region(start, size);
}

void haft_tool_remove_roots(const void *start, size_t size)
{
    if (__lsan_unregister_root_region)
        __lsan_unregister_root_region(start, size);
}

void haft_tool_block_allocated(const void *block, size_t size)
{
    MEMCHECK(VALGRIND_MALLOCLIKE_BLOCK(block, size, 0, 0));
    haft_tool_allow_unwritten(block, size);
}

void haft_tool_block_freed(const void *block, size_t size)
{
    MEMCHECK(VALGRIND_FREELIKE_BLOCK(block, 0));
    haft_tool_forbid(block, size);
}

bool haft_tool_hide_wrapper(const void *wrapper MAYBE_UNUSED, size_t size MAYBE_UNUSED)
{
    MEMCHECK(VALGRIND_RESIZEINPLACE_BLOCK(wrapper, size, 1, 0));
    return under_memcheck();
}

void haft_tool_show_wrapper(const void *wrapper MAYBE_UNUSED, size_t size MAYBE_UNUSED)
{
    MEMCHECK(VALGRIND_RESIZEINPLACE_BLOCK(wrapper, 1, size, 0));
}

void haft_tool_pool_created(const void *pool MAYBE_UNUSED, size_t red_zone MAYBE_UNUSED)
{
    MEMCHECK(VALGRIND_CREATE_MEMPOOL(pool, red_zone, 0));
}

void haft_tool_object_allocated(const void *pool MAYBE_UNUSED, const void *object, size_t size)
{
    MEMCHECK(VALGRIND_MEMPOOL_ALLOC(pool, object, size));
    haft_tool_allow_unwritten(object, size);
}

void haft_tool_object_freed(const void *pool MAYBE_UNUSED, const void *object, size_t size)
{
    MEMCHECK(VALGRIND_MEMPOOL_FREE(pool, object));
#if HAFT_HAVE_VALGRIND && __VALGRIND_MAJOR__ == 3 && __VALGRIND_MINOR__ < 27
    /* These releases' totals count a pool's allocations but not its frees, so a clean program would
     * seem to leak. They do count a free that Memcheck refuses. */
    MEMCHECK(VALGRIND_DISABLE_ERROR_REPORTING);
    MEMCHECK(VALGRIND_FREELIKE_BLOCK(object, 0));
    MEMCHECK(VALGRIND_ENABLE_ERROR_REPORTING);
#endif
    haft_tool_forbid(object, size);
}

void haft_tool_pool_destroyed(const void *pool MAYBE_UNUSED)
{
    MEMCHECK(VALGRIND_DESTROY_MEMPOOL(pool));
}

void haft_tool_object_lost(const void *pool MAYBE_UNUSED, const void *object, size_t size,
                           size_t count)
{
    /* Memcheck sorts the whole pool for each move. */
    enum {
        MOST_MOVED = 2000
    };
    /* Far above all that Valgrind gives a program, so no pointer leads there. */
    static _Atomic uintptr_t nowhere = (uintptr_t)(UINT64_C(1) << 46);

    haft_tool_forbid(object, size); /* or it would count as a root, being in a mapping */
    if (count <= MOST_MOVED && nowhere != 0 && under_memcheck())
        MEMCHECK(VALGRIND_MEMPOOL_CHANGE(pool, object, (nowhere += size) - size, size));
}

/* A pointer left in a dead frame or a scratch register would make its object "still reachable".
 * Passing six zeros overwrites the argument registers. */
__attribute__((noinline)) static void wipe_stack(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,
                                                 uintptr_t e, uintptr_t f)
{
    volatile uintptr_t frame[2048];
    for (size_t i = 0; i < sizeof frame / sizeof *frame; i++)
        frame[i] = a | b | c | d | e | f;
}

void haft_tool_check_leaks(void)
{
    if (!under_memcheck())
        return;
    volatile uintptr_t zero = 0;
    wipe_stack(zero, zero, zero, zero, zero, zero);
    MEMCHECK(VALGRIND_DO_ADDED_LEAK_CHECK);
}

void haft_tool_print(MAYBE_UNUSED const char *message)
{
    MEMCHECK(VALGRIND_PRINTF("%s", message));
}
