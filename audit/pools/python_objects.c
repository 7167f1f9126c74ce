/* Python cuts objects of up to 512 bytes from arenas that it maps. The line that happens to need a
 * new arena is seldom the one that fills it. So the arenas have a site of their own, and a sample
 * of the objects is moved from there to the lines that made them.
 *
 * Both go through the interpreter's interface for allocators, as tracemalloc does. Its lock is held
 * in all these calls; interpreters with locks of their own can at worst shift a sample. */
#include "audit/heap/start.h"
#include "audit/hook/hook.h"
#include "audit/memory/context.h"
#include "audit/memory/sampling.h"
#include "audit/pools/pool.h"
#include "audit/pools/python_free_lists.h"

#include <errno.h>

enum {
    LARGEST_OBJECT = 512,
    ALIGNMENT = 16,
    LEAST_ARENA = 256 << 10, /* smaller requests are for frames */
    DOMAIN_MEMORY = 1,
    DOMAIN_OBJECTS = 2,
};

/* PyMemAllocatorEx */
typedef struct allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void *(*allocate_zeroed)(void *context, size_t count, size_t size);
    void *(*resize)(void *context, void *block, size_t size);
    void (*release)(void *context, void *block);
} allocator;

/* PyObjectArenaAllocator */
typedef struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *arena, size_t size);
} arena_allocator;

static allocator real;
static arena_allocator real_arenas;
static void (*get_allocator)(int domain, allocator *), (*set_allocator)(int domain, allocator *);
static haft_site_id arena_site;
static int64_t until_sample = AUDIT_ALWAYS_SAMPLED;

HAFT_INLINE bool is_sample(size_t size)
{
    return size <= LARGEST_OBJECT &&
           haft_unlikely((until_sample -= (int64_t)haft_round_up(size, ALIGNMENT)) < 0);
}

static void *note(void *block, size_t size, haft_caller caller)
{
    until_sample =
        (until_sample < -LARGEST_OBJECT ? -LARGEST_OBJECT : until_sample) + audit_pool_sample_gap();
    audit_pool_note(block, haft_round_up(size, ALIGNMENT), AUDIT_SAMPLE_INTERVAL, NULL, arena_site,
                    caller);
    /* Only for a listed block is the free sure to be noticed. */
    if (block && audit_pool_may_know(block))
        audit_free_lists_sampled(block, size);
    return block;
}

static void forget(const void *block)
{
    audit_free_lists_freeing(block);
    audit_pool_forget(block);
}

/* The wrappers only jump to the next four, which therefore have the interpreter for their caller.
 */
__attribute__((noinline)) static void *allocate_sample(void *context, size_t size)
{
    return note(real.allocate(context, size), size, HAFT_CALLER);
}

__attribute__((noinline)) static void *allocate_zeroed_sample(void *context, size_t count,
                                                              size_t size)
{
    return note(real.allocate_zeroed(context, count, size), count * size, HAFT_CALLER);
}

__attribute__((noinline)) static void *resize_slowly(void *context, void *block, size_t size)
{
    forget(block);
    void *const resized = real.resize(context, block, size);
    return until_sample < 0 && size <= LARGEST_OBJECT ? note(resized, size, HAFT_CALLER) : resized;
}

__attribute__((noinline)) static void release_slowly(void *context, void *block)
{
    forget(block);
    real.release(context, block);
}

static void *allocate(void *context, size_t size)
{
    if (is_sample(size))
        return allocate_sample(context, size);
    return real.allocate(context, size);
}

/* Python has checked that the product does not overflow. */
static void *allocate_zeroed(void *context, size_t count, size_t size)
{
    if (is_sample(count * size))
        return allocate_zeroed_sample(context, count, size);
    return real.allocate_zeroed(context, count, size);
}

static void *resize(void *context, void *block, size_t size)
{
    if (is_sample(size) || audit_pool_may_know(block))
        return resize_slowly(context, block, size);
    return real.resize(context, block, size);
}

static void release(void *context, void *block)
{
    if (audit_pool_may_know(block))
        release_slowly(context, block);
    else
        real.release(context, block);
}

/* At the first arena, since only that shows that the interpreter has chosen its own allocator. */
static void begin_sampling(void)
{
    arena_site = audit_labelled(HAFT_SITE_UNKNOWN, "free space among Python's small objects");
    get_allocator(DOMAIN_OBJECTS, &real);
    for (int domain = DOMAIN_MEMORY; domain <= DOMAIN_OBJECTS; domain++) {
        allocator old;
        get_allocator(domain, &old);
        if (old.allocate == real.allocate)
            set_allocator(domain,
                          &(allocator){old.context, allocate, allocate_zeroed, resize, release});
    }
}

static void *allocate_arena(void *context, size_t size)
{
    if (size < LEAST_ARENA || !audit_python_is_present() || !audit_heap_enter())
        return real_arenas.allocate(context, size);
    if (!real.allocate)
        begin_sampling();
    /* The thread is busy, so the mapping is not listed under Python's present line. */
    void *const arena = real_arenas.allocate(context, size);
    const int saved_errno = errno;
    if (arena)
        audit_space_insert(&audit_host_memory, arena, size, size, arena_site);
    audit_heap_leave();
    errno = saved_errno;
    return arena;
}

static void watch_for_python(void)
{
    audit_heap_start();
    if (real_arenas.allocate || !audit_heap_is_traced())
        return;
    const audit_definition setter = audit_find_definition("PyObject_SetArenaAllocator");
    if (!setter.address)
        return;
    void (*const get_arenas)(arena_allocator *) =
        (void *)audit_elf_address_of(&setter.module, "PyObject_GetArenaAllocator");
    get_allocator = (void *)audit_elf_address_of(&setter.module, "PyMem_GetAllocator");
    set_allocator = (void *)audit_elf_address_of(&setter.module, "PyMem_SetAllocator");
    if (!get_arenas || !get_allocator || !set_allocator)
        return;
    audit_free_lists_start(&setter);
    get_arenas(&real_arenas);
    ((void (*)(arena_allocator *))setter.address)(
        &(arena_allocator){real_arenas.context, allocate_arena, real_arenas.release});
}
AUDIT_WATCH_LIBRARIES(watch_for_python);
