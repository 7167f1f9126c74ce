/* Compiles only if haft's description of CUDA's driver agrees with NVIDIA's header. */
#include "audit/gpu/cuda_abi.h"

#include <cuda.h>
#include <tuple>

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
SAME(CUDA_ERROR_NOT_READY);
SAME(CU_STREAM_NON_BLOCKING);
SAME(CU_EVENT_DISABLE_TIMING);
SAME(CU_MEMORYTYPE_HOST);
SAME(CU_MEMORYTYPE_ARRAY);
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
LIES_AT(audit_cuda_copy_2d, from.x, CUDA_MEMCPY2D, srcXInBytes);
LIES_AT(audit_cuda_copy_2d, from.y, CUDA_MEMCPY2D, srcY);
LIES_AT(audit_cuda_copy_2d, from.memory_type, CUDA_MEMCPY2D, srcMemoryType);
LIES_AT(audit_cuda_copy_2d, from.host, CUDA_MEMCPY2D, srcHost);
LIES_AT(audit_cuda_copy_2d, from.device, CUDA_MEMCPY2D, srcDevice);
LIES_AT(audit_cuda_copy_2d, from.pitch, CUDA_MEMCPY2D, srcPitch);
LIES_AT(audit_cuda_copy_2d, to.x, CUDA_MEMCPY2D, dstXInBytes);
LIES_AT(audit_cuda_copy_2d, to.y, CUDA_MEMCPY2D, dstY);
LIES_AT(audit_cuda_copy_2d, to.memory_type, CUDA_MEMCPY2D, dstMemoryType);
LIES_AT(audit_cuda_copy_2d, to.host, CUDA_MEMCPY2D, dstHost);
LIES_AT(audit_cuda_copy_2d, to.device, CUDA_MEMCPY2D, dstDevice);
LIES_AT(audit_cuda_copy_2d, to.pitch, CUDA_MEMCPY2D, dstPitch);
LIES_AT(audit_cuda_copy_2d, width, CUDA_MEMCPY2D, WidthInBytes);
LIES_AT(audit_cuda_copy_2d, height, CUDA_MEMCPY2D, Height);
LIES_AT(audit_cuda_launch, stream, CUlaunchConfig, hStream);

/* The wrappers of copies and launches take their arguments by position, and pass on eleven. */
template <size_t place, class Type, class... Parameters>
constexpr bool has(CUresult (*)(Parameters...))
{
    return sizeof...(Parameters) <= 11 &&
           std::is_same<std::tuple_element_t<place, std::tuple<Parameters...>>, Type>::value;
}
#define QUEUES(name, stream) static_assert(has<stream, CUstream>(name), #name)
#define COUNTS(name, size) static_assert(has<size, size_t>(name), #name)
COUNTS(cuMemcpyAsync, 2);
COUNTS(cuMemcpyDtoHAsync, 2);
COUNTS(cuMemcpyHtoDAsync, 2);
COUNTS(cuMemcpyDtoDAsync, 2);
COUNTS(cuMemsetD8Async, 2);
COUNTS(cuMemsetD32Async, 2);
COUNTS(cuMemcpyDtoD, 2);
COUNTS(cuMemsetD8, 2);
COUNTS(cuMemcpyPeerAsync, 4);
QUEUES(cuMemcpyAsync, 3);
QUEUES(cuMemcpyDtoHAsync, 3);
QUEUES(cuMemcpyHtoDAsync, 3);
QUEUES(cuMemcpyDtoDAsync, 3);
QUEUES(cuMemsetD8Async, 3);
QUEUES(cuMemsetD32Async, 3);
QUEUES(cuMemcpyPeerAsync, 5);
QUEUES(cuMemcpy2DAsync, 1);
QUEUES(cuMemcpy3DAsync, 1);
QUEUES(cuLaunchKernel, 8);
QUEUES(cuLaunchCooperativeKernel, 8);
QUEUES(cuGraphLaunch, 1);
QUEUES(cuEventRecord, 1);
QUEUES(cuStreamDestroy, 0);
static_assert(has<0, const CUlaunchConfig *>(cuLaunchKernelEx), "cuLaunchKernelEx");
