/* Spaces. A space is one kind of memory, and a block is a range of it with the site that took it.
 * Whatever sees memory come and go says only that, and its blocks then have their place in the
 * totals, the peak, the history and the growth of a report. To follow a further kind of memory,
 * write one file with a space and the wrappers of its functions:
 *
 *     static audit_space pool = AUDIT_SPACE("pool-memory", AUDIT_COUNT_ALL);
 *     static void *(*real_pool_take)(size_t size);
 *     static void (*real_pool_give)(void *block);
 *
 *     static void *wrap_pool_take(size_t size)
 *     {
 *         void *const block = real_pool_take(size);
 *         if (block)
 *             audit_space_add(&pool, block, size, HAFT_CALLER);
 *         return block;
 *     }
 *
 *     static void wrap_pool_give(void *block)
 *     {
 *         audit_space_remove(&pool, block, audit_space_bytes_from(&pool, block));
 *         real_pool_give(block);
 *     }
 *
 *     AUDIT_HOOK_LIBRARY("pool_take", AUDIT_HOOK(pool_take), AUDIT_HOOK(pool_give));
 *
 * Memory that is not the host's is counted in an account of its own, which has its own peak (see
 * finding/record/totals.h). Blocks of such an account that are live at exit are leaks.
 *
 * A block stays where it is, and is never read or written. */
#ifndef HAFT_AUDIT_MEMORY_SPACE_H
#define HAFT_AUDIT_MEMORY_SPACE_H

#include "finding/record/totals.h"
#include "trmem/regions.h"

typedef enum audit_counting {
    AUDIT_COUNT_ALL,
    /* Only the pages that are resident, so that untouched address space does not pass for use. haft
     * has no thread of its own to ask the kernel with; it does so at each step of the history, and
     * before memory is given back. */
    AUDIT_COUNT_RESIDENT,
} audit_counting;

/* In static storage. */
typedef struct audit_space {
    haft_regions blocks;
    const char *kind; /* as reports name it */
    audit_counting counting;
    bool has_handles; /* its blocks are listed at their handles, as ranges of one byte */
    struct audit_space *older;
} audit_space;

#define AUDIT_SPACE(name, how)            \
    {                                     \
        .kind = (name), .counting = (how) \
    }

/* Anonymous mappings, and the heap's large blocks. */
extern HAFT_HIDDEN audit_space audit_host_memory;
#define AUDIT_MEASURED_SIZE ((size_t)1 << 20)

/* Whether a new block of the heap belongs there. One from AUDIT_MEASURED_SIZE up does; and one from
 * a sixteenth of that, while the heap counts more than was ever resident. The second function tells
 * what was decided for the block of @p size bytes around @p inner. */
bool audit_space_should_measure(size_t size);
bool audit_space_measures(const void *inner, size_t size);

/* Windows and other shared segments, in the one process of their host that they count for. */
extern HAFT_HIDDEN audit_space audit_shared_memory;

/* These three keep errno, and do nothing for memory that haft itself takes. A new block replaces
 * whatever was listed in its range. Remove a range before it is given back; it may be any part of
 * any blocks. The third tells the bytes from @p address to the end of its block, or 0. */
void audit_space_add(audit_space *space, const void *start, size_t size, haft_caller caller);
void audit_space_remove(audit_space *space, const void *start, size_t size);
size_t audit_space_bytes_from(const audit_space *space, const void *address);

/* The same for a range whose pages are about to be given back, while its blocks stay. */
void audit_space_purge(audit_space *space, const void *start, size_t size);

/* Adding and removing for a thread that has entered, and that moves a block: @p touched of its
 * bytes are known to be in use, which is what the second returns. */
void audit_space_insert(audit_space *space, const void *start, size_t size, size_t touched,
                        haft_site_id site);
size_t audit_space_forget(audit_space *space, const void *start, size_t size);

/* ---- Whole blocks, of any account. These need a thread that has entered. ---- */

/* As audit_heap_enter, but also where the heap is not followed. audit_heap_leave ends it. */
bool audit_space_enter(void);

/* A block's flags, beside those of its total such as HAFT_TOTAL_POOLED. */
enum {
    AUDIT_BLOCK_TOTAL_FLAGS = 0xff,
    AUDIT_BLOCK_RESIDENT = 1 << 8,   /* counted as AUDIT_COUNT_RESIDENT says */
    AUDIT_BLOCK_BORROWED = 1 << 9,   /* its bytes are taken off the block around it */
    AUDIT_BLOCK_UNCOUNTED = 1 << 10, /* only listed */
};

/* Lists @p block, which counts with its `touched` bytes under its own `kind` and `account`. Its
 * `number` is the caller's. This and audit_space_take first take a step of the history, if one is
 * due, so a step tells what had been held since the change before it. */
void audit_space_put(audit_space *space, haft_region block);

/* Both copy the block that holds @p address, if there is one. The second removes it, if it also
 * starts there. */
bool audit_space_find(const audit_space *space, uintptr_t address, haft_region *block);
bool audit_space_take(audit_space *space, uintptr_t address, haft_region *block);

/* Removes each block for which @p goes, which runs under the index's lock, returns true. */
void audit_space_sweep(audit_space *space, bool (*goes)(const haft_region *block, void *argument),
                       void *argument);

/* A block that a pool hands out from inside a block of any space. It has that block's kind and
 * account, counts in its place, and goes when that does. With no such block it is the host's. */
void audit_pool_add(const void *start, size_t size, haft_site_id site);
void audit_pool_remove(const void *start, size_t size);

typedef struct audit_pool_block {
    const void *start;
    size_t size;
    size_t weight; /* the bytes that it stands for, as a sample */
    haft_site_id site;
    haft_site_id lender; /* if known, the site of host memory that counts for that much less */
    bool needs_lender;   /* without that, or a block around it, it is left out */
} audit_pool_block;

/* audit_pool_add in full. Returns whether the block was listed. */
bool audit_pool_put(const audit_pool_block *given);

/* The size of the pool's block that starts at @p start, or 0. */
size_t audit_pool_size_at(const void *start);

/* Before memory is given back: looks, if what has been touched since could make a new peak. */
void audit_spaces_look_for_peak(size_t bytes);

/* For haft_totals_start_heap. */
void audit_spaces_look(bool falling);

#endif
