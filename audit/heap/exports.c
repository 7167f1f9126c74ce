/* The C library's allocation functions. operator new, Fortran's allocate, strdup and the like all
 * come through these. Each is a test and a jump to the program's allocator for a block that is not
 * sampled, and otherwise a jump to a function that can afford a stack frame. Those jumps must be
 * tail calls, so that HAFT_CALLER there is still the program. */
#include "audit/fault/choice.h"
#include "audit/heap/blocks.h"
#include "audit/heap/heap.h"
#include "audit/heap/next.h"
#include "audit/heap/observed.h"
#include "audit/heap/operators.h"
#include "audit/heap/start.h"
#include "audit/memory/sampling.h"
#include "audit/memory/space.h"
#include "base/backend.h"
#include "trmem/fast.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */

#define NOINLINE __attribute__((noinline))

/* Whether a block of this size goes untraced; if so, it is counted towards the next sample. */
HAFT_INLINE bool goes_untraced(size_t size)
{
    if (haft_unlikely(size >= audit_heap_self.until_sample) ||
        haft_unlikely(size >= audit_heap.always_traced))
        return false;
    audit_heap_self.until_sample -= size;
    return true;
}

/* The thread's heap, if the fast paths of exact tracing may be used. */
HAFT_INLINE haft_thread_heap *fast_heap(void)
{
    haft_thread_heap *const heap = haft_this_heap;
    const bool allowed = heap && audit_heap.fast && !audit_heap_self.busy && !haft_locks_held &&
                         !haft_peek(&heap->thread->in_section);
    return haft_likely(allowed) ? heap : NULL;
}

/* A small block, or a work array. NULL if it cannot finish. */
HAFT_INLINE void *allocate_quickly(size_t size, haft_caller caller)
{
    haft_thread_heap *const heap = fast_heap();
    if (haft_unlikely(!heap || audit_heap_self.call.find_site))
        return NULL;
    const bool is_small = haft_likely(size - 1 < HAFT_SMALL_LIMIT);
    if (!is_small && (heap->work_arrays.count < 2 || size >= AUDIT_MEASURED_SIZE))
        return NULL;
    audit_heap_self.busy = true;
    const haft_block wanted = {
        .size = size, .created = audit_allocation_site(caller), .mem_class = audit_operator_family};
    void *const block = audit_choice_is_open(wanted.created) ? NULL
                        : is_small                           ? haft_try_malloc(heap, wanted, true)
                                                             : haft_try_work_array(heap, wanted);
    if (haft_likely(block))
        haft_tally_alloc(heap->tally, haft_block_kind, wanted.created, size);
    audit_heap_self.busy = false;
    return block;
}

/* For the functions that operator new calls. */
HAFT_INLINE void *end_operator(void *block)
{
    audit_operator_family = 0;
    return block;
}

NOINLINE static void *malloc_traced(size_t size)
{
    void *const block = allocate_quickly(size, HAFT_CALLER);
    return end_operator(haft_likely(block) ? block : audit_allocate(size, 0, false, HAFT_CALLER));
}

AUDIT_EXPORT void *malloc(size_t size)
{
    if (haft_likely(goes_untraced(size)))
        return audit_next.unsampled.malloc(size);
    return audit_heap.observes ? audit_observed_malloc(size) : malloc_traced(size);
}

NOINLINE static void *calloc_traced(size_t size)
{
    void *const block = allocate_quickly(size, HAFT_CALLER);
    __asm__("" : "+r"(size)); /* gcc would inline a string instruction, which is slow to start */
    return haft_likely(block) ? memset(block, 0, size) : audit_allocate(size, 0, true, HAFT_CALLER);
}

HAFT_INLINE size_t product(size_t count, size_t size)
{
    return __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size;
}

AUDIT_EXPORT void *calloc(size_t count, size_t size)
{
    const size_t bytes = product(count, size);
    return haft_likely(goes_untraced(bytes)) ? audit_next.unsampled.calloc(count, size)
                                             : calloc_traced(bytes);
}

/* Returns false if it cannot finish. */
HAFT_INLINE bool free_small(void *block, haft_caller caller)
{
    haft_thread_heap *const heap = fast_heap();
    const haft_slab *const slab = haft_slab_of(block);
    if (haft_unlikely(!heap || !slab || haft_peek(&audit_heap_release_hook)))
        return false;
    /* The record and the guards arrive while the stack is looked up. */
    __builtin_prefetch(haft_slab_record(slab, block), 1);
    __builtin_prefetch((char *)block - HAFT_SLAB_GUARD);
    __builtin_prefetch((char *)block + slab->slot_size - HAFT_SLAB_GRAIN, 1);
    audit_heap_self.busy = true;
    const haft_site_id site = haft_site_here(caller, HAFT_SITE_UNKNOWN, audit_heap.free_depth);
    haft_block was;
    const haft_block_state found = haft_try_free(heap, block, site, &was, true);
    if (haft_likely(found == HAFT_BLOCK_LIVE))
        haft_tally_free(heap->tally, haft_block_kind, was.created, was.size);
    else if (found == HAFT_BLOCK_FREED)
        haft_report_racing_free(block, site);
    if (found == HAFT_BLOCK_LIVE && haft_unlikely(was.mem_class != audit_operator_family))
        audit_judge_mismatch(
            (haft_block){block, was.size, .created = was.created, .mem_class = was.mem_class},
            false, caller);
    audit_heap_self.busy = false;
    return found != HAFT_BLOCK_FOREIGN;
}

/* The same for a work array. */
HAFT_INLINE bool free_work_array(void *block, haft_caller caller)
{
    haft_thread_heap *const heap = fast_heap();
    haft_large *const record =
        heap && heap->work_arrays.count ? haft_large_map_latest(block) : NULL;
    if (!record || record->size >= AUDIT_MEASURED_SIZE ||
        record->mem_class != audit_operator_family || haft_peek(&audit_heap_release_hook))
        return false;
    audit_heap_self.busy = true;
    const haft_site_id site = haft_site_here(caller, HAFT_SITE_UNKNOWN, audit_heap.depth);
    audit_spaces_look_for_peak(record->size);
    const bool freed = haft_try_free_work_array(heap, record, site);
    if (freed)
        haft_tally_free(heap->tally, haft_block_kind, record->created, record->size);
    audit_heap_self.busy = false;
    return freed;
}

NOINLINE static void free_traced(void *block)
{
    if (haft_unlikely((uintptr_t)__builtin_return_address(0) - audit_heap.loader_start <
                      audit_heap.loader_size))
        haft_loader_epoch++;
    if (haft_unlikely(!free_small(block, HAFT_CALLER)) && !free_work_array(block, HAFT_CALLER))
        audit_free(audit_check_partner(block, false, HAFT_CALLER), HAFT_CALLER);
    audit_operator_family = 0;
}

HAFT_INLINE bool can_free_directly(const void *block)
{
    return haft_likely(!audit_heap.sees_every_free) &&
           haft_likely(!haft_peek(&audit_heap_release_hook)) && !audit_sample_covers(block);
}

AUDIT_EXPORT void free(void *block)
{
    if (can_free_directly(block))
        audit_next.free(block);
    else if (audit_heap.observes)
        audit_observed_free(block);
    else if (block)
        free_traced(block);
}

NOINLINE static void *realloc_traced(void *block, size_t size)
{
    const haft_slab *const slab = haft_slab_of(block);
    const haft_slot_record *const record = slab ? haft_slab_record(slab, block) : NULL;
    const haft_slot_state old = record ? record->state : (haft_slot_state){0};
    const bool simple =
        !block || (old.live && !old.mem_class && !haft_peek(&audit_heap_release_hook));
    void *const moved = simple ? allocate_quickly(size, HAFT_CALLER) : NULL;
    if (!moved)
        return audit_resize(audit_check_partner(block, true, HAFT_CALLER), size, HAFT_CALLER);
    if (!block)
        return moved;
    size = haft_min(size, old.size);
    __asm__("" : "+r"(size)); /* as in calloc */
    memcpy(moved, block, size);
    if (!free_small(block, HAFT_CALLER))
        audit_free(block, HAFT_CALLER);
    return moved;
}

AUDIT_EXPORT void *realloc(void *block, size_t size)
{
    if (!block && goes_untraced(size))
        return audit_next.unsampled.malloc(size);
    if (audit_heap.observes && can_free_directly(block) && goes_untraced(size))
        return audit_next.unsampled.realloc(block, size);
    return realloc_traced(block, size);
}

AUDIT_EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
    audit_next_find();
    return audit_next.first_realloc(block, product(count, size));
}

AUDIT_EXPORT size_t malloc_usable_size(void *block)
{
    audit_next_find();
    return block && audit_is_traced(block) ? audit_usable_size(block)
                                           : audit_next.malloc_usable_size(block);
}

/* What the program's allocator makes of an alignment that is no power of two differs from one to
 * the next. So it is asked, for a block of no size. */
static bool accepts(void *(*allocate)(size_t, size_t), size_t alignment)
{
    void *const trial = allocate(alignment, 0);
    audit_next.free(trial);
    return trial;
}

NOINLINE static void *allocate_aligned(size_t alignment, size_t size)
{
    size_t rounded = HAFT_MIN_ALIGNMENT;
    while (rounded < alignment && rounded <= PTRDIFF_MAX)
        rounded *= 2;
    return end_operator(audit_allocate(size, rounded, false, HAFT_CALLER));
}

AUDIT_EXPORT void *memalign(size_t alignment, size_t size)
{
    audit_heap_start();
    if (!haft_is_power_of_two(alignment) && !accepts(audit_next.memalign, alignment))
        return NULL;
    return allocate_aligned(alignment, size);
}

AUDIT_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    audit_heap_start();
    if (!haft_is_power_of_two(alignment) && !accepts(audit_next.aligned_alloc, alignment))
        return NULL;
    return allocate_aligned(alignment, size);
}

AUDIT_EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
    if (!haft_is_power_of_two(alignment) || alignment < sizeof(void *))
        return EINVAL;
    if (goes_untraced(size))
        return audit_next.unsampled.posix_memalign(result, alignment, size);
    void *const block = end_operator(audit_allocate(size, alignment, false, HAFT_CALLER));
    if (block)
        *result = block;
    return block ? 0 : ENOMEM;
}

AUDIT_EXPORT void *valloc(size_t size)
{
    return allocate_aligned((size_t)getpagesize(), size);
}

AUDIT_EXPORT void *pvalloc(size_t size)
{
    const size_t page = (size_t)getpagesize();
    return allocate_aligned(page, size > PTRDIFF_MAX ? size : haft_round_up(size, page));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
