/* A sampled block has its first bit set in the map of audit/memory/sampling.h, which sends its free
 * here, and an entry that gives back its size and site. Most blocks die young, so that entry begins
 * in a small table that needs no lock, and moves to a search tree when a later block wants its
 * place. */
#include "audit/heap/observed.h"

#include "audit/heap/counting.h"
#include "audit/heap/next.h"
#include "audit/heap/refusals.h"
#include "audit/memory/context.h"
#include "audit/memory/sampling.h"
#include "base/section.h"
#include "trmem/regions.h"

#include <errno.h>

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_TABLE);
static haft_regions sampled;

#define BEING_FILLED ((uintptr_t)1)

typedef struct young_block {
    _Alignas(32) _Atomic uintptr_t start; /* 0 if the place is free */
    _Atomic size_t size;
    _Atomic haft_site_id site;
} young_block;

static young_block young[512];

static haft_block block_of(const haft_region *region)
{
    return (haft_block){.start = (void *)region->start,
                        .size = region->end - region->start,
                        .created = region->site};
}

static young_block *place_of(const void *start)
{
    return &young[haft_mix((uintptr_t)start) % HAFT_COUNT_OF(young)];
}

/* Without the lock, this is only right for a block that the caller owns. */
HAFT_INLINE haft_block block_in(const young_block *place, uintptr_t start)
{
    return (haft_block){.start = (void *)start,
                        .size = haft_peek(&place->size),
                        .created = haft_peek(&place->site)};
}

static haft_block take_from_tree(const void *start)
{
    haft_block block = {0};
    haft_lock_take(&lock);
    const haft_region *const found = haft_regions_from(&sampled, (uintptr_t)start);
    if (found && found->start == (uintptr_t)start && haft_regions_make_room(&sampled)) {
        block = block_of(found);
        haft_regions_forget(&sampled, found->start, found->end);
    }
    haft_lock_drop(&lock);
    return block;
}

/* Takes the sampled block at @p start out of the accounts. The result's start is NULL if there is
 * none. @p touched gets its bytes that were in use. */
HAFT_INLINE haft_block take(const void *start, size_t *touched)
{
    young_block *const place = place_of(start);
    haft_block block = block_in(place, (uintptr_t)start);
    if (!atomic_compare_exchange_strong(&place->start, &(uintptr_t){(uintptr_t)start}, 0))
        block = take_from_tree(start);
    audit_sample_mark(start, false);
    if (block.start)
        *touched = audit_count_out(&block);
    return block;
}

/* Needs the lock, and room in the tree. What it overlaps there was freed unseen. */
static void put_in_tree(const haft_block *block)
{
    haft_regions_insert(&sampled, (haft_region){.start = (uintptr_t)block->start,
                                                .end = (uintptr_t)block->start + block->size,
                                                .site = block->created});
}

static void fill(young_block *place, const haft_block *block)
{
    haft_poke(&place->size, block->size);
    haft_poke(&place->site, block->created);
    /* Release: pairs with the exchange that moves it to the tree. */
    atomic_store_explicit(&place->start, (uintptr_t)block->start, memory_order_release);
}

/* The older block moves under the lock, so that its free finds it in one place or the other. */
static bool displace(young_block *place, const haft_block *block)
{
    haft_lock_take(&lock);
    const bool has_room = haft_regions_make_room(&sampled);
    const uintptr_t older = has_room ? atomic_exchange(&place->start, BEING_FILLED) : 0;
    if (older == BEING_FILLED) {
        put_in_tree(block);
    } else if (has_room) {
        const haft_block moved = block_in(place, older);
        if (older)
            put_in_tree(&moved);
        fill(place, block);
    }
    haft_lock_drop(&lock);
    return has_room;
}

HAFT_INLINE void add(const haft_block *block, size_t touched)
{
    /* It was freed while its thread was busy, or in a way that haft does not see. */
    if (audit_sample_covers(block->start))
        take(block->start, &(size_t){0});
    young_block *const place = place_of(block->start);
    if (atomic_compare_exchange_strong(&place->start, &(uintptr_t){0}, BEING_FILLED))
        fill(place, block);
    else if (!displace(place, block))
        return;
    audit_sample_mark(block->start, true);
    audit_count_in(block, touched);
}

HAFT_INLINE void *allocate(size_t size, size_t alignment, bool zeroed, haft_caller caller)
{
    void *const start = audit_next_allocate(size, alignment, zeroed);
    const int saved_errno = errno;
    if (!audit_heap_enter())
        return start;
    if (start && audit_sample_new(size) && size)
        add(&(haft_block){.start = start, .size = size, .created = audit_site_of(caller)}, 0);
    audit_heap_leave();
    errno = saved_errno;
    return audit_refusal_check(start, size, caller);
}

void *audit_observed_allocate(size_t size, size_t alignment, bool zeroed, haft_caller caller)
{
    return allocate(size, alignment, zeroed, caller);
}

void *audit_observed_malloc(size_t size)
{
    return allocate(size, 0, false, HAFT_CALLER);
}

void audit_observed_forget(void *pointer)
{
    const int saved_errno = errno;
    if (!audit_sample_covers(pointer) || !audit_heap_enter())
        return;
    take(pointer, &(size_t){0});
    audit_heap_leave();
    errno = saved_errno;
}

void audit_observed_free(void *pointer)
{
    audit_observed_forget(pointer);
    audit_next_release(pointer);
}

/* For sampling, this is a free and a new block. */
void *audit_observed_resize(void *pointer, size_t size, haft_caller caller)
{
    int saved_errno = errno;
    size_t touched = 0;
    haft_block old = {0};
    if (audit_sample_covers(pointer) && audit_heap_enter()) {
        old = take(pointer, &touched);
        audit_heap_leave();
        errno = saved_errno;
    }
    void *const start = audit_next.realloc(pointer, size);
    saved_errno = errno;
    if (!size || !audit_heap_enter())
        return start;
    if (!start && old.start)
        add(&old, touched);
    if (start && audit_sample_new(size))
        add(&(haft_block){.start = start, .size = size, .created = audit_site_of(caller)},
            haft_min(touched, size));
    audit_heap_leave();
    errno = saved_errno;
    return audit_refusal_check(start, size, caller);
}

bool audit_observed_find(const void *inner, haft_block *block)
{
    if (haft_lock_any_held())
        return false;
    for (const young_block *place = young; place < young + HAFT_COUNT_OF(young); place++) {
        const haft_block each = block_in(place, atomic_load(&place->start));
        if ((uintptr_t)each.start > BEING_FILLED &&
            (uintptr_t)inner - (uintptr_t)each.start < each.size) {
            *block = each;
            return true;
        }
    }
    haft_lock_take(&lock);
    const haft_region *const found = haft_regions_from(&sampled, (uintptr_t)inner);
    const bool holds = found && found->start <= (uintptr_t)inner;
    if (holds)
        *block = block_of(found);
    haft_lock_drop(&lock);
    return holds;
}
