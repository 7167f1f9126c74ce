/* Compiles only if haft's description of CUDA's driver agrees with NVIDIA's header. */
#include "audit/gpu/cuda_abi.h"

#include <cuda.h>

#define SAME(name) static_assert((int)AUDIT_##name == (int)name, #name)
SAME(CUDA_SUCCESS);
SAME(CUDA_ERROR_INVALID_VALUE);
SAME(CUDA_ERROR_OUT_OF_MEMORY);
SAME(CUDA_ERROR_DEINITIALIZED);
SAME(CUDA_ERROR_ILLEGAL_ADDRESS);
SAME(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
SAME(CUDA_ERROR_LAUNCH_FAILED);
SAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
SAME(CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
static_assert(AUDIT_CUDA_ARRAY3D_LAYERED == CUDA_ARRAY3D_LAYERED &&
                  AUDIT_CUDA_ARRAY3D_CUBEMAP == CUDA_ARRAY3D_CUBEMAP &&
                  AUDIT_CUDA_ARRAY3D_SPARSE == CUDA_ARRAY3D_SPARSE &&
                  AUDIT_CUDA_ARRAY3D_DEFERRED_MAPPING == CUDA_ARRAY3D_DEFERRED_MAPPING,
              "the flags of an array");
SAME(CU_MEM_LOCATION_TYPE_DEVICE);
SAME(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
SAME(CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
SAME(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME(CU_AD_FORMAT_UNSIGNED_INT16);
SAME(CU_AD_FORMAT_UNSIGNED_INT32);
SAME(CU_AD_FORMAT_SIGNED_INT16);
SAME(CU_AD_FORMAT_SIGNED_INT32);
SAME(CU_AD_FORMAT_HALF);
SAME(CU_AD_FORMAT_FLOAT);

#define LIES_AT(ours, field, theirs, other) \
    static_assert(offsetof(ours, field) == offsetof(theirs, other), #field)
LIES_AT(audit_cuda_array, height, CUDA_ARRAY_DESCRIPTOR, Height);
LIES_AT(audit_cuda_array, format, CUDA_ARRAY_DESCRIPTOR, Format);
LIES_AT(audit_cuda_array, channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
LIES_AT(audit_cuda_volume, depth, CUDA_ARRAY3D_DESCRIPTOR, Depth);
LIES_AT(audit_cuda_volume, format, CUDA_ARRAY3D_DESCRIPTOR, Format);
LIES_AT(audit_cuda_volume, channels, CUDA_ARRAY3D_DESCRIPTOR, NumChannels);
LIES_AT(audit_cuda_volume, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags);
static_assert(sizeof(audit_cuda_placement) == sizeof(CUmemAllocationProp), "a placement");
LIES_AT(audit_cuda_placement, location_type, CUmemAllocationProp, location.type);
LIES_AT(audit_cuda_placement, location, CUmemAllocationProp, location.id);
static_assert(sizeof(audit_cuda_ipc_handle) == sizeof(CUipcMemHandle), "an IPC handle");
