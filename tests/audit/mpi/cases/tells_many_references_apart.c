/* Of many references to one datatype, freed in any order, the one that is left is named. If each
 * free walked them all, this would not end in time. RANKS: 1
 * ONLY: abi-mpich abi-standard */
#include "check.h"

enum { MANY = 400000, STEP = 7919 };

int main(int argc, char **argv)
{
    static MPI_Datatype parts[MANY];
    MPI_Datatype base, outer, lost;
    MPI_Aint none;
    int count;
    MPI_Init(&argc, &argv);
    MPI_Type_contiguous(2, MPI_INT, &base);
    MPI_Type_contiguous(2, base, &outer);
    for (int i = 0; i < MANY; i++) {
        MPI_Type_get_contents(outer, 1, 0, 1, &count, &none, &parts[i]);
        if (i == MANY / 2)
            MPI_Type_get_contents(outer, 1, 0, 1, &count, &none, &lost); /* EXPECT: leak datatype x 1 */
    }
    MPI_Type_free(&base);
    for (long i = 0; i < MANY; i++)
        MPI_Type_free(&parts[i * STEP % MANY]);
    MPI_Type_free(&outer);
    return MPI_Finalize();
}
