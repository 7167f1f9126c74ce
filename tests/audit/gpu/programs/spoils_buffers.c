/* Gives MPI device, managed and pinned memory that is too small, freed too soon, or not ready. */
#include "queued_work.h"

static double host[2 * N];
static stream *order;

static void free_too_soon(void)
{
    void *pinned, *device, *ordered, *other;
    MPI_Request request;
    cudaMallocHost(&pinned, BYTES);
    MPI_Irecv(pinned, N, MPI_DOUBLE, 0, 0, SELF, &request); /* EXPECT: freed-while-pending buffer x 1 */
    CHECK(cudaFreeHost(pinned) == 0);                       /* CLUE: freed */
    /* The driver would give the address out again at once. */
    cudaMallocHost(&other, BYTES);
    CHECK(other != pinned);
    MPI_Send(host, N, MPI_DOUBLE, 0, 0, SELF);
    MPI_Wait(&request, IGNORE);
    cudaFreeHost(other);
    cudaMallocHost(&other, BYTES);
    CHECK(other == pinned);
    cudaFreeHost(other);

    cudaMalloc(&device, BYTES);
    MPI_Issend((double *)device + 1, 8, MPI_DOUBLE, 0, 0, SELF, &request); /* EXPECT: freed-while-pending buffer x 1 */
    cudaFree(device);                                                      /* CLUE: freed */
    MPI_Recv(host, 8, MPI_DOUBLE, 0, 0, SELF, IGNORE);
    MPI_Wait(&request, IGNORE);
    CHECK(cudaFree(device) == INVALID_VALUE); /* EXPECT: double-free device-memory x 1 */

    cudaMallocAsync(&ordered, BYTES, order);
    MPI_Irecv(ordered, N, MPI_DOUBLE, 0, 0, SELF, &request); /* EXPECT: freed-while-pending buffer x 1 */
    cudaFreeAsync(ordered, order);                           /* CLUE: freed */
    MPI_Send(host, N, MPI_DOUBLE, 0, 0, SELF);
    MPI_Wait(&request, IGNORE);
}

static void too_small(void *device, void *managed, void *pinned)
{
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    CHECK(EXCHANGE(device, host, N + 1) != MPI_SUCCESS);                /* EXPECT: too-small buffer x 1 */
    CHECK(MPI_Bcast((double *)managed + 1, N, MPI_DOUBLE, 0, SELF) != MPI_SUCCESS); /* EXPECT: too-small buffer x 1 */
    CHECK(EXCHANGE(pinned, host, 2 * N) != MPI_SUCCESS);                /* EXPECT: too-small buffer x 1 */
}

static void copies(double *device, double *pinned)
{
    MPI_Request request;
    for (int step = 0; step < 6; step++) {
        cudaLaunchKernel(block, NULL, order);
        cudaMemcpyAsync(pinned, device, BYTES, order); /* CLUE: queued */
        EXCHANGE(pinned, host, N);                     /* EXPECT: unsynchronised buffer x 6 */
        release(order);
    }

    /* The buffer then changes under MPI, which is the same mistake. */
    device[0] = 5;
    cudaLaunchKernel(block, NULL, NULL);
    cudaMemcpyAsync_ptsz(pinned, device, BYTES, NULL);           /* CLUE: queued */
    MPI_Issend(pinned, N, MPI_DOUBLE, 0, 0, SELF, &request); /* EXPECT: unsynchronised buffer x 1 */
    release(NULL);
    MPI_Recv(host, N, MPI_DOUBLE, 0, 0, SELF, IGNORE);
    MPI_Wait(&request, IGNORE);

    MPI_Recv_init(pinned + 17, 1, MPI_DOUBLE, 0, 0, SELF, &request);
    cudaLaunchKernel(block, NULL, order);
    cuMemcpy2DAsync_v2(&(copy_2d){{.device = (char *)device, .pitch = 8}, /* CLUE: queued */
                                  {.x = 8, .y = 1, .memory_type = 1, .host = (char *)pinned, .pitch = 64}, 8, 4}, order);
    MPI_Start(&request); /* EXPECT: unsynchronised buffer x 1 */
    release(order);
    MPI_Send(host, 1, MPI_DOUBLE, 0, 0, SELF);
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
}

static void kernels(void *device, void *managed, void *pinned)
{
    FILL_LATE(device, order); /* CLUE: queued */
    EXCHANGE(device, host, N);        /* EXPECT: unsynchronised buffer x 1 */
    release(order);
    FILL_LATE(managed, NULL);                           /* CLUE: queued */
    MPI_Allreduce(managed, host, N, MPI_DOUBLE, MPI_SUM, SELF); /* EXPECT: unsynchronised buffer x 1 */
    release(NULL);
    FILL_LATE(pinned, order); /* CLUE: queued */
    EXCHANGE(host, pinned, N);        /* EXPECT: unsynchronised buffer x 1 */
    release(order);
}

/* As JAX and PyTorch's expandable segments take memory. A buffer may span several mappings. */
static void mappings(void *pinned)
{
    static double range[2 * N];
    void *handle;
    MPI_Request request;
    for (double *part = range; part < range + 2 * (size_t)N; part += N) {
        cuMemCreate(&handle, BYTES, &(placement){.type = 1, .location_type = 1}, 0);
        cuMemMap(part, BYTES, 0, handle, 0);
        cuMemRelease(handle);
    }
    CHECK(EXCHANGE(range, host, 2 * N) == MPI_SUCCESS);
    FILL_LATE(range, order);  /* CLUE: queued */
    EXCHANGE(range, host, N); /* EXPECT: unsynchronised buffer x 1 */
    release(order);
    cudaLaunchKernel(block, NULL, order);
    cudaMemcpyAsync(range + N, pinned, BYTES, order); /* CLUE: queued */
    EXCHANGE(range, host, 2 * N);                     /* EXPECT: unsynchronised buffer x 1 */
    release(order);
    MPI_Irecv(range + N, N, MPI_DOUBLE, 0, 0, SELF, &request); /* EXPECT: freed-while-pending buffer x 1 */
    cuMemUnmap(range, BYTES);
    cuMemUnmap(range + N, BYTES); /* CLUE: freed */
    MPI_Send(host, N, MPI_DOUBLE, 0, 0, SELF);
    MPI_Wait(&request, IGNORE);
}

int main(int argc, char **argv)
{
    void *device, *managed, *pinned;
    MPI_Init(&argc, &argv);
    cudaMalloc(&device, BYTES);
    cudaMallocManaged(&managed, BYTES, 1);
    cudaMallocHost(&pinned, BYTES);
    cuStreamCreate(&order, 0);
    too_small(device, managed, pinned);
    copies(device, pinned);
    kernels(device, managed, pinned);
    mappings(pinned);
    free_too_soon();
    cudaFree(device);
    cudaFree(managed);
    cudaFreeHost(pinned);
    MPI_Finalize();
}
