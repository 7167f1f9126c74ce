/* Each mistaken free, which the driver refuses as it would without haft. */
#include "runtime.h"

#include <stdlib.h>

#define REFUSED(call) ((call) != INVALID_VALUE ? abort() : (void)0)

int main(void)
{
    void *block, *pinned, *handle;
    cudaMalloc(&block, MIB);
    REFUSED(cudaFree((char *)block + 8)); /* EXPECT: interior-free device-memory */
    REFUSED(cudaFreeHost(block));         /* EXPECT: mismatched-free device-memory */
    cudaFree(block);
    REFUSED(cudaFree(block));  /* EXPECT: double-free device-memory */
    REFUSED(cudaFree(&block)); /* EXPECT: foreign-free device-memory */
    cudaMallocHost(&pinned, MIB);
    cudaFreeHost(pinned);
    REFUSED(cudaFreeHost(pinned)); /* EXPECT: double-free pinned-memory */
    cudaMallocManaged(&block, MIB, 1);
    cudaDeviceReset();
    REFUSED(cudaFree(block)); /* EXPECT: double-free managed-memory */
    cuMemCreate(&handle, MIB, &(placement){.type = 1, .location_type = 1}, 0);
    cuMemRelease(handle);
    REFUSED(cuMemRelease(handle)); /* EXPECT: double-free device-memory */
    return 0;
}
