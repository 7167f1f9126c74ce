/* jemalloc, tcmalloc and mimalloc have further functions that take a block from malloc, such as
 * sdallocx. A program may reach them in any way and at any time: weakly, from a plugin, by dlsym. A
 * traced block is dealt with here, and any other goes on to the allocator. */
#include "audit/heap/blocks.h"
#include "audit/heap/next.h"
#include "audit/heap/observed.h"
#include "audit/heap/start.h"
#include "audit/hook/hook.h"
#include "audit/memory/context.h"
#include "finding/record/store.h"

/* The block comes first. No function here has more than four further arguments, all integers. */
typedef uintptr_t function(void *block, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

typedef enum purpose {
    FREES,
    TELLS_SIZE, /* or resizes in place, which may leave the size as it is */
    MOVES,
    FAILS,
} purpose;

/* clang-format off */
#define FUNCTIONS(ROW) \
    ROW(free_sized, FREES) ROW(free_aligned_sized, FREES) ROW(cfree, FREES) \
    ROW(malloc_size, TELLS_SIZE) ROW(reallocf, MOVES) \
    ROW(dallocx, FREES) ROW(sdallocx, FREES) ROW(sallocx, TELLS_SIZE) ROW(xallocx, TELLS_SIZE) \
    ROW(rallocx, MOVES) \
    ROW(tc_free, FREES) ROW(tc_cfree, FREES) ROW(tc_free_sized, FREES) ROW(tc_delete, FREES) \
    ROW(tc_free_aligned_sized, FREES) ROW(tc_malloc_size, TELLS_SIZE) ROW(tc_realloc, MOVES) \
    ROW(MallocExtension_GetAllocatedSize, TELLS_SIZE) \
    ROW(mi_free, FREES) ROW(mi_free_size, FREES) ROW(mi_free_aligned, FREES) \
    ROW(mi_free_size_aligned, FREES) ROW(mi_cfree, FREES) ROW(mi_usable_size, TELLS_SIZE) \
    ROW(mi_malloc_size, TELLS_SIZE) ROW(mi_malloc_usable_size, TELLS_SIZE) ROW(mi_expand, FAILS) \
    ROW(mi_realloc, MOVES) ROW(mi_reallocn, MOVES) ROW(mi_reallocf, MOVES) ROW(mi_rezalloc, MOVES) \
    ROW(mi_recalloc, MOVES) ROW(mi_reallocarray, MOVES) ROW(mi_realloc_aligned, MOVES) \
    ROW(mi_realloc_aligned_at, MOVES) ROW(mi_rezalloc_aligned, MOVES) ROW(mi_recalloc_aligned, MOVES)
/* clang-format on */

static void note_use(void)
{
    static atomic_bool noted;
    if (!haft_peek(&noted) && !atomic_exchange(&noted, true))
        haft_store_unchecked(HAFT_GAP_PARTIAL, "blocks from the allocator's own functions",
                             "the program uses functions such as jemalloc's mallocx, and haft "
                             "follows only malloc and its relatives");
}

/* The allocator cannot resize a block of haft's, so it gets a copy that is its own. */
static uintptr_t move(function *real, void *block, const uintptr_t rest[4], haft_caller caller)
{
    void *const copy = audit_copy_untraced(block);
    const uintptr_t moved = copy ? real(copy, rest[0], rest[1], rest[2], rest[3]) : 0;
    if (moved)
        audit_free(block, caller);
    note_use();
    return moved;
}

static uintptr_t serve(purpose wanted, function *real, void *block, const uintptr_t rest[4],
                       haft_caller caller)
{
    /* What such a function moves is no longer counted. */
    if (audit_heap.observes && (wanted == FREES || wanted == MOVES))
        audit_observed_forget(block);
    if (!block || audit_heap_self.busy || !audit_is_traced(block)) {
        /* The allocator also calls these itself, for malloc's blocks. */
        if (block && !audit_heap_self.busy && audit_heap.mode == AUDIT_HEAP_EXACT)
            note_use();
        return real(block, rest[0], rest[1], rest[2], rest[3]);
    }
    if (wanted == FREES)
        audit_free(block, caller);
    return wanted == MOVES        ? move(real, block, rest, caller)
           : wanted == TELLS_SIZE ? audit_usable_size(block)
                                  : 0;
}

#define WRAPPER(name, wanted)                                                                     \
    static function *real_##name;                                                                 \
    static uintptr_t wrap_##name(void *block, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) \
    {                                                                                             \
        return serve(wanted, real_##name, block, (const uintptr_t[]){a, b, c, d}, HAFT_CALLER);   \
    }
FUNCTIONS(WRAPPER)

#define HOOK(name, wanted) AUDIT_HOOK(name),

static void hook_allocator(void)
{
    static const audit_hook hooks[] = {FUNCTIONS(HOOK)};
    audit_heap_start();
    /* The first malloc besides the auditor's is the program's. */
    if (audit_heap_is_traced() && !audit_next_is_glibc())
        audit_hook_by_mark("malloc", hooks, HAFT_COUNT_OF(hooks));
}
AUDIT_WATCH_LIBRARIES(hook_allocator);
