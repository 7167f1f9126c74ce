/* Prints the path of the MPI library, then each way in which DESCRIPTION differs from it or from
 * mpi.h. coverage.py defines CONSTANTS as a COMPARE for each. */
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
        HOLDS(!abi.find_addresses(&abi, find))
    CONSTANTS

    const size_t handle = abi.int_handles ? sizeof(int) : sizeof(void *);
    HOLDS(find(abi.mark))
    HOLDS(MPI_SUCCESS == AUDIT_SUCCESS)
    const size_t sizes[] = {sizeof(MPI_Comm), sizeof(MPI_Datatype), sizeof(MPI_Op),
                            sizeof(MPI_Request), sizeof(MPI_Group), sizeof(MPI_Win),
                            sizeof(MPI_Info), sizeof(MPI_Message), sizeof(MPI_Errhandler)};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        HOLDS(sizes[i] == handle)
    HOLDS(sizeof(MPI_File) == sizeof(void *) && sizeof(MPI_T_pvar_handle) == sizeof(void *))
    HOLDS(sizeof(MPI_Count) == 8 && sizeof(MPI_Aint) == 8 && sizeof(MPI_Offset) == 8)
    HOLDS(abi.is_predefined((uintptr_t)MPI_ERRORS_RETURN) && abi.is_predefined((uintptr_t)MPI_INFO_ENV))
#if MPI_ABI_VERSION > 0
    HOLDS(&DESCRIPTION == &audit_abi_standard && MPI_ABI_VERSION == 1)
#endif
    return 0;
}
