/* Reaches the helper from two lines at one depth of the stack, in turn. */
#include <mpi.h>

void helper(MPI_Comm comm);

__attribute__((noinline)) static void solve(void)
{
    helper(MPI_COMM_WORLD);
    __asm__ volatile(""); /* or the call would be a jump */
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int step = 0; step < 200; step++) {
        solve(); /* OFTEN */
        if (step % 50 == 0)
            solve(); /* SELDOM */
    }
    MPI_Finalize();
    return 0;
}
