/* Freed handles and wild pointers in parameters that the standard calls insignificant; results
 * that need no free; and calls that fail for the program's own reasons. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

static void insignificant_parameters(int rank)
{
    MPI_Datatype type, freed, types[2] = {MPI_INT, MPI_INT};
    int all[2] = {rank, rank}, ones[2] = {1, 1}, places[2] = {0, sizeof(int)}, *cell, got;
    MPI_Type_contiguous(1, MPI_INT, &type);
    MPI_Type_commit(&type);
    freed = type;
    MPI_Type_free(&type);

    MPI_Gather(&rank, 1, MPI_INT, all, 1, rank == 0 ? MPI_INT : freed, 0, WORLD);
    MPI_Scatter(all, 1, rank == 0 ? MPI_INT : freed, rank == 0 ? MPI_IN_PLACE : &got, 1,
                rank == 0 ? freed : MPI_INT, 0, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, freed, all, 1, MPI_INT, WORLD);
    CHECK(all[0] == 0 && all[1] == 1);
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, (MPI_Datatype *)8, all, ones, places, types, WORLD);

    MPI_Win win;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cell, &win);
    *cell = 7;
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(NULL, 0, freed, &got, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, MPI_NO_OP, win);
    MPI_Win_fence(0, win);
    CHECK(got == 7);
    MPI_Win_free(&win);
}

static void results_that_need_no_free(void)
{
    MPI_Group world, empty;
    MPI_Comm none;
    MPI_Errhandler predefined;
    MPI_Message message;
    MPI_Datatype real, copy, decoded, matched;
    int flag;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_difference(world, world, &empty);
    CHECK(empty == MPI_GROUP_EMPTY);
#if MPI_VERSION >= 5
    CHECK(MPI_Group_fromint(MPI_Group_toint(world)) == world);
#else
    CHECK(MPI_Group_f2c(MPI_Group_c2f(world)) == world);
#endif
    MPI_Group_free(&world);
    MPI_Comm_split(WORLD, MPI_UNDEFINED, 0, &none);
    MPI_Comm_get_parent(&none);
    MPI_Comm_get_errhandler(WORLD, &predefined);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Improbe(MPI_ANY_SOURCE, 99, WORLD, &flag, &message, MPI_STATUS_IGNORE);
    MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 4, &matched);
    MPI_Type_create_f90_real(6, 30, &real);
    MPI_Type_dup(real, &copy);
    MPI_Type_get_contents(copy, 0, 0, 1, &flag, (MPI_Aint[1]){0}, &decoded);
    MPI_Type_free(&copy);
}

static void failures_of_the_programs_own(void)
{
    MPI_Datatype type;
    MPI_Request request;
    MPI_File file;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Type_contiguous(-1, MPI_INT, &type) != MPI_SUCCESS);
    CHECK(MPI_Irecv(NULL, 0, MPI_INT, 99, 0, WORLD, &request) != MPI_SUCCESS);
    CHECK(MPI_File_open(WORLD, "absent/file", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) != MPI_SUCCESS);

    MPI_Message message;
    int two[2] = {0}, one;
    MPI_Isend(two, 2, MPI_INT, 1 - world_rank(), 5, WORLD, &request);
    MPI_Mprobe(1 - world_rank(), 5, WORLD, &message, MPI_STATUS_IGNORE);
#ifdef MPICH /* which leaves the handle of a truncated message set */
    CHECK(MPI_Mrecv(&one, 1, MPI_INT, &message, MPI_STATUS_IGNORE) != MPI_SUCCESS);
#else
    MPI_Mrecv((int[2]){0}, 2, MPI_INT, &message, MPI_STATUS_IGNORE);
#endif
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Irecv(&one, 1, MPI_INT, 1 - world_rank(), 6, WORLD, &request);
    MPI_Send(two, 2, MPI_INT, 1 - world_rank(), 6, WORLD);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    type = MPI_INT;
    CHECK(MPI_Type_free(&type) != MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    insignificant_parameters(world_rank());
    results_that_need_no_free();
    failures_of_the_programs_own();
    MPI_Finalize();
    return 0;
}
