/* A block is either traced, and trmem's, or the program's allocator's. With sampling most are the
 * latter. In exact mode only those are that the C library takes while haft is at work; they are
 * listed here, so that any other pointer is known to be a mistake. */
#include "audit/heap/blocks.h"

#include "audit/fault/guards.h"
#include "audit/heap/counting.h"
#include "audit/heap/heap.h"
#include "audit/heap/mappings.h"
#include "audit/heap/next.h"
#include "audit/heap/observed.h"
#include "audit/heap/operators.h"
#include "audit/heap/refusals.h"
#include "audit/heap/start.h"
#include "audit/memory/sampling.h"
#include "audit/memory/space.h"
#include "base/backend.h"
#include "base/section.h"
#include "trmem/traced.h"

#include <errno.h>
#include <sys/auxv.h>

_Atomic(audit_release_hook *) audit_heap_release_hook;

enum {
    UNTRACED_ROWS = 512,
    UNTRACED_IN_ROW = 8
};

/* Not uthash: it is used with any lock held, and from inside malloc. */
static _Atomic(void *) untraced[UNTRACED_ROWS][UNTRACED_IN_ROW];
static atomic_bool untraced_overflowed;

static bool replace_untraced(const void *block, void *old, void *new)
{
    _Atomic(void *) *const row = untraced[haft_mix((uintptr_t)block) % UNTRACED_ROWS];
    for (size_t i = 0; i < UNTRACED_IN_ROW; i++)
        if (haft_peek(&row[i]) == old &&
            atomic_compare_exchange_strong(&row[i], &(void *){old}, new))
            return true;
    return false;
}

static bool lists_untraced(void)
{
    return audit_heap.mode < AUDIT_HEAP_OFF || audit_heap.mode == AUDIT_HEAP_EXACT;
}

static void *list_untraced(void *block)
{
    if (block && lists_untraced() && !replace_untraced(block, NULL, block))
        atomic_store(&untraced_overflowed, true);
    return block;
}

void audit_untraced_each(haft_pages_visitor *visit, void *argument)
{
    for (size_t row = 0; audit_all_blocks_known() && row < UNTRACED_ROWS; row++)
        for (size_t i = 0; i < UNTRACED_IN_ROW; i++)
            if (haft_peek(&untraced[row][i]))
                visit(untraced[row][i], audit_next.malloc_usable_size(untraced[row][i]), argument);
}

bool audit_all_blocks_known(void)
{
    /* Another allocator has functions of its own, such as mallocx, whose blocks free also takes. */
    return audit_heap.mode == AUDIT_HEAP_EXACT && audit_next_is_glibc() &&
           !atomic_load(&untraced_overflowed);
}

static bool is_surely_untraced(void *block)
{
    return audit_heap.mode < AUDIT_HEAP_SAMPLED || audit_heap.observes ||
           (audit_heap.mode == AUDIT_HEAP_SAMPLED
                ? !audit_sample_covers(block) && !audit_heap.sees_every_free
                : !haft_slab_of(block) && replace_untraced(block, block, block));
}

/* For the start of a sampled block whose memory has been given back. It is an untraced block by now
 * only if glibc has put a size before it, where haft left zeros. */
static bool may_be_reused(const size_t *pointer)
{
    if (!audit_next_is_glibc() || audit_heap.mode == AUDIT_HEAP_EXACT ||
        !audit_sample_covers(pointer))
        return true;
    const uintptr_t page = (uintptr_t)(pointer - 1) & -haft_page_size();
    const bool is_unmapped = mincore((void *)page, 1, &(unsigned char){0}) != 0 && errno == ENOMEM;
    return !is_unmapped && pointer[-1];
}

/* As haft_block_identify, but HAFT_BLOCK_FOREIGN is one of the allocator's own, and a pointer that
 * is nobody's is HAFT_BLOCK_FREED_INTERIOR. */
static haft_block_state identify(void *pointer, haft_block *block)
{
    if (is_surely_untraced(pointer))
        return HAFT_BLOCK_FOREIGN;
    const haft_block_state state = haft_block_identify(pointer, block);
    if (state != HAFT_BLOCK_FOREIGN && !block->given_back)
        return state;
    if (!audit_all_blocks_known() && !haft_slab_of(pointer) && may_be_reused(pointer))
        return HAFT_BLOCK_FOREIGN;
    return state == HAFT_BLOCK_FOREIGN ? HAFT_BLOCK_FREED_INTERIOR : state;
}

bool audit_is_traced(void *pointer)
{
    return identify(pointer, &(haft_block){0}) != HAFT_BLOCK_FOREIGN;
}

static void *allocate_untraced(size_t size, size_t alignment, bool zeroed)
{
    return list_untraced(audit_next_allocate(size, alignment, zeroed));
}

static void free_untraced(void *block)
{
    if (lists_untraced())
        replace_untraced(block, block, NULL);
    else if (!audit_heap.observes &&
             audit_sample_covers(block)) /* a traced block began here once */
        audit_sample_cover(block, 1, false);
    audit_next_release(block);
}

/* As audit_heap_enter, also for a call that comes before the mode is decided. */
static bool enter(void)
{
    if (haft_unlikely(!audit_heap_is_traced())) {
        audit_heap_start();
        if (audit_heap.mode == AUDIT_HEAP_OFF)
            audit_heap_self.until_sample = SIZE_MAX;
    }
    return audit_heap_enter();
}

static void *allocate_traced(size_t size, size_t alignment, bool zeroed, haft_caller caller)
{
    haft_block block = {
        .size = size, .created = audit_site_of(caller), .mem_class = audit_operator_family};
    if (!audit_guards_allocate(&block, haft_max(alignment, HAFT_MIN_ALIGNMENT), zeroed))
        return NULL;
    audit_count_in(&block, 0);
    return block.start;
}

static void *or_refused(void *block, size_t size, haft_caller caller, int errno_before)
{
    audit_refusal_check(block, size, caller);
    errno = block ? errno_before : ENOMEM;
    return block;
}

void *audit_allocate(size_t size, size_t alignment, bool zeroed, haft_caller caller)
{
    const int saved_errno = errno;
    if (haft_unlikely(audit_heap.mode == AUDIT_HEAP_UNSTARTED))
        audit_heap_start();
    if (audit_heap.observes)
        return audit_observed_allocate(size, alignment, zeroed, caller);
    if (!enter())
        return allocate_untraced(size, alignment, zeroed);
    void *const block = audit_sample_new(size) ? allocate_traced(size, alignment, zeroed, caller)
                                               : allocate_untraced(size, alignment, zeroed);
    audit_heap_leave();
    return or_refused(block, size, caller, saved_errno);
}

static void free_traced(void *pointer, haft_site_id site)
{
    haft_block block = {0};
    haft_block_state state = identify(pointer, &block);
    if (state == HAFT_BLOCK_FOREIGN) {
        free_untraced(pointer);
        return;
    }
    if (state == HAFT_BLOCK_LIVE) {
        const haft_block was = block;
        const size_t touched = audit_count_out(&was);
        state = audit_guards_free(&was, site, &block);
        if (state == HAFT_BLOCK_LIVE)
            return;
        if (was.size < AUDIT_MEASURED_SIZE) /* another thread freed it, and counted it too */
            audit_count_in(&was, touched);
    }
    haft_report_bad_free(pointer, state, &block, site);
}

/* Whether the hook keeps the block. It runs with the thread not busy, since it may call MPI. */
static bool is_kept(void *pointer, audit_release how, haft_caller caller)
{
    audit_release_hook *const hook = atomic_load(&audit_heap_release_hook);
    if (!hook || audit_heap_self.busy || haft_lock_any_held())
        return false;
    const size_t size = audit_usable_size(pointer);
    return size && hook(pointer, size, how, caller.return_address);
}

/* Few frames are kept for a valid free of a small block, and all for any other. */
static haft_site_id site_of_free(void *pointer, haft_caller caller)
{
    haft_block block = {0};
    const haft_slab *const slab = haft_slab_of(pointer);
    const bool sound = slab && haft_slab_identify(slab, pointer, &block) == HAFT_BLOCK_LIVE;
    return haft_site_here(caller, HAFT_SITE_UNKNOWN,
                          sound ? audit_heap.free_depth : audit_heap.depth);
}

/* Traced blocks that were freed while the thread was busy, as UCX's hook on munmap may do. */
static HAFT_THREAD_LOCAL struct {
    uint32_t count;
    void *blocks[16];
} postponed;

static void free_postponed(void)
{
    while (postponed.count) {
        void **const last = &postponed.blocks[--postponed.count], *const block = *last;
        *last = NULL;
        free_traced(block, HAFT_SITE_UNKNOWN);
    }
    audit_heap_self.before_leaving = NULL;
}

static void free_or_postpone(void *block, haft_caller caller, haft_site_id site)
{
    audit_heap_thread *const self = &audit_heap_self;
    if (is_surely_untraced(block)) {
        free_untraced(block);
        return;
    }
    /* The loader frees for threads that are past their last destructor. */
    const bool after_end =
        !self->begun && (uintptr_t)audit_module_of(caller.return_address) == getauxval(AT_BASE);
    self->ended |= after_end;
    if (audit_heap_enter()) {
        free_traced(block, caller.return_address ? site_of_free(block, caller) : site);
        audit_heap_leave();
    } else if (postponed.count < HAFT_COUNT_OF(postponed.blocks)) {
        postponed.blocks[postponed.count++] = block;
        self->before_leaving = free_postponed;
    }
    self->ended &= !after_end;
}

void audit_free(void *block, haft_caller caller)
{
    const int saved_errno = errno;
    if (audit_heap.observes)
        audit_observed_forget(block);
    if (block && !is_kept(block, AUDIT_RELEASE_FREE, caller))
        free_or_postpone(block, caller, HAFT_SITE_UNKNOWN);
    errno = saved_errno;
}

void audit_heap_release(void *start, size_t bytes, audit_release how, haft_site_id freed_at)
{
    if (how == AUDIT_RELEASE_UNMAP)
        audit_unmap(start, bytes);
    else
        free_or_postpone(start, (haft_caller){0}, freed_at);
}

haft_site_id audit_heap_site(const void *return_address)
{
    return haft_site_of(&(haft_call){.return_address = return_address});
}

size_t audit_usable_size(void *pointer)
{
    haft_block block = {0};
    const haft_block_state state = identify(pointer, &block);
    if (state == HAFT_BLOCK_FOREIGN)
        return audit_next_size(pointer);
    return state == HAFT_BLOCK_LIVE ? block.size : 0;
}

static void *copy_into(void *new, void *old, size_t size)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a live block has a start */
    return new ? memcpy(new, old, haft_min(audit_usable_size(old), size)) : NULL;
}

void *audit_copy_untraced(void *pointer)
{
    const size_t size = audit_usable_size(pointer);
    void *const copy = audit_next.calloc(1, size); /* its spare bytes may become the block's */
    return copy_into(copy, pointer, size);
}

static void *resize_untraced(void *old, size_t size, haft_caller caller)
{
    const size_t old_size = audit_next_size(old);
    if (size >= audit_heap.always_traced && old_size) {
        void *const new = copy_into(allocate_traced(size, 0, false, caller), old, size);
        if (new)
            free_untraced(old);
        return new;
    }
    /* Usable sizes on both sides, since the old block's exact one is not known. */
    void *const resized = audit_next.realloc(old, size);
    if (!resized || !audit_sample_grown(old_size, old_size ? haft_min(audit_next_size(resized),
                                                                      audit_heap.always_traced - 1)
                                                           : size))
        return resized;
    void *const traced = allocate_traced(size, 0, false, caller);
    if (!traced)
        return resized;
    memcpy(traced, resized, size);
    free_untraced(resized);
    return traced;
}

static void *resize_traced(const haft_block *old, size_t size, haft_caller caller)
{
    haft_block block = {.size = size, .created = audit_site_of(caller)};
    if (!audit_sample_again(old->size, size)) {
        void *const new = copy_into(audit_next.malloc(size), old->start, size);
        if (new)
            free_traced(old->start, block.created);
        return new;
    }
    const size_t touched = audit_count_out(old);
    const bool resized = audit_guards_resize(old, &block);
    audit_count_in(resized ? &block : old, haft_min(touched, resized ? size : old->size));
    return resized ? block.start : NULL;
}

static void *resize_while_busy(void *untraced_block, size_t size)
{
    replace_untraced(untraced_block, untraced_block, NULL);
    void *const resized = audit_next.realloc(untraced_block, size);
    list_untraced(resized ?: untraced_block);
    return resized;
}

void *audit_resize(void *pointer, size_t size, haft_caller caller)
{
    if (!pointer)
        return audit_allocate(size, 0, false, caller);
    if (audit_heap.observes)
        return audit_observed_resize(pointer, size, caller);
    if (size == 0) {
        audit_free(pointer, caller);
        return NULL;
    }
    if (is_kept(pointer, AUDIT_RELEASE_REALLOC, caller))
        return copy_into(audit_allocate(size, 0, false, caller), pointer, size);
    if (audit_heap.mode == AUDIT_HEAP_OFF)
        return audit_next.realloc(pointer, size);
    const int saved_errno = errno;
    if (!enter()) {
        if (!audit_heap_self.is_last && is_surely_untraced(pointer))
            return resize_while_busy(pointer, size);
        void *const new = copy_into(allocate_untraced(size, 0, false), pointer, size);
        if (new)
            audit_free(pointer, caller);
        return new;
    }
    haft_block old = {0};
    void *new = NULL;
    const haft_block_state state = identify(pointer, &old);
    if (state == HAFT_BLOCK_FOREIGN)
        new = resize_untraced(pointer, size, caller);
    else if (state == HAFT_BLOCK_LIVE)
        new = resize_traced(&old, size, caller);
    else
        haft_report_bad_free(pointer, state, &old, audit_allocation_site(caller));
    audit_heap_leave();
    if (state == HAFT_BLOCK_FOREIGN || state == HAFT_BLOCK_LIVE)
        return or_refused(new, size, caller, saved_errno);
    errno = EINVAL;
    return NULL;
}

bool audit_heap_find(const void *inner, audit_block *found)
{
    haft_block block = {0};
    if (!audit_heap_is_traced())
        return false;
    const haft_block_state state = !audit_heap.observes ? haft_block_identify(inner, &block)
                                   : audit_observed_find(inner, &block) ? HAFT_BLOCK_LIVE
                                                                        : HAFT_BLOCK_FOREIGN;
    *found = (audit_block){block.start, block.size, block.created, block.freed,
                           state == HAFT_BLOCK_FREED || state == HAFT_BLOCK_FREED_INTERIOR};
    return state != HAFT_BLOCK_FOREIGN && !block.given_back;
}

void audit_heap_remember_bytes(void)
{
    if (!audit_heap_enter())
        return;
    haft_totals_step();
    haft_totals_remember();
    audit_heap_leave();
}

uint64_t audit_heap_bytes_at(haft_site_id site)
{
    const int64_t bytes =
        audit_heap_is_traced() ? haft_totals_remembered(haft_block_kind, site) : 0;
    return bytes > 0 ? (uint64_t)bytes : 0;
}
