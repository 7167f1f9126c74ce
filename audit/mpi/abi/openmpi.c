/* The ABI of Open MPI 4 and 5, which Spectrum MPI and HPC-X share. A handle is a pointer, and the
 * predefined ones are the addresses of the library's variables. */
#include "audit/mpi/abi/abi.h"

#include "finding/site/loader.h"

static bool is_predefined(uintptr_t handle)
{
    haft_loaded module;
    return haft_loader_find((void *)handle, &module);
}

static void find_addresses(audit_abi_description *abi, uintptr_t (*find)(const char *variable))
{
    abi->errors_go_to_world = (const bool *)find("ompi_mpi_compat_mpi3");
#define HANDLE(name, mpich, variable, standard) abi->name = find(variable);
#define CONSTANT(...)
#include "audit/mpi/abi/constants.def"
}

const audit_abi_description audit_abi_openmpi = {
    .name = "openmpi",
    .mark = "ompi_mpi_comm_world",
    .is_predefined = is_predefined,
    .find_addresses = find_addresses,
#define HANDLE(...)
#define CONSTANT(type, name, mpich, openmpi, standard) .name = (openmpi),
#include "audit/mpi/abi/constants.def"
};
