/* MPICH 4.0.2 packs too few bytes of a contiguous datatype from slot 512 of its pool on. This
 * program stays below that, and so it must with freed datatypes held back. RANKS: 1
 * ONLY: abi-mpich */
#include "check.h"

enum { LIVE = 480 };

int main(int argc, char **argv)
{
    static MPI_Datatype live[LIVE];
    MPI_Init(&argc, &argv);
    for (int i = 0; i < LIVE; i++)
        MPI_Type_contiguous(2, MPI_INT, &live[i]);
    for (int round = 0; round < 5000; round++) {
        MPI_Datatype odd;
        char packed[8];
        int position = 0;
        MPI_Type_contiguous(7, MPI_CHAR, &odd);
        MPI_Type_commit(&odd);
        MPI_Pack("abcdefg", 1, odd, packed, sizeof packed, &position, MPI_COMM_WORLD);
        CHECK(position == 7);
        MPI_Type_free(&odd);
    }
    for (int i = 0; i < LIVE; i++)
        MPI_Type_free(&live[i]);
    MPI_Finalize();
    return 0;
}
