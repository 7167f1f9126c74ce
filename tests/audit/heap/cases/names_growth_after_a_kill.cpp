// Every step is kept, on rank 1 four times as much, until that rank is killed as the kernel would
// kill it for lack of memory. RUN: --heap=sample
// ENDS BADLY
#include <mpi.h>
#include <csignal>
#include <unistd.h>
#include <vector>

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::vector<std::vector<double>> history;
    for (int step = 0; step < 1500; step++) {
        std::vector<double> scratch(30000, step);
        history.emplace_back(rank ? 16000 : 4000, scratch[step]); // EXPECT: growth memory, EXPECT: peak memory
        usleep(1000);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        std::raise(SIGKILL);
    sleep(5);
    MPI_Finalize();
}
