/* One byte too many is seen at every size, and in a block that is never freed. RANKS: 1 */
#include "check.h"

#include <stdint.h>
#include <string.h>

int main(int argc, char **argv)
{
    char *block;
    MPI_Init(&argc, &argv);
    for (size_t size = 1; size <= 64; size++) {
        MPI_Alloc_mem((MPI_Aint)size, MPI_INFO_NULL, &block);
        CHECK((uintptr_t)block % 16 == 0);
        memset(block, 1, size);
        MPI_Free_mem(block);
        MPI_Alloc_mem((MPI_Aint)size, MPI_INFO_NULL, &block); /* EXPECT: overrun memory x 64 */
        memset(block, 0, size + 1);
        MPI_Free_mem(block);
    }
    MPI_Alloc_mem(0, MPI_INFO_NULL, &block);
    if (block)
        MPI_Free_mem(block);
    MPI_Alloc_mem(32 << 20, MPI_INFO_NULL, &block); /* EXPECT: overrun memory x 1 */
    block[(32 << 20) + 200] = 0;
    MPI_Free_mem(block);
    MPI_Alloc_mem(80, MPI_INFO_NULL, &block); /* EXPECT: overrun memory x 1 EXPECT: leak memory x 1 */
    ((double *)block)[10] = 1.0;
    MPI_Finalize();
    return 0;
}
