/* Prints the path of the MPI library, then each way in which DESCRIPTION differs from it or from
 * mpi.h. coverage.py writes constants.h. */
#include "audit/mpi/abi/abi.h"
#include "finding/site/loader.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#define HOLDS(condition) if (!(condition)) puts("the description fails: " #condition);
#define COMPARE(name) HOLDS((intptr_t)abi.name == (intptr_t)MPI_##name)

/* In place of libhaft's. */
bool haft_loader_find(const void *address, haft_loaded *loaded)
{
    return dladdr(address, &(Dl_info){0});
}

static uintptr_t find(const char *name)
{
    return (uintptr_t)dlsym(RTLD_DEFAULT, name);
}

int main(void)
{
    audit_abi_description abi = DESCRIPTION;
    Dl_info library;
    int started;
    MPI_Initialized(&started);
    dladdr((void *)find("PMPI_Init"), &library);
    puts(library.dli_fname);
    if (abi.find_addresses)
        abi.find_addresses(&abi, find);
#include "constants.h"

    const size_t handle = abi.int_handles ? sizeof(int) : sizeof(void *);
    HOLDS(find(abi.mark))
    HOLDS(MPI_SUCCESS == AUDIT_SUCCESS)
    HOLDS(sizeof(MPI_Comm) == handle && sizeof(MPI_Datatype) == handle && sizeof(MPI_Op) == handle)
    HOLDS(sizeof(MPI_Request) == handle && sizeof(MPI_Group) == handle && sizeof(MPI_Win) == handle)
    HOLDS(sizeof(MPI_Info) == handle && sizeof(MPI_Message) == handle && sizeof(MPI_Errhandler) == handle)
    HOLDS(sizeof(MPI_File) == sizeof(void *) && sizeof(MPI_T_pvar_handle) == sizeof(void *))
    HOLDS(sizeof(MPI_Count) == 8 && sizeof(MPI_Aint) == 8 && sizeof(MPI_Offset) == 8)
    HOLDS(abi.is_predefined((uintptr_t)MPI_ERRORS_RETURN) && abi.is_predefined((uintptr_t)MPI_INFO_ENV))
#ifdef MPI_ABI_VERSION
    HOLDS(abi.standard_version == MPI_ABI_VERSION)
#endif
    return 0;
}
