/* Two processes share a card. The peer holds memory, and maps a block that its owner then frees.
 * The owner is refused, frees all that it has, and fails. A third process uses the other card. */
#include "runtime.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void pass(int socket, ipc_handle *handle)
{
    if (write(socket, handle, sizeof *handle) < 0)
        abort();
}

static void take(int socket, ipc_handle *handle)
{
    if (read(socket, handle, sizeof *handle) <= 0)
        abort();
}

static int start_peer(int device)
{
    int ends[2];
    void *own, *mapped;
    ipc_handle handle;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (fork())
        return ends[0];
    take(ends[1], &handle);
    cudaSetDevice(device);
    cudaMalloc(&own, 700 * MIB);
    if (device == 0)
        cuIpcOpenMemHandle_v2(&mapped, handle, 1); /* LINE: mapped */
    pass(ends[1], &handle);
    take(ends[1], &handle);
    usleep(20000);
    exit(cudaFree(own) || (device == 0 && cuIpcCloseMemHandle(mapped)));
}

int main(void)
{
    const int peers[] = {start_peer(0), start_peer(1)};
    void *shared, *spike, *grid, *more;
    ipc_handle handle;
    cudaMalloc(&spike, 2000 * MIB);
    cudaFree(spike);
    cudaMalloc(&shared, 300 * MIB); /* LINE: shared */
    cuIpcGetMemHandle(&handle, shared);
    for (int peer = 0; peer < 2; peer++) {
        pass(peers[peer], &handle);
        take(peers[peer], &handle);
    }
    cudaFree(shared);
    cudaMallocAsync(&grid, 1000 * MIB, NULL);          /* LINE: grid */
    const int failure = cudaMalloc(&more, 1500 * MIB); /* LINE: refused */
    cudaFree(grid);
    for (int peer = 0; peer < 2; peer++)
        pass(peers[peer], &handle);
    while (wait(NULL) > 0) {}
    return failure;
}
