/* All that differs between the binary interfaces of MPIs: the values of constants, and what a
 * handle is. The auditor is compiled without mpi.h, and reads these at run time.
 * tests/audit/mpi/coverage.py compares each description with the headers of real MPIs. */
#ifndef HAFT_AUDIT_MPI_ABI_ABI_H
#define HAFT_AUDIT_MPI_ABI_ABI_H

#include "base/common.h"

/* An argument or a result of an MPI function: a handle, a number or a pointer. */
typedef uintptr_t audit_word;
_Static_assert(sizeof(audit_word) == 8, "MPI_Count and MPI_Offset must fit in one word");

/* The same in every ABI. */
#define AUDIT_SUCCESS 0

typedef struct audit_abi_description {
    const char *name; /* as --mpi has it */
    const char *mark; /* a symbol that its mpi.h makes programs use, and so every release has */
    bool int_handles; /* except for files and the tool interface's objects; else all are pointers */
    bool (*is_predefined)(uintptr_t handle);
    /* Optional. Fills in the handles that are addresses of the library's variables. Returns the
     * name of one that is needed and missing, or NULL. */
    const char *(*find_addresses)(struct audit_abi_description *abi,
                                  uintptr_t (*find)(const char *variable));

#define HANDLE(name, ...) uintptr_t name;
#define CONSTANT(type, name, ...) type name;
#include "audit/mpi/abi/constants.def"
} audit_abi_description;

extern const audit_abi_description audit_abi_mpich, audit_abi_openmpi, audit_abi_standard;

/* That of this process's MPI, from its first call on. */
extern HAFT_HIDDEN audit_abi_description audit_abi;

#endif
