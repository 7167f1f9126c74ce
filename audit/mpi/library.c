/* Finds the MPI functions that the auditor calls, and answers what only MPI can. */
#include "audit/mpi/library.h"

#include <dlfcn.h>
#include <stdio.h>

audit_library audit_mpi = {.concurrent = true};

bool audit_library_start(const audit_gate *gate)
{
    const char *missing = NULL;
    audit_mpi.gate = gate;
#define FIND(name) audit_mpi.name = (__typeof__(audit_mpi.name))gate->find_function("PMPI_" #name);
#define REQUIRE(name) missing = audit_mpi.name ? missing : "PMPI_" #name;
    AUDIT_MPI_FUNCTIONS(FIND)
    AUDIT_MPI_4_FUNCTIONS(FIND)
    AUDIT_MPI_FUNCTIONS(REQUIRE)
    audit_mpi.world = MPI_COMM_WORLD;
    audit_mpi.errors_are_fatal = MPI_ERRORS_ARE_FATAL;
    audit_mpi.errors_return = MPI_ERRORS_RETURN;
    if (!audit_mpi.world)
        missing = "MPI_COMM_WORLD";
    if (missing)
        fprintf(stderr, "haft: not auditing: this MPI library has no %s\n", missing);
    return !missing;
}

static bool combiner_is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

int64_t audit_type_parts(audit_word type)
{
    int combiner = MPI_COMBINER_NAMED;
#if MPI_VERSION >= 4
    /* The older form fails for a datatype made with large counts. */
    if (audit_mpi.Type_get_envelope_c) {
        MPI_Count integers, addresses, counts, types = 0;
        audit_mpi.Type_get_envelope_c((MPI_Datatype)type, &integers, &addresses, &counts, &types,
                                      &combiner);
        return combiner_is_predefined(combiner) ? -1 : types;
    }
#endif
    int integers, addresses, types = 0;
    audit_mpi.Type_get_envelope((MPI_Datatype)type, &integers, &addresses, &types, &combiner);
    return combiner_is_predefined(combiner) ? -1 : types;
}

bool audit_errhandler_is_predefined(audit_word errhandler)
{
    /* The C++ bindings have one more than the header names. Open MPI's are static variables, and
     * MPICH's have the builtin storage class. */
    Dl_info module;
    return AUDIT_OPEN_MPI ? dladdr((void *)errhandler, &module) != 0 : errhandler >> 30 == 1;
}
