/* Two processes share a card. The peer holds memory, and maps blocks, two of which their owner
 * then frees. The owner is refused, frees a block, and fails. A third process uses the other card.
 */
#include "runtime.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXPORTS = 3
};

static const placement on_device = {.type = 1, .location_type = 1};

typedef struct offer {
    ipc_handle block;
    int exported[EXPORTS];
} offer;

/* As NCCL does. The last is given up again. */
static void import_all(const offer *handle)
{
    static char range[EXPORTS * MIB * 20];
    for (size_t index = 0; index < EXPORTS; index++) {
        void *imported, *const start = range + index * 20 * MIB;
        cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)handle->exported[index], 1);
        cuMemMap(start, 20 * MIB, 0, imported, 0);
        cuMemRelease(imported);
        if (index == EXPORTS - 1)
            cuMemUnmap(start, 20 * MIB);
    }
}

static void pass(int socket, offer *handle)
{
    if (write(socket, handle, sizeof *handle) < 0)
        abort();
}

static void take(int socket, offer *handle)
{
    if (read(socket, handle, sizeof *handle) <= 0)
        abort();
}

static int start_peer(int device)
{
    int ends[2];
    void *own, *mapped;
    offer handle;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (fork())
        return ends[0];
    take(ends[1], &handle);
    cudaSetDevice(device);
    cudaMalloc(&own, 700 * MIB);
    if (device == 0) {
        cuIpcOpenMemHandle_v2(&mapped, handle.block, 1); /* LINE: mapped */
        import_all(&handle);
    }
    pass(ends[1], &handle);
    take(ends[1], &handle);
    usleep(20000);
    exit(cudaFree(own) || (device == 0 && cuIpcCloseMemHandle(mapped)));
}

/* With an argument, its status is 0 all the same, as after Fortran's `stop`. */
int main(int argc, char **argv)
{
    (void)argv;
    const int peers[] = {start_peer(0), start_peer(1)};
    void *shared, *spike, *grid, *more, *physical[EXPORTS];
    offer handle;
    cudaMalloc(&spike, 2000 * MIB);
    cudaFree(spike);
    cudaMalloc(&shared, 300 * MIB); /* LINE: shared */
    cuIpcGetMemHandle(&handle.block, shared);
    for (int index = 0; index < EXPORTS; index++) {
        cuMemCreate(&physical[index], 20 * MIB, &on_device, 0); /* LINE: exported */
        cuMemExportToShareableHandle(&handle.exported[index], physical[index], 1, 0);
    }
    for (int peer = 0; peer < 2; peer++) {
        pass(peers[peer], &handle);
        take(peers[peer], &handle);
    }
    cudaFree(shared);
    cuMemRelease(physical[1]);
    cuMemRelease(physical[2]);
    cudaMallocAsync(&grid, 1000 * MIB, NULL);          /* LINE: grid */
    const int failure = cudaMalloc(&more, 1500 * MIB); /* LINE: refused */
    cudaFree(grid);
    for (int peer = 0; peer < 2; peer++)
        pass(peers[peer], &handle);
    while (wait(NULL) > 0) {}
    return argc > 1 ? 0 : failure;
}
