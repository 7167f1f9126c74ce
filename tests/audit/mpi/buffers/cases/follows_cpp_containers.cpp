// A vector that grows, and one that goes out of scope. RUN: --buffers
#include "check.h"

#include <vector>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const int peer = 1 - world_rank();
    MPI_Request requests[2];
    std::vector<int> growing(100000, 7), in(100000);
    MPI_Isend(growing.data(), 100000, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[0]); // EXPECT: freed-while-pending buffer x 2
    growing.push_back(8);
    {
        const std::vector<int> brief(100000, 7);
        MPI_Isend(brief.data(), 100000, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[1]); // EXPECT: freed-while-pending buffer x 2
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 2; i++) {
        MPI_Recv(in.data(), 100000, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(in == std::vector<int>(100000, 7));
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    return MPI_Finalize();
}
