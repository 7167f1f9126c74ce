/* Finds the MPI functions that the auditor calls, and answers what only MPI can. */
#include "audit/mpi/calls/library.h"

#include "audit/mpi/calls/gate.h"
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

int audit_type_envelope(audit_word type, int64_t sizes[4])
{
    int combiner = audit_abi.COMBINER_NAMED, ints = 0, addresses = 0, types = 0;
    /* The older form fails for a datatype made with large counts. */
    if (audit_mpi.Type_get_envelope_c) {
        audit_mpi.Type_get_envelope_c(type, &sizes[0], &sizes[1], &sizes[2], &sizes[3], &combiner);
    } else {
        audit_mpi.Type_get_envelope(type, &ints, &addresses, &types, &combiner);
        memcpy(sizes, (int64_t[]){ints, addresses, 0, types}, 4 * sizeof *sizes);
    }
    return combiner;
}

int64_t audit_type_parts(audit_word type)
{
    int64_t sizes[4] = {0};
    const int combiner = audit_type_envelope(type, sizes);
    const bool is_predefined =
        combiner == audit_abi.COMBINER_NAMED || combiner == audit_abi.COMBINER_F90_REAL ||
        combiner == audit_abi.COMBINER_F90_COMPLEX || combiner == audit_abi.COMBINER_F90_INTEGER ||
        combiner == audit_abi.COMBINER_VALUE_INDEX;
    return is_predefined ? -1 : sizes[3];
}
