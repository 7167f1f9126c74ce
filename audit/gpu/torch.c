/* PyTorch takes large segments from the driver and hands out tensors from them. Its pool tells two
 * functions of libc10 of each tensor and each refusal, also while no profiler listens. The tensors
 * count in place of the segments, so haft's totals are PyTorch's own. */
#include "audit/gpu/gpu.h"
#include "audit/hook/hook.h"
#include "audit/hook/names.h"
#include "audit/start.h"

#include <stdlib.h>
#include <sys/prctl.h>

#define USAGE "_ZN3c1027reportMemoryUsageToProfilerEPv"
#define REFUSAL "_ZN3c1027reportOutOfMemoryToProfilerE"

/* A c10::Device has its type in the low byte, and its index in the next. */
enum {
    TYPE_CUDA = 1
};

typedef void usage_function(void *start, int64_t change, uint64_t allocated, uint64_t reserved,
                            uintptr_t device);
typedef void refusal_function(int64_t bytes, uint64_t allocated, uint64_t reserved,
                              uintptr_t device);

static usage_function *real_usage;
static refusal_function *real_refusal;
static audit_space tensors;
static _Atomic haft_site_id latest_line;

bool audit_torch_fills_pool(haft_site_id site)
{
    /* Without the pool, each tensor is a block of the driver's. */
    const char *const uncached = real_usage ? getenv("PYTORCH_NO_CUDA_MEMORY_CACHING") : NULL;
    if (!real_usage || (uncached && strcmp(uncached, "0") != 0))
        return false;
    const haft_return_point *frames[HAFT_STACK_LIMIT];
    const haft_stack stack = haft_site_stack(site, frames);
    for (uint32_t index = 0; index < stack.count; index++) {
        const audit_elf module = audit_elf_at(stack.frames[index]->address - 1);
        if (module.path[0] && audit_elf_needs(&module, (const char *const[]){USAGE "*", NULL}))
            return true;
        /* The vendor's runtime and UCX's hooks only pass a call on. */
        if (!audit_elf_find(&module, "cudaMalloc") &&
            !audit_starts_with(basename(module.path), "libucm"))
            break;
    }
    return false;
}

static bool is_autograd_thread(void)
{
    static HAFT_THREAD_LOCAL int8_t answer; /* 0 until it is known */
    char name[16] = "";
    if (!answer)
        answer = prctl(PR_GET_NAME, name) == 0 && audit_starts_with(name, "pt_autograd") ? 1 : -1;
    return answer > 0;
}

/* PyTorch's own frames are dozens and tell a user nothing, so only Python's are read. The backward
 * pass runs in a thread that has none. It gets the line that last made a tensor, which is the one
 * that calls backward(), since that makes the first gradient. */
static haft_site_id site_of_tensor(haft_caller caller)
{
    const haft_site_id line = audit_python_is_present()
                                  ? audit_python_site(HAFT_SITE_UNKNOWN, audit_stack_depth())
                                  : HAFT_SITE_UNKNOWN;
    if (line)
        haft_poke(&latest_line, line);
    return line ?: (is_autograd_thread() ? haft_peek(&latest_line) : HAFT_SITE_UNKNOWN)
                       ?: audit_gpu_site(caller, HAFT_SITE_UNKNOWN);
}

/* Enters, and saves the pool's own figures. NULL if the device is not one that haft follows. */
static audit_device *enter_pool(uintptr_t code, uint64_t allocated, uint64_t reserved)
{
    if ((uint8_t)code != TYPE_CUDA || (int8_t)(code >> 8) < 0 || !audit_gpu_enter())
        return NULL;
    audit_device *const device = audit_device_of((int8_t)(code >> 8));
    if (!device) {
        audit_gpu_leave();
        return NULL;
    }
    device->record->pool_unused_bytes = reserved - haft_min(allocated, reserved);
    return device;
}

/* For a segment that was not known to be the pool's when the driver gave it. */
static void stop_counting_segment(uintptr_t tensor)
{
    haft_region segment;
    if (audit_space_find(&audit_gpu_blocks, tensor, &segment) &&
        !(segment.flags & AUDIT_BLOCK_UNCOUNTED) &&
        audit_space_take(&audit_gpu_blocks, segment.start, &segment)) {
        segment.flags |= AUDIT_BLOCK_UNCOUNTED;
        audit_space_put(&audit_gpu_blocks, segment);
    }
}

static void add_tensor(audit_device *device, uintptr_t start, uint64_t bytes, uint64_t reserved,
                       haft_caller caller)
{
    haft_device_record *const record = device->record;
    stop_counting_segment(start);
    audit_space_put(&tensors, (haft_region){.start = start,
                                            .end = start + bytes,
                                            .touched = bytes,
                                            .site = site_of_tensor(caller),
                                            .kind = audit_gpu_kinds[HAFT_DEVICE_MEMORY],
                                            .account = device->account,
                                            .flags = HAFT_TOTAL_POOLED});
    record->most_pool_bytes = haft_max(record->most_pool_bytes, reserved);
    audit_device_grew(device, bytes);
}

static void wrap_usage(void *start, int64_t change, uint64_t allocated, uint64_t reserved,
                       uintptr_t code)
{
    audit_device *const device = enter_pool(code, allocated, reserved);
    if (device) {
        if (change > 0)
            add_tensor(device, (uintptr_t)start, (uint64_t)change, reserved, HAFT_CALLER);
        else
            audit_space_take(&tensors, (uintptr_t)start, &(haft_region){0});
        audit_gpu_leave();
    }
    real_usage(start, change, allocated, reserved, code);
}

static void wrap_refusal(int64_t bytes, uint64_t allocated, uint64_t reserved, uintptr_t code)
{
    audit_device *const device = enter_pool(code, allocated, reserved);
    if (device) {
        audit_device_refused(device, HAFT_DEVICE_MEMORY, (uint64_t)bytes,
                             site_of_tensor(HAFT_CALLER));
        audit_gpu_leave();
    }
    real_refusal(bytes, allocated, reserved, code);
}

/* Older releases have signed totals, which changes only the names. */
#define HOOK_TORCH(totals)                                                                  \
    audit_hook_by_mark(                                                                     \
        USAGE "l" totals "NS_6DeviceE",                                                     \
        (const audit_hook[]){                                                               \
            {USAGE "l" totals "NS_6DeviceE", (const void *)wrap_usage, &real_usage},        \
            {REFUSAL "l" totals "NS_6DeviceE", (const void *)wrap_refusal, &real_refusal}}, \
        2)

static void hook_torch(void)
{
    if (!audit_gpu_is_wanted())
        return;
    HOOK_TORCH("mm");
    HOOK_TORCH("ll");
}
AUDIT_WATCH_LIBRARIES(hook_torch);
