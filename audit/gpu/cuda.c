/* NVIDIA's driver, in the terms of gpu.h: what haft asks it, and a wrapper for each function that
 * takes or gives back memory. A wrapper changes no argument and no result. Another vendor needs a
 * file like this one. */
#include "audit/gpu/cuda_abi.h"
#include "audit/gpu/cuda_hooks.h"
#include "audit/gpu/gpu.h"
#include "finding/record/store.h"

enum {
    CONTEXT_LIMIT = 256
};

/* ---- Questions ---- */

/* Each is NULL in a driver that lacks it. */
#define EACH_QUESTION(DO)                                                         \
    DO(cuCtxGetCurrent, void **)                                                  \
    DO(cuCtxGetDevice, int *)                                                     \
    DO(cuCtxSynchronize, void)                                                    \
    DO(cuDeviceGetCount, int *)                                                   \
    DO(cuDeviceGetMemPool, void **, int)                                          \
    DO(cuDeviceGetUuid, char *, int)                                              \
    DO(cuDeviceGetUuid_v2, char *, int)                                           \
    DO(cuDevicePrimaryCtxGetState, int, unsigned *, int *)                        \
    DO(cuDeviceTotalMem_v2, size_t *, int)                                        \
    DO(cuMemGetAllocationPropertiesFromHandle, audit_cuda_placement *, uintptr_t) \
    DO(cuMemGetInfo_v2, size_t *, size_t *)                                       \
    DO(cuMemPoolGetAttribute, void *, int, void *)                                \
    DO(cuPointerGetAttribute, void *, int, uintptr_t)                             \
    DO(cuStreamIsCapturing, void *, int *)

#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
EACH_QUESTION(DECLARE)

#define ASK(name, ...) ((name) && name(__VA_ARGS__) == AUDIT_CUDA_SUCCESS)

/* Streams that are being captured into a graph. A call that is not captured may spoil that. */
static atomic_int captures;

bool audit_cuda_is_calm(void)
{
    return captures <= 0;
}

/* Contexts that the program has created. Any other is its device's primary one. */
static void *_Atomic contexts[CONTEXT_LIMIT];
static atomic_bool has_created_context;

static int32_t current_device(void)
{
    int device;
    return ASK(cuCtxGetDevice, &device) ? device : 0;
}

static uint64_t card_of(int32_t device)
{
    char uuid[16];
    return ASK(cuDeviceGetUuid_v2, uuid, device) || ASK(cuDeviceGetUuid, uuid, device)
               ? haft_hash_bytes(0, uuid, sizeof uuid)
               : 0;
}

static uint64_t capacity_of(int32_t device)
{
    size_t bytes;
    return ASK(cuDeviceTotalMem_v2, &bytes, device) ? bytes : 0;
}

/* The driver tells only of the device of the thread's context. */
static uint64_t used_on(int32_t device)
{
    size_t spare, total;
    return captures <= 0 && current_device() == device && ASK(cuMemGetInfo_v2, &spare, &total)
               ? total - spare
               : 0;
}

static atomic_bool uses_own_pool; /* asking for the pool would create it */

static uint64_t unused_in_own_pool(int32_t device)
{
    void *pool;
    uint64_t reserved, used;
    return uses_own_pool && captures <= 0 && ASK(cuDeviceGetMemPool, &pool, device) &&
                   ASK(cuMemPoolGetAttribute, pool, AUDIT_CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                       &reserved) &&
                   ASK(cuMemPoolGetAttribute, pool, AUDIT_CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used)
               ? reserved - haft_min(used, reserved)
               : 0;
}

static audit_gpu_outcome outcome_of(int result)
{
    if (result == AUDIT_CUDA_ERROR_DEINITIALIZED ||
        (result >= AUDIT_CUDA_ERROR_ILLEGAL_ADDRESS && result <= AUDIT_CUDA_ERROR_LAUNCH_FAILED &&
         result != AUDIT_CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED))
        return AUDIT_GPU_UNUSABLE;
    return result == AUDIT_CUDA_SUCCESS               ? AUDIT_GPU_DONE
           : result == AUDIT_CUDA_ERROR_OUT_OF_MEMORY ? AUDIT_GPU_NO_ROOM
           : result == AUDIT_CUDA_ERROR_INVALID_VALUE ? AUDIT_GPU_BAD_ARGUMENT
                                                      : AUDIT_GPU_FAILED;
}

/* No context lies at so low an address. */
static uint64_t primary_owner(int32_t device)
{
    return (uint64_t)device + 1;
}

static void *_Atomic *place_of_context(const void *context)
{
    for (size_t index = 0; index < CONTEXT_LIMIT; index++)
        if (contexts[index] == context)
            return &contexts[index];
    return NULL;
}

static audit_gpu_request request_on(int32_t device, haft_device_kind kind, uint64_t bytes)
{
    return (audit_gpu_request){
        &audit_gpu_blocks, kind, device, primary_owner(device), bytes, false, false};
}

/* In the thread's context. */
static audit_gpu_request request_for(haft_device_kind kind, uint64_t bytes)
{
    audit_gpu_request request = request_on(current_device(), kind, bytes);
    void *context = NULL;
    if (has_created_context && ASK(cuCtxGetCurrent, &context) && context &&
        place_of_context(context))
        request.owner = (uintptr_t)context;
    return request;
}

static audit_gpu_request request_to_register(uint64_t bytes)
{
    audit_gpu_request request = request_for(HAFT_PINNED_MEMORY, bytes);
    request.is_registered = true;
    return request;
}

/* ---- Wrappers ---- */

/* UCX learns of frees by moving the first instructions of these functions away and putting a jump
 * there. It can move only a few kinds, and where it fails, MPI may go on using a freed block's
 * registration. So a wrapper is entered through 15 bytes that do nothing, of a kind that it knows.
 */
#ifdef __x86_64__
#define ENTRY_OF(name) enter_##name
#define DEFINE_ENTRY(name)                                                                      \
    extern HAFT_HIDDEN void enter_##name(void);                                                 \
    __asm__(".pushsection .text\n.p2align 4\n.globl enter_" #name "\n.hidden enter_" #name "\n" \
            "enter_" #name ":\n.cfi_startproc\n.rept 3\nmov $0, %eax\n.endr\n"                  \
            "jmp wrap_" #name "\n.cfi_endproc\n.popsection");
#else
#define ENTRY_OF(name) wrap_##name
#define DEFINE_ENTRY(name)
#endif

/* Defines the wrapper of a function. @p before and @p after are statements around its call, which
 * can use the parameters and `caller`; the second also has `result`, and `done` if it succeeded. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define WRAP(name, parameters, arguments, before, after)                        \
    static int(*real_##name) parameters;                                        \
    DEFINE_ENTRY(name)                                                          \
    __attribute__((used)) static int wrap_##name parameters                     \
    {                                                                           \
        const haft_caller caller = HAFT_CALLER;                                 \
        before;                                                                 \
        const bool began = audit_cuda_call_begins(#name, caller);               \
        const int result = real_##name arguments;                               \
        audit_cuda_call_ends(began);                                            \
        __attribute__((unused)) const bool done = result == AUDIT_CUDA_SUCCESS; \
        after;                                                                  \
        return result;                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* The driver has read the arguments only if it allocated, or found no room. */
#define ALLOCATES(name, parameters, arguments, request, start)                      \
    WRAP(name, parameters, arguments, ,                                             \
         if (done || result == AUDIT_CUDA_ERROR_OUT_OF_MEMORY) audit_gpu_allocated( \
             request, outcome_of(result), done ? (uintptr_t)(start) : 0, caller))

#define FREES(name, parameters, arguments, space, kind)                                    \
    WRAP(name, parameters, arguments,                                                      \
         const audit_gpu_free pending = audit_gpu_before_free(space, kind, start, caller), \
         audit_gpu_after_free(&pending, outcome_of(result)))

/* The same for memory with an address, which MPI may be using. A captured free is not yet one. */
#define FREES_BUFFER(name, parameters, arguments, kind, may_wait)                                 \
    WRAP(name, parameters, arguments,                                                             \
         const audit_gpu_free pending =                                                           \
             audit_gpu_before_free(&audit_gpu_blocks, kind, start, caller);                       \
         if (audit_cuda_is_calm() &&                                                              \
             audit_gpu_put_off(&pending,                                                          \
                               (kind) == HAFT_PINNED_MEMORY ? release_pinned : release_on_device, \
                               may_wait)) return AUDIT_CUDA_SUCCESS,                              \
         audit_gpu_after_free(&pending, outcome_of(result)))

static audit_gpu_release release_pinned, release_on_device;

/* clang-format off */
ALLOCATES(cuMemAlloc_v2, (uintptr_t *start, size_t bytes), (start, bytes),
          request_for(HAFT_DEVICE_MEMORY, bytes), *start)
ALLOCATES(cuMemAllocPitch_v2,
          (uintptr_t *start, size_t *pitch, size_t width, size_t height, unsigned element),
          (start, pitch, width, height, element),
          request_for(HAFT_DEVICE_MEMORY, (done ? *pitch : width) * height), *start)
ALLOCATES(cuMemAllocManaged, (uintptr_t *start, size_t bytes, unsigned flags),
          (start, bytes, flags), request_for(HAFT_MANAGED_MEMORY, bytes), *start)
ALLOCATES(cuMemAllocHost_v2, (uintptr_t *start, size_t bytes), (start, bytes),
          request_for(HAFT_PINNED_MEMORY, bytes), *start)
ALLOCATES(cuMemHostAlloc, (uintptr_t *start, size_t bytes, unsigned flags), (start, bytes, flags),
          request_for(HAFT_PINNED_MEMORY, bytes), *start)
#define REGISTERS(name)                                                                      \
    ALLOCATES(name, (uintptr_t start, size_t bytes, unsigned flags), (start, bytes, flags),  \
              request_to_register(bytes), start)
REGISTERS(cuMemHostRegister)
REGISTERS(cuMemHostRegister_v2)
FREES_BUFFER(cuMemFree_v2, (uintptr_t start), (start), HAFT_DEVICE_MEMORY, true)
FREES_BUFFER(cuMemFreeHost, (uintptr_t start), (start), HAFT_PINNED_MEMORY, true)
/* Libraries try this on memory that someone else may have registered, so a refusal is no mistake. */
WRAP(cuMemHostUnregister, (uintptr_t start), (start),
     const audit_gpu_free pending =
         audit_gpu_before_free(&audit_gpu_blocks, HAFT_PINNED_MEMORY, start, caller),
     audit_gpu_after_free(&pending, result == AUDIT_CUDA_ERROR_INVALID_VALUE ? AUDIT_GPU_FAILED
                                                                             : outcome_of(result)))
/* clang-format on */

static void release_pinned(uintptr_t start)
{
    real_cuMemFreeHost(start);
}

/* For a block of the driver's own pool, that function does not wait for the kernels that use it. */
static void release_on_device(uintptr_t start)
{
    if (cuCtxSynchronize)
        cuCtxSynchronize();
    real_cuMemFree_v2(start);
}

/* ---- The driver's own pool, and graphs ---- */

/* A captured allocation takes nothing until its graph is launched, and may be freed by another. */
static bool is_captured(void *stream)
{
    static atomic_bool noted;
    int status = 0;
    if (captures <= 0 || !ASK(cuStreamIsCapturing, stream, &status) || !status)
        return false;
    if (!atomic_exchange(&noted, true) && audit_gpu_enter()) {
        haft_store_unchecked(HAFT_GAP_PARTIAL, "device memory that graphs allocate",
                             "the driver takes it when a graph is launched, and does not tell");
        audit_gpu_leave();
    }
    return true;
}

/* The block is on the device of its stream or pool, and outlives the thread's context. */
static void allocated_in_order(int result, const uintptr_t *start, size_t bytes, void *stream,
                               haft_caller caller)
{
    if (is_captured(stream))
        return;
    const bool done = result == AUDIT_CUDA_SUCCESS;
    int count = 0, device = 0;
    if (!ASK(cuDeviceGetCount, &count) || count > 1)
        if (!done || !bytes ||
            !ASK(cuPointerGetAttribute, &device, AUDIT_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, *start))
            device = current_device();
    audit_gpu_request request = request_on(device, HAFT_DEVICE_MEMORY, bytes);
    request.from_own_pool = true;
    haft_poke(&uses_own_pool, true);
    audit_gpu_allocated(request, outcome_of(result), done ? *start : 0, caller);
}

/* A function with a stream has a twin, for which stream 0 is the thread's own. */
/* clang-format off */
#define IN_STREAM_ORDER(twin, default_stream)                                                      \
    WRAP(cuMemAllocAsync##twin, (uintptr_t *start, size_t bytes, void *stream),                    \
         (start, bytes, stream), ,                                                                 \
         allocated_in_order(result, start, bytes, stream ?: (void *)(default_stream), caller))     \
    WRAP(cuMemAllocFromPoolAsync##twin, (uintptr_t *start, size_t bytes, void *pool, void *stream),\
         (start, bytes, pool, stream), ,                                                           \
         allocated_in_order(result, start, bytes, stream ?: (void *)(default_stream), caller))     \
    FREES_BUFFER(cuMemFreeAsync##twin, (uintptr_t start, void *stream), (start, stream),           \
                 HAFT_DEVICE_MEMORY, false)                                                        \
    WRAP(cuStreamBeginCapture##twin, (void *stream), (stream), captures++, captures -= !done)      \
    WRAP(cuStreamBeginCapture_v2##twin, (void *stream, int mode), (stream, mode),                  \
         captures++, captures -= !done)                                                            \
    WRAP(cuStreamBeginCaptureToGraph##twin,                                                        \
         (void *stream, void *graph, const void *nodes, const void *edges, size_t count, int mode),\
         (stream, graph, nodes, edges, count, mode), captures++, captures -= !done)                \
    WRAP(cuStreamEndCapture##twin, (void *stream, void *graph), (stream, graph), ,                 \
         captures -= done || result == AUDIT_CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||              \
                     result == AUDIT_CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
IN_STREAM_ORDER(, 0)
IN_STREAM_ORDER(_ptsz, AUDIT_CU_STREAM_PER_THREAD)
/* clang-format on */

/* ---- Arrays, which have a handle and no address ---- */

/* Their elements, without the driver's padding. A format that is not listed counts as bytes. */
static audit_gpu_request request_array(audit_cuda_volume shape, unsigned levels)
{
    const int format = shape.format;
    const bool is_wide = format == AUDIT_CU_AD_FORMAT_UNSIGNED_INT32 ||
                         format == AUDIT_CU_AD_FORMAT_SIGNED_INT32 ||
                         format == AUDIT_CU_AD_FORMAT_FLOAT;
    const bool is_short = format == AUDIT_CU_AD_FORMAT_UNSIGNED_INT16 ||
                          format == AUDIT_CU_AD_FORMAT_SIGNED_INT16 ||
                          format == AUDIT_CU_AD_FORMAT_HALF;
    const bool has_layers = shape.flags & (AUDIT_CUDA_ARRAY3D_LAYERED | AUDIT_CUDA_ARRAY3D_CUBEMAP);
    uint64_t elements = 0;
    for (unsigned level = 0; level < haft_max(levels, 1) && level < 64 && shape.width >> level;
         level++)
        elements += (shape.width >> level) * haft_max(shape.height >> level, 1) *
                    haft_max(shape.depth >> (has_layers ? 0 : level), 1);
    /* These get their memory from cuMemCreate. */
    if (shape.flags & (AUDIT_CUDA_ARRAY3D_SPARSE | AUDIT_CUDA_ARRAY3D_DEFERRED_MAPPING))
        elements = 0;
    const unsigned channel_bytes = is_wide ? 4 : is_short ? 2 : 1;
    audit_gpu_request request =
        request_for(HAFT_DEVICE_MEMORY, elements * shape.channels * channel_bytes);
    request.space = &audit_gpu_handles;
    return request;
}

static audit_cuda_volume flat(const audit_cuda_array *shape)
{
    return (audit_cuda_volume){shape->width, shape->height, 0, shape->format, shape->channels, 0};
}

/* clang-format off */
ALLOCATES(cuArrayCreate_v2, (uintptr_t *array, const audit_cuda_array *shape), (array, shape),
          request_array(flat(shape), 1), *array)
ALLOCATES(cuArray3DCreate_v2, (uintptr_t *array, const audit_cuda_volume *shape), (array, shape),
          request_array(*shape, 1), *array)
ALLOCATES(cuMipmappedArrayCreate,
          (uintptr_t *array, const audit_cuda_volume *shape, unsigned levels),
          (array, shape, levels), request_array(*shape, levels), *array)
FREES(cuArrayDestroy, (uintptr_t start), (start), &audit_gpu_handles, HAFT_DEVICE_MEMORY)
FREES(cuMipmappedArrayDestroy, (uintptr_t start), (start), &audit_gpu_handles, HAFT_DEVICE_MEMORY)
/* clang-format on */

/* ---- Memory that is created and then mapped ---- */

static audit_gpu_request request_physical(const audit_cuda_placement *where, size_t bytes)
{
    audit_gpu_request request = where->location_type == AUDIT_CU_MEM_LOCATION_TYPE_DEVICE
                                    ? request_on(where->location, HAFT_DEVICE_MEMORY, bytes)
                                    : request_on(current_device(), HAFT_PINNED_MEMORY, bytes);
    request.space = &audit_gpu_handles;
    return request;
}

static void created(int result, const uintptr_t *handle, size_t bytes,
                    const audit_cuda_placement *where, haft_caller caller)
{
    const bool done = result == AUDIT_CUDA_SUCCESS;
    if (done)
        audit_physical_created(*handle, false);
    if (done || result == AUDIT_CUDA_ERROR_OUT_OF_MEMORY)
        audit_gpu_allocated(request_physical(where, bytes), outcome_of(result), done ? *handle : 0,
                            caller);
}

/* The first mapping of an imported handle tells its size. */
static void mapped(uintptr_t handle, uintptr_t start, size_t bytes, haft_caller caller)
{
    audit_cuda_placement where;
    if (!audit_physical_mapped(handle, start, bytes) ||
        !ASK(cuMemGetAllocationPropertiesFromHandle, &where, handle) ||
        where.location_type != AUDIT_CU_MEM_LOCATION_TYPE_DEVICE || !audit_gpu_enter())
        return;
    audit_shared_mapped(audit_shared_name_by_size(card_of(where.location), bytes), handle,
                        audit_gpu_site(caller, HAFT_SITE_UNKNOWN));
    audit_gpu_leave();
}

/* clang-format off */
WRAP(cuMemCreate,
     (uintptr_t *handle, size_t bytes, const audit_cuda_placement *where, uint64_t flags),
     (handle, bytes, where, flags), , created(result, handle, bytes, where, caller))
WRAP(cuMemRetainAllocationHandle, (uintptr_t *handle, void *address), (handle, address), ,
     if (done) audit_physical_retained(*handle))
WRAP(cuMemMap, (uintptr_t start, size_t bytes, size_t offset, uintptr_t handle, uint64_t flags),
     (start, bytes, offset, handle, flags), , if (done) mapped(handle, start, bytes, caller))
WRAP(cuMemUnmap, (uintptr_t start, size_t bytes), (start, bytes),
     audit_physical_unmap(start, bytes, caller), )
WRAP(cuMemRelease, (uintptr_t handle), (handle),
     const audit_gpu_free pending = audit_gpu_before_free(
         &audit_gpu_handles, HAFT_DEVICE_MEMORY, audit_physical_release(handle) ? handle : 0, caller),
     audit_gpu_after_free(&pending, outcome_of(result)))

/* ---- Memory that processes share ---- */

#define NAME_OF(handle) haft_hash_bytes(0, (handle).bytes, sizeof(handle).bytes)
#define ENTERED(condition, statement) \
    if ((condition) && audit_gpu_enter()) (statement), audit_gpu_leave()
#define OPENS(name)                                                                               \
    WRAP(name, (uintptr_t *start, audit_cuda_ipc_handle handle, unsigned flags),                  \
         (start, handle, flags), ,                                                                \
         ENTERED(done, audit_shared_mapped(NAME_OF(handle), *start,                               \
                                           audit_gpu_site(caller, HAFT_SITE_UNKNOWN))))
WRAP(cuIpcGetMemHandle, (audit_cuda_ipc_handle *handle, uintptr_t address), (handle, address), ,
     ENTERED(done, audit_shared_offered(NAME_OF(*handle), &audit_gpu_blocks, address)))
OPENS(cuIpcOpenMemHandle)
OPENS(cuIpcOpenMemHandle_v2)
WRAP(cuIpcCloseMemHandle, (uintptr_t start), (start), ENTERED(true, audit_shared_ended(start)), )
WRAP(cuMemExportToShareableHandle, (void *shareable, uintptr_t handle, int type, uint64_t flags),
     (shareable, handle, type, flags), ,
     ENTERED(done, audit_shared_offered(AUDIT_SHARED_BY_SIZE, &audit_gpu_handles, handle)))
WRAP(cuMemImportFromShareableHandle, (uintptr_t *handle, void *shareable, int type),
     (handle, shareable, type), , if (done) audit_physical_created(*handle, true))
/* clang-format on */

/* ---- Contexts, which take their blocks with them ---- */

static void context_created(void *context)
{
    has_created_context = true;
    for (size_t index = 0; index < CONTEXT_LIMIT; index++)
        if (atomic_compare_exchange_strong(&contexts[index], &(void *){NULL}, context))
            return;
    if (audit_gpu_enter()) {
        audit_gpu_give_up_leaks();
        haft_store_unchecked(HAFT_GAP_PARTIAL, "leaks of device memory",
                             "the program had over %d contexts", CONTEXT_LIMIT);
        audit_gpu_leave();
    }
}

/* Before the driver's call, after which another thread's new context may have that address. */
static void context_ends(void *context, haft_caller caller)
{
    void *_Atomic *const place = context ? place_of_context(context) : NULL;
    audit_cuda_queues_forget();
    if (place) {
        audit_gpu_owner_ended((uintptr_t)context, caller);
        *place = NULL;
    }
}

static void primary_context_ended(int device, haft_caller caller)
{
    audit_cuda_queues_forget();
    audit_gpu_owner_ended(primary_owner(device), caller);
}

/* Only the last release ends a primary context. The runtime's own release, during exit, must not
 * hide what the program has left. */
static bool has_ended(int device)
{
    unsigned flags;
    int active = 1;
    return !audit_gpu_is_exiting() && ASK(cuDevicePrimaryCtxGetState, device, &flags, &active) &&
           !active;
}

/* clang-format off */
/* The versions differ only after the first parameter, and have at most five of one word each. */
#define CREATES_CONTEXT(name)                                                        \
    WRAP(name, (void **context, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d), \
         (context, a, b, c, d), , if (done) context_created(*context))
CREATES_CONTEXT(cuCtxCreate_v2)
CREATES_CONTEXT(cuCtxCreate_v3)
CREATES_CONTEXT(cuCtxCreate_v4)
#define ENDS_CONTEXTS(version)                                                                  \
    WRAP(cuCtxDestroy##version, (void *context), (context), context_ends(context, caller), )    \
    WRAP(cuDevicePrimaryCtxReset##version, (int device), (device), ,                            \
         if (done) primary_context_ended(device, caller))                                       \
    WRAP(cuDevicePrimaryCtxRelease##version, (int device), (device), ,                          \
         if (done && has_ended(device)) primary_context_ended(device, caller))
ENDS_CONTEXTS()
ENDS_CONTEXTS(_v2)
WRAP(cuCtxDetach, (void *context), (context), context_ends(context, caller), )
/* clang-format on */

#define HOOK(name)                                        \
    {                                                     \
#name, (const void *)ENTRY_OF(name), &real_##name \
    }
#define BOTH(name, twin) HOOK(name), HOOK(name##twin)

static const audit_hook hooks[] = {
    HOOK(cuMemAlloc_v2),
    HOOK(cuMemAllocPitch_v2),
    HOOK(cuMemAllocManaged),
    HOOK(cuMemAllocHost_v2),
    HOOK(cuMemHostAlloc),
    BOTH(cuMemHostRegister, _v2),
    HOOK(cuMemFree_v2),
    HOOK(cuMemFreeHost),
    HOOK(cuMemHostUnregister),
    BOTH(cuMemAllocAsync, _ptsz),
    BOTH(cuMemAllocFromPoolAsync, _ptsz),
    BOTH(cuMemFreeAsync, _ptsz),
    BOTH(cuStreamBeginCapture, _ptsz),
    BOTH(cuStreamBeginCapture_v2, _ptsz),
    BOTH(cuStreamBeginCaptureToGraph, _ptsz),
    BOTH(cuStreamEndCapture, _ptsz),
    HOOK(cuArrayCreate_v2),
    HOOK(cuArray3DCreate_v2),
    HOOK(cuMipmappedArrayCreate),
    HOOK(cuArrayDestroy),
    HOOK(cuMipmappedArrayDestroy),
    HOOK(cuMemCreate),
    HOOK(cuMemRetainAllocationHandle),
    HOOK(cuMemMap),
    HOOK(cuMemUnmap),
    HOOK(cuMemRelease),
    HOOK(cuIpcGetMemHandle),
    BOTH(cuIpcOpenMemHandle, _v2),
    HOOK(cuIpcCloseMemHandle),
    HOOK(cuMemExportToShareableHandle),
    HOOK(cuMemImportFromShareableHandle),
    HOOK(cuCtxCreate_v2),
    HOOK(cuCtxCreate_v3),
    HOOK(cuCtxCreate_v4),
    BOTH(cuCtxDestroy, _v2),
    HOOK(cuCtxDetach),
    BOTH(cuDevicePrimaryCtxReset, _v2),
    BOTH(cuDevicePrimaryCtxRelease, _v2),
};

static void hook_driver(void)
{
    static const audit_gpu_driver description = {card_of, capacity_of, used_on, unused_in_own_pool};
    audit_elf driver;
    if (!audit_gpu_is_wanted() || !audit_cuda_find(&driver))
        return;
#define FIND(name, ...) name = (__typeof__(name))audit_elf_address_of(&driver, #name);
    EACH_QUESTION(FIND)
    audit_gpu_use_driver(&description);
    audit_cuda_hook(hooks, HAFT_COUNT_OF(hooks));
}
AUDIT_WATCH_LIBRARIES(hook_driver);
