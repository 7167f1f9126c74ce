/* A stand-in for CUDA's runtime, to be linked statically or as libcudart.so.13. Like the real one
 * it has no debug information, opens the driver itself, asks cuGetProcAddress for itself, and takes
 * every other function from the answer. */
#include "runtime.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

enum {
    VERSION = 13000,
    PER_THREAD = 2
};

static __typeof__(cuGetProcAddress_v2) *get_address;
static _Thread_local int device;
static _Thread_local bool has_context;

/* The real one's inner functions have such names. */
static void *libcudart_static_find(const char *name, uint64_t flags);

#define DRIVER(name, type, flags) \
    __extension__({ \
        static __typeof__(type) *_Atomic known; \
        if (!atomic_load(&known)) \
            known = libcudart_static_find(#name, flags); \
        atomic_load(&known); \
    })

static void libcudart_static_unload(void)
{
    DRIVER(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, 0)(device);
}

static void *libcudart_static_find(const char *name, uint64_t flags)
{
    void *function = NULL;
    if (!get_address) {
        get_address = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
        get_address("cuGetProcAddress", &function, VERSION, 0, NULL);
        get_address = function;
        atexit(libcudart_static_unload);
    }
    get_address(name, &function, VERSION, flags, NULL);
    return function;
}

static void libcudart_static_begin(void)
{
    void *context;
    if (has_context)
        return;
    has_context = true;
    DRIVER(cuInit, cuInit, 0)(0);
    DRIVER(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 0)(&context, device);
    DRIVER(cuCtxSetCurrent, cuCtxSetCurrent, 0)(context);
}

int cudaSetDevice(int chosen)
{
    device = chosen;
    has_context = false;
    libcudart_static_begin();
    return 0;
}

int cudaGetDeviceCount(int *count)
{
    *count = 2;
    return 0;
}

int cudaDeviceReset(void)
{
    has_context = false;
    return DRIVER(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset, 0)(device);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define CALLS(name, parameters, function, arguments) \
    int name parameters \
    { \
        libcudart_static_begin(); \
        return function arguments; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define PLAIN(name) DRIVER(name, name, 0)
#define SECOND(name) DRIVER(name, name##_v2, 0)
#define TWIN(name) DRIVER(name, name, PER_THREAD)

/* clang-format off */
CALLS(cudaMalloc, (void **start, size_t bytes), SECOND(cuMemAlloc), (start, bytes))
CALLS(cudaMallocPitch, (void **start, size_t *pitch, size_t width, size_t height),
      SECOND(cuMemAllocPitch), (start, pitch, width, height, 4))
CALLS(cudaMallocManaged, (void **start, size_t bytes, unsigned flags), PLAIN(cuMemAllocManaged),
      (start, bytes, flags))
CALLS(cudaFree, (void *start), SECOND(cuMemFree), (start))
CALLS(cudaMallocHost, (void **start, size_t bytes), PLAIN(cuMemHostAlloc), (start, bytes, 0))
CALLS(cudaFreeHost, (void *start), PLAIN(cuMemFreeHost), (start))
CALLS(cudaHostRegister, (void *start, size_t bytes, unsigned flags), SECOND(cuMemHostRegister),
      (start, bytes, flags))
CALLS(cudaHostUnregister, (void *start), PLAIN(cuMemHostUnregister), (start))
CALLS(cudaMallocAsync, (void **start, size_t bytes, stream *order), PLAIN(cuMemAllocAsync),
      (start, bytes, order))
CALLS(cudaMallocAsync_ptsz, (void **start, size_t bytes, stream *order), TWIN(cuMemAllocAsync),
      (start, bytes, order))
CALLS(cudaFreeAsync, (void *start, stream *order), PLAIN(cuMemFreeAsync), (start, order))
CALLS(cudaFreeAsync_ptsz, (void *start, stream *order), TWIN(cuMemFreeAsync), (start, order))
CALLS(cudaStreamBeginCapture, (stream *order, int mode), SECOND(cuStreamBeginCapture),
      (order, mode))
CALLS(cudaStreamEndCapture, (stream *order, void **graph), PLAIN(cuStreamEndCapture),
      (order, graph))
CALLS(cudaMemcpyAsync, (void *to, void *from, size_t bytes, stream *order), PLAIN(cuMemcpyAsync),
      (to, from, bytes, order))
CALLS(cudaMemcpyAsync_ptsz, (void *to, void *from, size_t bytes, stream *order),
      TWIN(cuMemcpyAsync), (to, from, bytes, order))
CALLS(cudaLaunchKernel, (kernel *function, void *argument, stream *order), PLAIN(cuLaunchKernel),
      (function, 1, 1, 1, 1, 1, 1, 0, order, (void *[]){&argument}, NULL))
CALLS(cudaFreeArray, (void *array), PLAIN(cuArrayDestroy), (array))
/* clang-format on */

/* Always of one float. */
int cudaMallocArray(void **array, const void *format, size_t width, size_t height, unsigned flags)
{
    (void)format;
    libcudart_static_begin();
    return SECOND(cuArray3DCreate)(array, &(array_shape){width, height, 0, FORMAT_FLOAT, 1, flags});
}
