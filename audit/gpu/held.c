/* Frees of memory that MPI is using. Such a free is reported and put off, so that the message still
 * arrives. It is made up for in a later free, where the thread has a context, and where the program
 * expects to wait for the device. */
#include "audit/gpu/gpu.h"

enum {
    HELD_LIMIT = 64,
    BEING_FILLED = 1,
};

_Atomic(const audit_gpu_user *) audit_gpu_other_user;

static struct held {
    _Atomic uintptr_t start; /* 0 if the entry is free */
    _Atomic uint64_t bytes, owner;
    _Atomic(audit_gpu_release *) release;
} held[HELD_LIMIT];
static atomic_bool any_held;

/* A second free of a held block must be refused by the driver, so that block goes in any case. */
static void release_unused(const audit_gpu_user *user, uintptr_t freed_now, bool may_wait)
{
    for (struct held *each = held; each < held + HELD_LIMIT; each++) {
        uintptr_t start = each->start;
        audit_gpu_release *const release = each->release;
        if (start > BEING_FILLED &&
            (start == freed_now || (may_wait && !user->uses(start, each->bytes))) &&
            atomic_compare_exchange_strong(&each->start, &start, 0))
            release(start);
    }
}

static bool hold(const haft_region *block, audit_gpu_release *release)
{
    for (struct held *each = held; each < held + HELD_LIMIT; each++)
        if (atomic_compare_exchange_strong(&each->start, &(uintptr_t){0}, BEING_FILLED)) {
            each->bytes = block->end - block->start;
            each->owner = block->number;
            each->release = release;
            each->start = block->start;
            any_held = true;
            return true;
        }
    return false;
}

bool audit_gpu_put_off(const audit_gpu_free *pending, audit_gpu_release *release, bool may_wait)
{
    const audit_gpu_user *const user = audit_gpu_other_user;
    const haft_region *const block = &pending->block;
    if (!user || !pending->space)
        return false;
    if (any_held)
        release_unused(user, pending->start, may_wait);
    /* The driver will refuse a function that is for another kind of memory. */
    const bool is_pinned = block->kind == audit_gpu_kinds[HAFT_PINNED_MEMORY];
    if (!pending->was_listed || block->flags & AUDIT_GPU_PART ||
        is_pinned != (pending->kind == HAFT_PINNED_MEMORY) ||
        !user->objects_to_free(block, pending->site) || !hold(block, release))
        return false;
    audit_gpu_after_free(pending, AUDIT_GPU_DONE);
    return true;
}

void audit_gpu_forget_held(uint64_t owner)
{
    for (struct held *each = held; each < held + HELD_LIMIT; each++)
        if (each->start > BEING_FILLED && each->owner == owner)
            each->start = 0;
}
