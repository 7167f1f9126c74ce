/* Takes device memory in every way that the driver has. With an argument it gives nothing back, and
 * the marks are the leaks; without, it is correct. */
#include "runtime.h"

#include <stdbool.h>
#include <stdlib.h>

#define CHECK(call) ((call) ? abort() : (void)0)
#define GIVE(call) CHECK(!leaks && (call))

static const placement on_device = {.type = 1, .location_type = 1};
static bool leaks;

static void by_address(void)
{
    static char host[4096];
    void *block;
    size_t pitch;
    CHECK(cudaFree(NULL));
    CHECK(cudaMalloc(&block, 1000)); /* LEAK: device-memory 1000 */
    GIVE(cudaFree(block));
    CHECK(cudaMallocPitch(&block, &pitch, 1000, 10)); /* LEAK: device-memory 10240 */
    GIVE(cudaFree(block));
    CHECK(cudaMallocManaged(&block, 2000, 1)); /* LEAK: managed-memory 2000 */
    GIVE(cudaFree(block));
    CHECK(cudaMallocHost(&block, 3000)); /* LEAK: pinned-memory 3000 */
    GIVE(cudaFreeHost(block));
    CHECK(cudaHostRegister(host, sizeof host, 0)); /* LEAK: pinned-memory 4096 */
    GIVE(cudaHostUnregister(host));
    CHECK(cudaMallocAsync(&block, 5000, NULL)); /* LEAK: device-memory 5000 */
    GIVE(cudaFree(block));
    CHECK(cudaMallocAsync_ptsz(&block, 6000, NULL)); /* LEAK: device-memory 6000 */
    GIVE(cudaFreeAsync_ptsz(block, NULL));
    CHECK(cuMemAlloc_v2(&block, 7000)); /* LEAK: device-memory 7000 */
    GIVE(cudaFreeAsync(block, NULL));
    CHECK(cudaMallocArray(&block, NULL, 64, 32, 0)); /* LEAK: device-memory 8192 */
    GIVE(cudaFreeArray(block));
}

static void by_handle(void)
{
    static char range[3];
    void *handle, *again;
    /* The mapping outlives the handle. */
    CHECK(cuMemCreate(&handle, 1, &on_device, 0)); /* LEAK: device-memory 1 */
    CHECK(cuMemMap(range, 1, 0, handle, 0) || cuMemRelease(handle));
    GIVE(cuMemUnmap(range, 1));
    /* As NCCL does, with two releases for one creation. */
    CHECK(cuMemCreate(&handle, 2, &on_device, 0)); /* LEAK: device-memory 2 */
    CHECK(cuMemMap(range + 1, 2, 0, handle, 0) || cuMemRetainAllocationHandle(&again, range + 1));
    CHECK(cuMemRelease(again) || cuMemUnmap(range + 1, 2));
    GIVE(cuMemRelease(handle));
}

/* None of these is ever a leak. */
static void by_context(void)
{
    void *block, *context, *graph;
    stream order = {0};
    CHECK(cudaStreamBeginCapture(&order, 0) || cudaMallocAsync(&block, MIB, &order));
    CHECK(cudaMalloc(&block, 8 * MIB) || cudaStreamEndCapture(&order, &graph) || cudaFree(block));
    CHECK(cudaMalloc(&block, (size_t)1 << 42) != OUT_OF_MEMORY);
    CHECK(cudaHostUnregister(&order) != NOT_REGISTERED);
    CHECK(cuCtxCreate_v2(&context, 0, 0) || cuMemAlloc_v2(&block, MIB) || cuCtxDestroy_v2(context));
    CHECK(cuDevicePrimaryCtxRetain(&context, 1) || cuCtxSetCurrent(context));
    CHECK(cuMemAlloc_v2(&block, MIB) || cuDevicePrimaryCtxRelease_v2(1));
    CHECK(cudaSetDevice(1) || cudaMalloc(&block, 3 * MIB) || cudaMallocHost(&block, MIB));
    CHECK(cudaDeviceReset() || cudaSetDevice(0));
}

static void *last;

/* After the driver has shut down, as the destructor of a global object may. */
static void free_late(void)
{
    CHECK(cudaFree(last) != SHUT_DOWN);
}

int main(int argc, char **argv)
{
    (void)argv;
    leaks = argc > 1;
    CHECK(atexit(free_late) || cudaMalloc(&last, 1));
    by_address();
    by_handle();
    by_context();
    return 0;
}
