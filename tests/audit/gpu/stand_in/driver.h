/* What the stand-in for CUDA's driver offers, with NVIDIA's names and the same binary interface. */
#ifndef STAND_IN_DRIVER_H
#define STAND_IN_DRIVER_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define MIB ((size_t)1 << 20)
#define CARD_BYTES (4096 * MIB)
#define CONTEXT_BYTES (526 * MIB)

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    SHUT_DOWN = 4,
    NO_CONTEXT = 201,
    NOT_FOUND = 500,
    NOT_READY = 600,
    NOT_REGISTERED = 713,
    FORMAT_FLOAT = 0x20,
};

typedef struct array_shape {
    size_t width, height, depth;
    int format;
    unsigned channels, flags;
} array_shape;

typedef struct placement {
    int type, handle_types, location_type, location;
    char rest[16];
} placement;

typedef struct ipc_handle {
    uint64_t words[8];
} ipc_handle;

typedef struct stream {
    int capturing;
} stream;

typedef struct copy_side {
    size_t x, y;
    int memory_type;
    char *host, *device, *array;
    size_t pitch;
} copy_side;

typedef struct copy_2d {
    copy_side from, to;
    size_t width, height;
} copy_2d;

typedef void kernel(void *argument);

/* Only the stand-in has these. The second has @p listener called at the start of cuStreamQuery, so
 * that a test can end a kernel at a certain question, and not at a certain time. */
extern atomic_int stand_in_captures;
void stand_in_listen(void (*listener)(stream *order));

int cuInit(unsigned flags);
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status);
int cuDeviceGetCount(int *count);
int cuDeviceGetUuid_v2(char *uuid, int device);
int cuDeviceTotalMem_v2(size_t *bytes, int device);
int cuDevicePrimaryCtxRetain(void **made, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxReset(int device);
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active);
int cuCtxCreate_v2(void **made, unsigned flags, int device);
int cuCtxDestroy_v2(void *ended);
int cuCtxSetCurrent(void *chosen);
int cuCtxGetCurrent(void **chosen);
int cuCtxGetDevice(int *device);
int cuMemGetInfo_v2(size_t *spare, size_t *total);
int cuMemAlloc_v2(void **start, size_t bytes);
int cuMemAlloc_v9(void **start, size_t bytes); /* a version of the future */
int cuMemAllocPitch_v2(void **start, size_t *pitch, size_t width, size_t height, unsigned element);
int cuMemAllocManaged(void **start, size_t bytes, unsigned flags);
int cuMemFree_v2(void *start);
int cuMemFree_v9(void *start);
int cuMemHostAlloc(void **start, size_t bytes, unsigned flags);
int cuMemFreeHost(void *start);
int cuMemHostRegister_v2(void *start, size_t bytes, unsigned flags);
int cuMemHostUnregister(void *start);
int cuMemAllocAsync(void **start, size_t bytes, stream *order);
int cuMemAllocAsync_ptsz(void **start, size_t bytes, stream *order);
int cuMemFreeAsync(void *start, stream *order);
int cuMemFreeAsync_ptsz(void *start, stream *order);
int cuDeviceGetMemPool(void **pool, int device);
int cuMemPoolGetAttribute(void *pool, int attribute, uint64_t *value);
int cuStreamBeginCapture_v2(stream *order, int mode);
int cuStreamEndCapture(stream *order, void **graph);
int cuStreamIsCapturing(stream *order, int *status);
int cuArray3DCreate_v2(void **array, const array_shape *shape);
int cuArrayDestroy(void *array);
int cuMemCreate(void **handle, size_t bytes, const placement *where, uint64_t flags);
int cuMemRelease(void *handle);
int cuMemMap(void *start, size_t bytes, size_t offset, void *handle, uint64_t flags);
int cuMemUnmap(void *start, size_t bytes);
int cuMemRetainAllocationHandle(void **handle, void *address);
int cuIpcGetMemHandle(ipc_handle *handle, void *start);
int cuIpcOpenMemHandle_v2(void **start, ipc_handle handle, unsigned flags);
int cuMemExportToShareableHandle(void *shareable, void *handle, int type, uint64_t flags);
int cuMemImportFromShareableHandle(void **handle, void *shareable, int type);
int cuMemGetAllocationPropertiesFromHandle(placement *where, void *handle);
int cuIpcCloseMemHandle(void *start);
int cuStreamCreate(stream **made, unsigned flags);
int cuStreamQuery(stream *order);
int cuStreamSynchronize(stream *order);
int cuStreamDestroy_v2(stream *order);
int cuEventCreate(void **made, unsigned flags);
int cuEventRecord(void *marker, stream *order);
int cuEventQuery(void *marker);
int cuEventDestroy_v2(void *marker);
int cuMemcpyAsync(void *to, void *from, size_t bytes, stream *order);
int cuMemcpyAsync_ptsz(void *to, void *from, size_t bytes, stream *order);
int cuMemcpy2DAsync_v2(const copy_2d *copy, stream *order);
int cuLaunchKernel(kernel *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                   unsigned y, unsigned z, unsigned shared_bytes, stream *order, void **parameters,
                   void **extra);
int cuLaunchHostFunc(stream *order, kernel *function, void *argument);

#endif
