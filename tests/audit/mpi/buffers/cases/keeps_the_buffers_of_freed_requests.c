/* A buffer that is given back after MPI_Request_free stays intact until MPI is done with it, and is
 * then really given back. RUN: --buffers --heap */
#include "check.h"

#include <string.h>
#include <sys/mman.h>

enum { BYTES = 256 << 10 };
enum { BY_FREE, BY_REALLOC, BY_MUNMAP, WAYS };

static char *take(int way)
{
    char *block = way == BY_MUNMAP ? mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                   : malloc(BYTES);
    return memset(block, 'a' + way, BYTES);
}

/* Only under haft may the program do this before it knows that the operation is complete. */
static void give_back(char *block, int way)
{
    if (way == BY_MUNMAP)
        munmap(block, BYTES);
    else
        free(way == BY_REALLOC ? realloc(block, 4 * BYTES) : block);
}

static void exchange(int rank, int way, int receiver_frees)
{
    char *block = take(way);
    MPI_Request request;
    if (rank == 0) {
        if (receiver_frees)
            MPI_Irecv(block, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
        else
            MPI_Issend(block, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        CHECK(request == MPI_REQUEST_NULL);
        give_back(block, way);
        block = memset(take(way), 0, BYTES); /* would take the first one's place */
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 && receiver_frees)
        MPI_Ssend(block, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    else if (rank == 1)
        MPI_Recv(memset(block, 0, BYTES), BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < BYTES; i++)
        CHECK(block[i] == (rank ? 'a' + way : 0));
    give_back(block, way);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Request request;
    MPI_Info info;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int way = 0; way < WAYS; way++) {
        exchange(rank, way, 0);
        exchange(rank, way, 1);
    }

    char *mapped = take(BY_MUNMAP), got;
    MPI_Issend(mapped, 1, MPI_CHAR, 0, 0, MPI_COMM_SELF, &request);
    MPI_Request_free(&request);
    munmap(mapped, BYTES);
    CHECK(msync(mapped, BYTES, MS_ASYNC) == 0);
    MPI_Recv(&got, 1, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(got == 'a' + BY_MUNMAP && msync(mapped, BYTES, MS_ASYNC) != 0);

    mapped = take(BY_MUNMAP);
    MPI_Issend(mapped, 1, MPI_CHAR, 0, 0, MPI_COMM_SELF, &request);
    MPI_Request_free(&request);
    munmap(mapped, BYTES);
    CHECK(mmap(mapped, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == mapped);
    MPI_Recv(&got, 1, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(msync(mapped, BYTES, MS_ASYNC) == 0);

    /* The program is wrong without haft, and a marked case is not compared with a plain run. */
    MPI_Info_create(&info); /* EXPECT: leak info */
    return MPI_Finalize();
}
