/* All that differs between MPIs: the values of constants, and what a handle is. The auditor is
 * compiled without mpi.h, and reads these at run time. tests/audit/mpi/coverage.py holds each
 * description against the headers of the MPIs that it stands for. */
#ifndef HAFT_AUDIT_MPI_ABI_ABI_H
#define HAFT_AUDIT_MPI_ABI_ABI_H

#include "base/common.h"

/* The same in every ABI. */
#define AUDIT_SUCCESS 0

/* For a constant that an ABI lacks: no call takes or gives this value. */
#define AUDIT_ABSENT INT32_MAX

typedef struct audit_abi_description {
    const char *name;     /* as --mpi has it */
    const char *mark;     /* a symbol by which its libraries are known */
    int standard_version; /* what MPI_Abi_get_version must give; 0 if that is not asked */

    bool int_handles;   /* but for files and the tool interface's objects; else all are pointers */
    bool pools_windows; /* a freed window's handle goes to the next window, and not to free() */
    /* An error without an object goes to MPI_COMM_WORLD while MPI_COMM_SELF has the default
     * handler. */
    bool errors_fall_back_on_world;
    const bool *errors_go_to_world; /* the library's switch for MPI 3's rule, if it has one */
    bool (*is_predefined)(uintptr_t handle);
    /* Fills in what are addresses in the library; NULL if there are none. */
    void (*find_addresses)(struct audit_abi_description *abi,
                           uintptr_t (*find)(const char *variable));

#define HANDLE(name, ...) uintptr_t name;
#define CONSTANT(type, name, ...) type name;
#include "audit/mpi/abi/constants.def"
} audit_abi_description;

extern const audit_abi_description audit_abi_mpich, audit_abi_openmpi, audit_abi_standard;

/* That of this process's MPI, from its first call on. */
extern HAFT_HIDDEN audit_abi_description audit_abi;

#endif
