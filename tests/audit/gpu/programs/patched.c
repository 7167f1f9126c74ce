/* Patches the driver's functions with UCX's own code, as UCX does when it is built for CUDA. */
#include "runtime.h"

#include <dlfcn.h>
#include <stdio.h>

int ucm_bistro_patch(void *function, void *hook, const char *name, void *original, void *undo);

static int (*allocate)(void **, size_t), (*release)(void *);
static int calls;

static int on_allocate(void **start, size_t bytes)
{
    const int result = allocate(start, bytes);
    calls++;
    return result;
}

static int on_release(void *start)
{
    calls++;
    return release(start);
}

int main(void)
{
    void *const driver = dlopen("libcuda.so.1", RTLD_NOW), *block;
    if (ucm_bistro_patch(dlsym(driver, "cuMemAlloc_v2"), on_allocate, "", &allocate, NULL) ||
        ucm_bistro_patch(dlsym(driver, "cuMemFree_v2"), on_release, "", &release, NULL))
        return 1;
    cudaMalloc(&block, MIB);
    cudaFree(block);
    cudaMalloc(&block, MIB);
    printf("%d\n", calls);
    return 0;
}
