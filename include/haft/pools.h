/** @file
 *  Tells `haft run --heap` and `haft record` about the blocks of a program's own allocator, so that
 *  reports name the lines that took them, and not only the one that made the pool.
 *
 *  This header stands alone: it needs no library, and may be copied into a project. Without haft,
 *  each call is one test of a variable. Any thread may call, and errno is kept. haft never reads or
 *  writes a block. */
#ifndef HAFT_POOLS_H
#define HAFT_POOLS_H

#include <errno.h>
#include <stddef.h>

#if defined(__linux__) && defined(__GNUC__)
#include <sys/auxv.h>
#endif

/* The next three definitions are private. Programs are compiled with them, so they never change. */
#define HAFT_POOLS_KEY 0x68616674UL

struct haft_pool_listener {
    void (*taken)(const void *block, size_t size, const char *label);
    void (*freed)(const void *block);
    void (*emptied)(const void *start, size_t size);
};

/* haft answers getauxval for a key that the kernel does not have. A weak symbol would not do, since
 * the linker makes it null for good in a program that is not position-independent. */
static inline const struct haft_pool_listener *haft_note_listener(void)
{
#if defined(__linux__) && defined(__GNUC__)
    static unsigned long known; /* 1 for none */
    unsigned long found = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (__builtin_expect(found == 1, 1))
        return NULL;
    if (!found) {
        const int saved_errno = errno;
        found = getauxval(HAFT_POOLS_KEY);
        errno = saved_errno;
        __atomic_store_n(&known, found ? found : 1, __ATOMIC_RELAXED);
    }
#ifdef __cplusplus
    return reinterpret_cast<const haft_pool_listener *>(found);
#else
    return (const struct haft_pool_listener *)found;
#endif
#else
    return NULL;
#endif
}

/** Says that the pool has handed out @p size bytes at @p block. @p label may be NULL, and is
 *  copied. A null or empty block is ignored, and one that overlaps earlier blocks replaces them. */
static inline void haft_note_alloc(const void *block, size_t size, const char *label)
{
    const struct haft_pool_listener *const listener = haft_note_listener();
    if (listener)
        listener->taken(block, size, label);
}

/** Says that the block which starts at @p block is going back to the pool. Call it before another
 *  thread can take the block. An unknown address is ignored. */
static inline void haft_note_free(const void *block)
{
    const struct haft_pool_listener *const listener = haft_note_listener();
    if (listener)
        listener->freed(block);
}

/** The same for all blocks in a range, as when an arena is reset or freed. */
static inline void haft_note_free_range(const void *start, size_t size)
{
    const struct haft_pool_listener *const listener = haft_note_listener();
    if (listener)
        listener->emptied(start, size);
}

#endif
