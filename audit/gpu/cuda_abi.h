/* The part of the CUDA driver's interface that haft uses, so that it builds with no CUDA installed.
 * tests/audit/gpu/interface.cpp compares it with NVIDIA's header, where there is one. */
#ifndef HAFT_AUDIT_GPU_CUDA_ABI_H
#define HAFT_AUDIT_GPU_CUDA_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
    AUDIT_CUDA_SUCCESS = 0,
    AUDIT_CUDA_ERROR_INVALID_VALUE = 1,
    AUDIT_CUDA_ERROR_OUT_OF_MEMORY = 2,
    AUDIT_CUDA_ERROR_DEINITIALIZED = 4,
    AUDIT_CUDA_ERROR_NOT_READY = 600,
    AUDIT_CUDA_ERROR_ILLEGAL_ADDRESS = 700, /* from here to the last, the context is unusable */
    AUDIT_CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED = 713, /* except for this one */
    AUDIT_CUDA_ERROR_LAUNCH_FAILED = 719,
    AUDIT_CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901,
    AUDIT_CUDA_ERROR_STREAM_CAPTURE_UNJOINED = 904,

    AUDIT_CU_MEM_LOCATION_TYPE_DEVICE = 1,
    AUDIT_CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT = 5,
    AUDIT_CU_MEMPOOL_ATTR_USED_MEM_CURRENT = 7,
    AUDIT_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    AUDIT_CU_STREAM_PER_THREAD = 2,
    AUDIT_CU_STREAM_NON_BLOCKING = 1,
    AUDIT_CU_EVENT_DISABLE_TIMING = 2,
    AUDIT_CU_MEMORYTYPE_HOST = 1,
    AUDIT_CU_MEMORYTYPE_ARRAY = 3,

    AUDIT_CU_AD_FORMAT_UNSIGNED_INT16 = 0x02,
    AUDIT_CU_AD_FORMAT_UNSIGNED_INT32 = 0x03,
    AUDIT_CU_AD_FORMAT_SIGNED_INT16 = 0x09,
    AUDIT_CU_AD_FORMAT_SIGNED_INT32 = 0x0a,
    AUDIT_CU_AD_FORMAT_HALF = 0x10,
    AUDIT_CU_AD_FORMAT_FLOAT = 0x20,

    AUDIT_CUDA_ARRAY3D_LAYERED = 0x01,
    AUDIT_CUDA_ARRAY3D_CUBEMAP = 0x04,
    AUDIT_CUDA_ARRAY3D_SPARSE = 0x40,
    AUDIT_CUDA_ARRAY3D_DEFERRED_MAPPING = 0x80,
};

typedef struct audit_cuda_array {
    size_t width, height;
    int format;
    unsigned channels;
} audit_cuda_array;

typedef struct audit_cuda_volume {
    size_t width, height, depth;
    int format;
    unsigned channels, flags;
} audit_cuda_volume;

/* A CUmemAllocationProp. */
typedef struct audit_cuda_placement {
    int type, handle_types;
    int location_type, location;
    uint64_t rest[2];
} audit_cuda_placement;

typedef struct audit_cuda_ipc_handle {
    char bytes[64];
} audit_cuda_ipc_handle;

typedef struct audit_cuda_side {
    size_t x, y; /* bytes and rows */
    int memory_type;
    uintptr_t host, device, array;
    size_t pitch;
} audit_cuda_side;

typedef struct audit_cuda_copy_2d {
    audit_cuda_side from, to;
    size_t width, height;
} audit_cuda_copy_2d;

/* The start of a CUlaunchConfig. */
typedef struct audit_cuda_launch {
    unsigned grid[3], block[3], shared_bytes;
    uintptr_t stream;
} audit_cuda_launch;

#endif
