/* Finds the MPI functions that the auditor calls, and answers what only MPI can. */
#include "audit/mpi/library.h"

#include "audit/mpi/gate.h"
#include "base/output.h"

audit_abi_description audit_abi;
audit_library audit_mpi = {.concurrent = true};

/* Returns the name of one that is missing, or NULL. */
static const char *find_functions(void)
{
    const char *missing = NULL;
#define FIND(name, ...) \
    audit_mpi.name = (__typeof__(audit_mpi.name))audit_find_function("PMPI_" #name);
#define REQUIRE(name, ...) missing = audit_mpi.name ? missing : "PMPI_" #name;
    AUDIT_MPI_FUNCTIONS(FIND)
    AUDIT_OPTIONAL_FUNCTIONS(FIND)
    AUDIT_MPI_FUNCTIONS(REQUIRE)
    return missing;
}

static bool refuse(const char *reason, const char *name)
{
    haft_print_line("not auditing: %s %s%s", audit_gate.library.path, reason, name);
    return false;
}

bool audit_library_start(void)
{
    audit_abi = *audit_gate.abi;
    if (audit_abi.find_addresses)
        audit_abi.find_addresses(&audit_abi, audit_find_variable);
    const char *missing = audit_abi.COMM_WORLD ? find_functions() : "MPI_COMM_WORLD";
    if (missing)
        return refuse("has no ", missing);

    int major = 0, minor = 0, initialized = 0;
    if (audit_abi.standard_version && audit_mpi.Abi_get_version)
        audit_mpi.Abi_get_version(&major, &minor);
    if (major != audit_abi.standard_version)
        return refuse("has a binary interface that haft does not know", "");
    audit_mpi.Initialized(&initialized);
    if (initialized)
        return refuse("was in use before haft saw it loaded", "");
    return true;
}

static bool combiner_is_predefined(int combiner)
{
    return combiner == audit_abi.COMBINER_NAMED || combiner == audit_abi.COMBINER_F90_REAL ||
           combiner == audit_abi.COMBINER_F90_COMPLEX ||
           combiner == audit_abi.COMBINER_F90_INTEGER || combiner == audit_abi.COMBINER_VALUE_INDEX;
}

int64_t audit_type_parts(audit_word type)
{
    int combiner = audit_abi.COMBINER_NAMED;
    /* The older form fails for a datatype made with large counts. */
    if (audit_mpi.Type_get_envelope_c) {
        int64_t integers, addresses, counts, types = 0;
        audit_mpi.Type_get_envelope_c(type, &integers, &addresses, &counts, &types, &combiner);
        return combiner_is_predefined(combiner) ? -1 : types;
    }
    int integers, addresses, types = 0;
    audit_mpi.Type_get_envelope(type, &integers, &addresses, &types, &combiner);
    return combiner_is_predefined(combiner) ? -1 : types;
}
