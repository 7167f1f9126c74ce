/* NVIDIA's driver, in the terms of queued.h: what haft asks about streams, and a wrapper for each
 * function that queues a copy or a kernel. They are hooked only with --buffers. */
#include "audit/gpu/cuda_abi.h"
#include "audit/gpu/cuda_hooks.h"
#include "audit/gpu/queued.h"
#include "base/options.h"

/* ---- Questions ---- */

#define EACH_QUESTION(DO)                                \
    DO(cuCtxGetCurrent, void **)                         \
    DO(cuEventCreate, void **, unsigned)                 \
    DO(cuEventDestroy_v2, void *)                        \
    DO(cuEventQuery, void *)                             \
    DO(cuEventRecord, void *, void *)                    \
    DO(cuMemHostAlloc, void **, size_t, unsigned)        \
    DO(cuMemcpyAsync, void *, uintptr_t, size_t, void *) \
    DO(cuStreamCreate, void **, unsigned)                \
    DO(cuStreamQuery, void *)

#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
EACH_QUESTION(DECLARE)

static void drop(void *event)
{
    cuEventDestroy_v2(event);
}

static void *mark(void *stream)
{
    void *event = NULL;
    if (cuEventCreate(&event, AUDIT_CU_EVENT_DISABLE_TIMING) != AUDIT_CUDA_SUCCESS)
        return NULL;
    if (cuEventRecord(event, stream) == AUDIT_CUDA_SUCCESS)
        return event;
    drop(event);
    return NULL;
}

static bool is_ahead(void *event)
{
    return cuEventQuery(event) == AUDIT_CUDA_ERROR_NOT_READY;
}

static bool is_busy(void *stream)
{
    return cuStreamQuery(stream) == AUDIT_CUDA_ERROR_NOT_READY;
}

/* haft's own stream, and pinned memory to copy into. They serve the context that first launched. */
static struct {
    void *_Atomic context;
    void *stream, *_Atomic room;
} own;

/* Before a launch, since taking pinned memory may wait for kernels that are running. */
static void prepare_to_fetch(void)
{
    void *context = NULL, *room = NULL;
    if (own.context || !audit_cuda_is_calm() || !audit_gpu_enter())
        return;
    if (cuCtxGetCurrent(&context) == AUDIT_CUDA_SUCCESS && context &&
        atomic_compare_exchange_strong(&own.context, &(void *){NULL}, context) &&
        cuStreamCreate(&own.stream, AUDIT_CU_STREAM_NON_BLOCKING) == AUDIT_CUDA_SUCCESS &&
        cuMemHostAlloc(&room, AUDIT_QUEUED_SAMPLE, 0) == AUDIT_CUDA_SUCCESS)
        own.room = room;
    audit_gpu_leave();
}

void audit_cuda_queues_forget(void)
{
    own.room = NULL;
    own.context = NULL;
    audit_queued_forget_all();
}

static const void *fetch(uintptr_t start, size_t bytes, void **marker)
{
    void *context = NULL, *const room = own.room;
    if (room && cuCtxGetCurrent(&context) == AUDIT_CUDA_SUCCESS && context == own.context &&
        cuMemcpyAsync(room, start, bytes, own.stream) == AUDIT_CUDA_SUCCESS)
        *marker = mark(own.stream);
    return *marker ? room : NULL;
}

/* ---- Wrappers ---- */

/* A copy that involves only the host's memory has ended when its call returns. So has a call that
 * takes no stream, unless its destination is on the device. So a copy counts if its destination is
 * device memory, or if it is other memory of the driver's and the source is on a device. */
#define ON_DEVICE ((uintptr_t)1)
#define NOT_ON_DEVICE ((uintptr_t)0)

static bool is_device_memory(uintptr_t address)
{
    haft_region block;
    return audit_space_find(&audit_gpu_blocks, address, &block) &&
           block.kind == audit_gpu_kinds[HAFT_DEVICE_MEMORY];
}

/* @p source is an address, or one of the two above. */
static void copied(audit_rows destination, uintptr_t source, void *stream, haft_caller caller)
{
    haft_region block;
    if (!audit_gpu_enter())
        return;
    if (audit_space_find(&audit_gpu_blocks, destination.start, &block)) {
        const haft_site_id site = audit_gpu_site(caller, HAFT_SITE_UNKNOWN);
        audit_queued_launch(stream, site);
        if (source == ON_DEVICE || is_device_memory(destination.start) || is_device_memory(source))
            audit_queued_copy(destination, stream, site);
    }
    audit_gpu_leave();
}

static void launched(void *stream, haft_caller caller)
{
    if (!audit_gpu_enter())
        return;
    audit_queued_launch(stream, audit_gpu_site(caller, HAFT_SITE_UNKNOWN));
    audit_gpu_leave();
}

static audit_rows one_row(uintptr_t start, uint64_t bytes)
{
    return (audit_rows){start, bytes, bytes, 1};
}

/* 0 for an array, which has no address. */
static uintptr_t first_byte(const audit_cuda_side *side)
{
    const uintptr_t base =
        side->memory_type == AUDIT_CU_MEMORYTYPE_HOST ? side->host : side->device;
    return side->memory_type == AUDIT_CU_MEMORYTYPE_ARRAY ? 0
                                                          : base + side->y * side->pitch + side->x;
}

static void copied_rows(const audit_cuda_copy_2d *copy, void *stream, haft_caller caller)
{
    copied((audit_rows){first_byte(&copy->to), copy->width, copy->to.pitch, copy->height},
           first_byte(&copy->from), stream, caller);
}

/* Each parameter is one word, and none of these functions has more than eleven. */
#define ELEVEN(p) p##0, p##1, p##2, p##3, p##4, p##5, p##6, p##7, p##8, p##9, p##10
#define WRAPPER(name, before, after)                                    \
    static int (*real_##name)(ELEVEN(uintptr_t w));                     \
    static int wrap_##name(ELEVEN(uintptr_t w))                         \
    {                                                                   \
        __attribute__((unused)) const haft_caller caller = HAFT_CALLER; \
        before;                                                         \
        const int result = real_##name(ELEVEN(w));                      \
        if (result == AUDIT_CUDA_SUCCESS) {                             \
            after;                                                      \
        }                                                               \
        return result;                                                  \
    }

/* A function has a twin, for which stream 0 is the thread's own. */
/* clang-format off */
#define OR(word, usual) (void *)((word) ?: (uintptr_t)(usual))
#define COPIES(ROW, name, bytes, source, stream) \
    ROW(name, , copied(one_row(w0, bytes), source, stream, caller))
#define LAUNCHES(ROW, name, stream) ROW(name, prepare_to_fetch(), launched(stream, caller))
#define WAITS(ROW, name) ROW(name, audit_queued_may_wait_for_host(), )
#define TWINS(ROW, twin, plain_twin, usual)                                                        \
    COPIES(ROW, cuMemcpyAsync##twin, w2, w1, OR(w3, usual))                                        \
    COPIES(ROW, cuMemcpyDtoHAsync_v2##twin, w2, ON_DEVICE, OR(w3, usual))                          \
    COPIES(ROW, cuMemcpyHtoDAsync_v2##twin, w2, NOT_ON_DEVICE, OR(w3, usual))                      \
    COPIES(ROW, cuMemcpyDtoDAsync_v2##twin, w2, w1, OR(w3, usual))                                 \
    COPIES(ROW, cuMemcpyPeerAsync##twin, w4, ON_DEVICE, OR(w5, usual))                             \
    COPIES(ROW, cuMemsetD8Async##twin, w2, ON_DEVICE, OR(w3, usual))                               \
    COPIES(ROW, cuMemsetD32Async##twin, 4 * w2, ON_DEVICE, OR(w3, usual))                          \
    COPIES(ROW, cuMemcpyDtoD_v2##plain_twin, w2, NOT_ON_DEVICE, (void *)(usual))                   \
    COPIES(ROW, cuMemsetD8_v2##plain_twin, w2, NOT_ON_DEVICE, (void *)(usual))                     \
    ROW(cuMemcpy2DAsync_v2##twin, , copied_rows((const void *)w0, OR(w1, usual), caller))          \
    LAUNCHES(ROW, cuMemcpy3DAsync_v2##twin, OR(w1, usual))                                         \
    LAUNCHES(ROW, cuLaunchKernel##twin, OR(w8, usual))                                             \
    LAUNCHES(ROW, cuLaunchCooperativeKernel##twin, OR(w8, usual))                                  \
    LAUNCHES(ROW, cuLaunchKernelEx##twin, OR(((const audit_cuda_launch *)w0)->stream, usual))      \
    LAUNCHES(ROW, cuGraphLaunch##twin, OR(w1, usual))                                              \
    WAITS(ROW, cuLaunchHostFunc##twin) WAITS(ROW, cuStreamAddCallback##twin)                       \
    WAITS(ROW, cuStreamWaitValue32##twin) WAITS(ROW, cuStreamWaitValue32_v2##twin)                 \
    WAITS(ROW, cuStreamWaitValue64##twin) WAITS(ROW, cuStreamWaitValue64_v2##twin)                 \
    WAITS(ROW, cuWaitExternalSemaphoresAsync##twin)                                                \
    WAITS(ROW, cuStreamBatchMemOp##twin) WAITS(ROW, cuStreamBatchMemOp_v2##twin)
#define FUNCTIONS(ROW)                                                                             \
    TWINS(ROW, , , 0) TWINS(ROW, _ptsz, _ptds, AUDIT_CU_STREAM_PER_THREAD)                         \
    ROW(cuStreamDestroy, audit_queued_forget_stream((void *)w0), )                                 \
    ROW(cuStreamDestroy_v2, audit_queued_forget_stream((void *)w0), )
/* clang-format on */

FUNCTIONS(WRAPPER)

static void hook_queues(void)
{
#define HOOK(name, ...) AUDIT_HOOK(name),
    static const audit_hook hooks[] = {FUNCTIONS(HOOK)};
    static const audit_queue_driver description = {mark,    is_ahead, drop,
                                                   is_busy, fetch,    audit_cuda_is_calm};
    if (!haft_option_value(HAFT_OPTION_BUFFERS) || !audit_gpu_is_wanted())
        return;
    audit_elf driver;
    bool has_all = audit_cuda_find(&driver);
#define FIND(name, ...) \
    has_all = has_all && (name = (__typeof__(name))audit_elf_address_of(&driver, #name));
    EACH_QUESTION(FIND)
    if (!has_all)
        return;
    audit_queued_use_driver(&description);
    audit_cuda_hook(hooks, HAFT_COUNT_OF(hooks));
}
AUDIT_WATCH_LIBRARIES(hook_queues);
