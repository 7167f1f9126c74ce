/* Version 1 of the standard ABI of MPI 5. A handle is a pointer, and the predefined ones are small
 * numbers. */
#include "audit/mpi/abi/abi.h"

static bool is_predefined(uintptr_t handle)
{
    return handle < 4096;
}

const audit_abi_description audit_abi_standard = {
    .name = "the standard ABI",
    .mark = "MPI_Abi_get_version",
    .standard_version = 1,
    .pools_windows = true,
    .errors_fall_back_on_world = true,
    .is_predefined = is_predefined,
#define HANDLE(name, mpich, openmpi, standard) .name = (standard),
#define CONSTANT(type, name, mpich, openmpi, standard) .name = (standard),
#include "audit/mpi/abi/constants.def"
};
