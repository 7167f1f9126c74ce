/* The three binary interfaces that haft knows. Their constants are the columns of constants.def. */
#include "audit/mpi/abi/abi.h"

#include "finding/site/loader.h"

/* MPICH's, which Intel MPI, MVAPICH and Cray's MPI share. A handle is an int whose top two bits
 * give its storage class. */
static bool is_built_in(uintptr_t handle)
{
    return (uint32_t)handle >> 30 == 1;
}

const audit_abi_description audit_abi_mpich = {
    .name = "mpich",
    .mark = "MPIR_Dup_fn",
    .int_handles = true,
    .is_predefined = is_built_in,
#define HANDLE(name, mpich, openmpi, standard) .name = (mpich),
#define CONSTANT(type, name, mpich, openmpi, standard) .name = (mpich),
#include "audit/mpi/abi/constants.def"
};

/* Open MPI's since version 4, which Spectrum MPI and HPC-X share. A handle is a pointer, and the
 * predefined ones are the addresses of the library's variables. */
static bool is_a_variable(uintptr_t handle)
{
    haft_loaded module;
    return haft_loader_find((void *)handle, &module);
}

static const char *find_addresses(audit_abi_description *abi, uintptr_t (*find)(const char *))
{
    const char *missing = NULL;
    /* Sessions came with version 5. */
#define HANDLE(name, mpich, variable, standard)                            \
    if (!(abi->name = find(variable)) && &abi->name != &abi->SESSION_NULL) \
        missing = variable;
#define CONSTANT(...)
#include "audit/mpi/abi/constants.def"
    return missing;
}

const audit_abi_description audit_abi_openmpi = {
    .name = "openmpi",
    .mark = "ompi_mpi_comm_world",
    .is_predefined = is_a_variable,
    .find_addresses = find_addresses,
#define HANDLE(...)
#define CONSTANT(type, name, mpich, openmpi, standard) .name = (openmpi),
#include "audit/mpi/abi/constants.def"
};

/* Version 1 of the standard ABI of MPI 5. A handle is a pointer, and the predefined ones are small
 * numbers. */
static bool is_small(uintptr_t handle)
{
    return handle < 4096;
}

const audit_abi_description audit_abi_standard = {
    .name = "the standard ABI",
    .mark = "MPI_Abi_get_version",
    .is_predefined = is_small,
#define HANDLE(name, mpich, openmpi, standard) .name = (standard),
#define CONSTANT(type, name, mpich, openmpi, standard) .name = (standard),
#include "audit/mpi/abi/constants.def"
};
