/* MPICH's ABI, which Intel MPI, MVAPICH and Cray's MPI share. A handle is an int whose top two bits
 * give its storage class. */
#include "audit/mpi/abi/abi.h"

static bool is_predefined(uintptr_t handle)
{
    return (uint32_t)handle >> 30 == 1;
}

const audit_abi_description audit_abi_mpich = {
    .name = "mpich",
    .mark = "MPIR_Dup_fn",
    .int_handles = true,
    .pools_windows = true,
    .errors_fall_back_on_world = true,
    .is_predefined = is_predefined,
#define HANDLE(name, mpich, openmpi, standard) .name = (mpich),
#define CONSTANT(type, name, mpich, openmpi, standard) .name = (mpich),
#include "audit/mpi/abi/constants.def"
};
