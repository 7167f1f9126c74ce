/* Correct ways to give MPI a GPU's memory while its streams are busy. */
#include "queued_work.h"

static double host[2 * N], received[2 * N];
static stream *order;

static void edges(double *device, double *grid)
{
    /* The edge is sent while the interior is computed, and is then written again. */
    for (int step = 0; step < 6; step++) {
        FILL_LATE(grid + N, order);
        EXCHANGE(grid, host, N);
        grid[0] = step;
        release(order);
    }
    /* Copies that have ended, that only read the buffer, or that go between its pieces. */
    MPI_Datatype column;
    MPI_Type_vector(4, 1, 8, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    cudaMemcpyAsync(grid, device, BYTES, order);
    cuStreamSynchronize(order);
    cudaLaunchKernel(block, NULL, order);
    cudaMemcpyAsync(device, grid, 8, order);
    cuMemcpy2DAsync_v2(&(copy_2d){{.device = (char *)device, .pitch = 8},
                                  {.x = 8, .memory_type = 1, .host = (char *)grid, .pitch = 64}, 56, 4}, order);
    MPI_Sendrecv(grid, 1, column, 0, 0, host, 4, MPI_DOUBLE, 0, 0, SELF, IGNORE);
    /* A persistent request does not use its buffer yet. */
    MPI_Request request;
    MPI_Send_init(grid, N, MPI_DOUBLE, 0, 0, SELF, &request);
    release(order);
    MPI_Request_free(&request);
    MPI_Type_free(&column);
}

static void registered(void)
{
    MPI_Request request;
    cudaHostRegister(received, BYTES, 0);
    MPI_Irecv(received, 2 * N, MPI_DOUBLE, 0, 0, SELF, &request);
    CHECK(cudaHostUnregister(received) == 0);
    MPI_Send(host, 2 * N, MPI_DOUBLE, 0, 0, SELF);
    MPI_Wait(&request, IGNORE);
}

/* The program knows from the message that its send has ended. */
static void freed_request(void)
{
    void *staging, *again;
    MPI_Request request;
    cudaMallocHost(&staging, BYTES);
    MPI_Issend(staging, N, MPI_DOUBLE, 0, 0, SELF, &request);
    MPI_Request_free(&request);
    MPI_Recv(host, N, MPI_DOUBLE, 0, 0, SELF, IGNORE);
    cudaFreeHost(staging);
    cudaMallocHost(&again, BYTES);
    CHECK(again == staging);
    cudaFreeHost(again);
}

/* The stand-in aborts at a question during a capture, or about a stream that has ended. */
static void capture_and_end(double *device, double *grid)
{
    void *graph;
    stream *brief;
    cuStreamCreate(&brief, 0);
    cudaStreamBeginCapture(brief, 0);
    cudaMemcpyAsync(grid, device, BYTES, brief);
    EXCHANGE(grid, host, N);
    cudaStreamEndCapture(brief, &graph);
    EXCHANGE(grid, host, N);
    cuStreamDestroy_v2(brief);
    EXCHANGE(grid, host, N);
}

/* The stream itself waits for the message, and only then refills the buffer. */
static void gated(double *device, double *grid)
{
    cuLaunchHostFunc(order, block, NULL);
    cudaMemcpyAsync(grid, device, BYTES, order);
    EXCHANGE(grid, host, N);
    release(order);
}

/* With an argument, many calls go by while a kernel waits for the last of them. */
int main(int argc, char **argv)
{
    void *device, *grid;
    MPI_Init(&argc, &argv);
    cudaMalloc(&device, BYTES);
    cudaMallocHost(&grid, 2 * (size_t)BYTES);
    cuStreamCreate(&order, 0);
    if (argc > 1) {
        cudaLaunchKernel(block, NULL, order);
        for (int step = 0; step < 1000; step++) {
            EXCHANGE(device, grid, N);
            EXCHANGE(grid, device, N);
            EXCHANGE(device, host, N);
            EXCHANGE(host, grid, N);
        }
        release(order);
    } else {
        edges(device, grid);
        registered();
        freed_request();
        capture_and_end(device, grid);
        gated(device, grid);
    }
    cudaDeviceReset();
    MPI_Finalize();
}
