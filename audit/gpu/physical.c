/* Memory that is created under a handle and then mapped, as JAX, NCCL and PyTorch's expandable
 * segments take it. It lives until every handle is released and every mapping is gone, in either
 * order. */
#include "audit/gpu/gpu.h"
#include "base/lock.h"
#include "base/options.h"

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
/* One byte at each handle. `number` counts them, and `touched` is 1 from an import until the first
 * mapping. */
static haft_regions references;
static haft_regions mappings; /* whose `number` is the handle */

static void list(haft_regions *index, uintptr_t start, size_t size, uint64_t number)
{
    if (haft_regions_make_room(index))
        haft_regions_insert(index,
                            (haft_region){.start = start, .end = start + size, .number = number});
}

/* These two need the lock. */
static haft_region *references_of(uintptr_t handle)
{
    haft_region *const found = haft_regions_from(&references, handle);
    return found && found->start == handle ? found : NULL;
}

/* Returns how many are left, which is 0 for an unknown handle. */
static uint64_t count_reference(uintptr_t handle, int64_t change)
{
    haft_region *const found = references_of(handle);
    if (!found)
        return 0;
    const uint64_t left = found->number += (uint64_t)change;
    if (!left)
        haft_regions_forget(&references, handle, handle + 1);
    return left;
}

void audit_physical_created(uintptr_t handle, bool is_imported)
{
    haft_lock_take(&lock);
    /* An import may give a handle that the process already has. */
    if (!is_imported || !count_reference(handle, 1)) {
        list(&references, handle, 1, 1);
        haft_region *const listed = references_of(handle);
        if (listed)
            listed->touched = is_imported;
    }
    haft_lock_drop(&lock);
}

void audit_physical_retained(uintptr_t handle)
{
    haft_lock_take(&lock);
    count_reference(handle, 1);
    haft_lock_drop(&lock);
}

/* --buffers knows a GPU's memory by its address. The bytes count under the handle. */
static void show_to_buffers(uintptr_t handle, uintptr_t start, size_t size)
{
    haft_region block;
    if (!haft_option_value(HAFT_OPTION_BUFFERS) || !audit_gpu_enter())
        return;
    if (audit_space_find(&audit_gpu_handles, handle, &block) &&
        block.kind == audit_gpu_kinds[HAFT_DEVICE_MEMORY]) {
        block.start = start;
        block.end = start + size;
        block.flags = AUDIT_BLOCK_UNCOUNTED | AUDIT_GPU_PART;
        audit_space_put(&audit_gpu_blocks, block);
    }
    audit_gpu_leave();
}

/* It cannot be put off as a free is, since the program may map something else there. */
static void hide_from_buffers(uintptr_t start, haft_caller caller)
{
    const audit_gpu_user *const user = audit_gpu_other_user;
    if (!haft_option_value(HAFT_OPTION_BUFFERS))
        return;
    const audit_gpu_free ended =
        audit_gpu_before_free(&audit_gpu_blocks, HAFT_DEVICE_MEMORY, start, caller);
    if (ended.was_listed && user)
        user->objects_to_free(&ended.block, ended.site);
}

bool audit_physical_mapped(uintptr_t handle, uintptr_t start, size_t size)
{
    show_to_buffers(handle, start, size);
    haft_lock_take(&lock);
    haft_region *const known = references_of(handle);
    const bool is_first_of_import = known && known->touched;
    if (known) {
        known->touched = 0;
        known->number++;
        list(&mappings, start, size, handle);
    }
    haft_lock_drop(&lock);
    return is_first_of_import;
}

bool audit_physical_release(uintptr_t handle)
{
    haft_lock_take(&lock);
    const uint64_t left = count_reference(handle, -1);
    haft_lock_drop(&lock);
    return !left;
}

/* Forgets the first mapping that lies wholly in a range, and copies it. */
static bool take_mapping(uintptr_t start, uintptr_t end, haft_region *mapping)
{
    haft_lock_take(&lock);
    const haft_region *const found = haft_regions_from(&mappings, start);
    const bool inside = found && found->start >= start && found->end <= end;
    if (inside) {
        *mapping = *found;
        haft_regions_forget(&mappings, found->start, found->end);
    }
    haft_lock_drop(&lock);
    return inside;
}

void audit_physical_unmap(uintptr_t start, size_t size, haft_caller caller)
{
    for (haft_region mapping; take_mapping(start, start + size, &mapping);) {
        const uintptr_t handle = mapping.number;
        hide_from_buffers(mapping.start, caller);
        if (!audit_physical_release(handle))
            continue;
        const audit_gpu_free last =
            audit_gpu_before_free(&audit_gpu_handles, HAFT_DEVICE_MEMORY, handle, caller);
        audit_gpu_after_free(&last, AUDIT_GPU_DONE);
    }
}
