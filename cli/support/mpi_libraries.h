/* The file names of MPI libraries, for code that has only a name to go by. */
#ifndef HAFT_CLI_SUPPORT_MPI_LIBRARIES_H
#define HAFT_CLI_SUPPORT_MPI_LIBRARIES_H

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

/* Whether @p path names an MPI library or one of its language bindings. Vendors rename them, as in
 * libmpi_ibm.so, libmpi_cray.so and libmpifort_gnu_91.so. */
static inline bool haft_is_mpi_library(const char *path)
{
    /* Not libmpi_*, which would take in a user's libmpi_helpers.so. */
    static const char *const patterns[] = {
        "libmpi.so*",    "libmpich*",      "libmpifort*",    "libmpicxx*",
        "libmpi_abi*",   "libmpi_cxx*",    "libmpi_*mpifh*", "libmpi_*usempi*",
        "libmpi_ilp64*", "libmpi_ibm*",    "libmpi_cray*",   "libmpi_gnu*",
        "libmpi_intel*", "libmpi_nvidia*", "libmpi_aocc*",   "libmpi_amd*"};
    const char *const slash = strrchr(path, '/');
    for (size_t row = 0; row < sizeof patterns / sizeof *patterns; row++)
        if (fnmatch(patterns[row], slash ? slash + 1 : path, 0) == 0)
            return true;
    return false;
}

#endif
