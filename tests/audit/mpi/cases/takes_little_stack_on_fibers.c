/* First calls and findings on a fiber's stack: the auditor's share of it is small, and a leak goes
 * to the fiber that made it, though another ran there before. */
#include "../../../finding/site/painted_stack.h"
#include "check.h"

static MPI_Group group, copy;

static void tidy_task(void)
{
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    copy = group;
    MPI_Group_free(&group);
}

static void leaky_task(void)
{
    MPI_Comm_group(MPI_COMM_WORLD, &group); /* EXPECT: leak group x 2 */
}

static void faulty_task(void)
{
    MPI_Group_free(&copy); /* EXPECT: double-free group x 2 */
}

int main(int argc, char **argv)
{
    /* As docs/stacks.md states. MPI's own share is tiny for these calls. */
    const size_t call_limit = 6 << 10, finding_limit = 8 << 10;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(stack_used_by(tidy_task) <= call_limit);
    CHECK(stack_used_by(leaky_task) <= call_limit);
    CHECK(stack_used_by(faulty_task) <= finding_limit);
    return MPI_Finalize();
}
