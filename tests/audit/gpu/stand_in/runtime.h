/* What the stand-in for CUDA's runtime offers. */
#ifndef STAND_IN_RUNTIME_H
#define STAND_IN_RUNTIME_H

#include "driver.h"

int cudaSetDevice(int chosen);
int cudaGetDeviceCount(int *count);
int cudaDeviceReset(void);
int cudaMalloc(void **start, size_t bytes);
int cudaMallocPitch(void **start, size_t *pitch, size_t width, size_t height);
int cudaMallocManaged(void **start, size_t bytes, unsigned flags);
int cudaFree(void *start);
int cudaMallocHost(void **start, size_t bytes);
int cudaFreeHost(void *start);
int cudaHostRegister(void *start, size_t bytes, unsigned flags);
int cudaHostUnregister(void *start);
int cudaMallocAsync(void **start, size_t bytes, stream *order);
int cudaMallocAsync_ptsz(void **start, size_t bytes, stream *order);
int cudaFreeAsync(void *start, stream *order);
int cudaFreeAsync_ptsz(void *start, stream *order);
int cudaStreamBeginCapture(stream *order, int mode);
int cudaStreamEndCapture(stream *order, void **graph);
int cudaMallocArray(void **array, const void *format, size_t width, size_t height, unsigned flags);
int cudaFreeArray(void *array);

/* These take fewer arguments than the real ones. */
int cudaMemcpyAsync(void *to, void *from, size_t bytes, stream *order);
int cudaMemcpyAsync_ptsz(void *to, void *from, size_t bytes, stream *order);
int cudaLaunchKernel(kernel *function, void *argument, stream *order);

#endif
