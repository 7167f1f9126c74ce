/* Creates and frees for long, large objects too, and fails if its memory keeps growing. */
#include <mpi.h>
#include <stdio.h>
#include <sys/resource.h>

enum { BLOCKS = 50000, MEBIBYTE = 1 << 20 };

static long peak_mebibytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
}

static void churn(int small_rounds, int large_rounds)
{
    static int places[BLOCKS];
    MPI_Datatype type, outer;
    MPI_Request request;
    MPI_Group group;
    char *block;
    for (int round = 0; round < small_rounds; round++) {
        MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Type_contiguous(2, MPI_INT, &type);
        MPI_Type_free(&type);
        MPI_Comm_group(MPI_COMM_WORLD, &group);
        MPI_Group_free(&group);
    }
    for (int i = 0; i < BLOCKS; i++)
        places[i] = 3 * i;
    for (int round = 0; round < large_rounds; round++) {
        MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &type);
        MPI_Type_contiguous(2, type, &outer);
        MPI_Type_free(&type);
        MPI_Type_free(&outer);
        MPI_Alloc_mem(MEBIBYTE, MPI_INFO_NULL, &block);
        for (int at = 0; at < MEBIBYTE; at += 4096)
            block[at] = 1;
        MPI_Free_mem(block);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    churn(100000, 40);
    long before = peak_mebibytes();
    churn(1000000, 300);
    long growth = peak_mebibytes() - before;
    printf("grew by %ld MiB\n", growth);
    MPI_Finalize();
    return growth > 8;
}
