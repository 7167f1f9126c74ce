/* Recognises the MPI library, and asks it what only MPI can answer. A library is known by the
 * symbols that the auditor relies on, never by its name or its version, so a later release of a
 * known family is audited for as long as it keeps them. */
#include "audit/mpi/abi/library.h"

#include "base/options.h"

audit_abi_description audit_abi;
audit_library audit_mpi = {.concurrent = true};

void audit_library_note(const audit_elf *module)
{
    audit_mpi.module = *module;
#define FIND(name, ...) \
    audit_mpi.name = (__typeof__(audit_mpi.name))audit_elf_address_of(module, "PMPI_" #name);
    AUDIT_MPI_FUNCTIONS(FIND)
    AUDIT_OPTIONAL_FUNCTIONS(FIND)
}

/* An executable may hold its own copy of a library's variable. That copy is the one in use, and is
 * the one found first. */
static uintptr_t find_variable(const char *name)
{
    return audit_find_definition(name).address;
}

/* A mark may be only imported: Open MPI 6 keeps its variables in a second library. */
static bool has_mark(const audit_abi_description *abi)
{
    return audit_elf_find(&audit_mpi.module, abi->mark) ||
           audit_elf_needs(&audit_mpi.module, (const char *const[]){abi->mark, NULL});
}

/* The library's ABI; or NULL, having recorded why not. */
static const audit_abi_description *choose_abi(void)
{
    static const audit_abi_description *const choices[] = {NULL, &audit_abi_mpich,
                                                           &audit_abi_openmpi};
    const audit_abi_description *asked = choices[haft_option_value(HAFT_OPTION_MPI)];
    const char *path = audit_mpi.module.path;
    int major = 0, minor = 0; /* of the standard ABI; not positive if it offers its own */
    if (audit_mpi.Abi_get_version)
        audit_mpi.Abi_get_version(&major, &minor);
    const audit_abi_description *seen = major > 0                      ? &audit_abi_standard
                                        : has_mark(&audit_abi_mpich)   ? &audit_abi_mpich
                                        : has_mark(&audit_abi_openmpi) ? &audit_abi_openmpi
                                                                       : asked;
    if (major > 1)
        AUDIT_NOT_AUDITING("%s has version %d of the standard ABI, and haft knows 1", path, major);
    else if (!seen)
        AUDIT_NOT_AUDITING("%s is neither MPICH, Open MPI nor the standard ABI; if it has the "
                           "binary interface of one of the first two, name that with --mpi",
                           path);
    else if (asked && asked != seen)
        AUDIT_NOT_AUDITING("%s was asked for, but %s is %s", asked->name, path, seen->name);
    else
        return seen;
    return NULL;
}

bool audit_library_start(void)
{
    const audit_abi_description *abi = choose_abi();
    if (!abi)
        return false;
    audit_abi = *abi;
    audit_mpi.is_open_mpi = abi == &audit_abi_openmpi || has_mark(&audit_abi_openmpi);
    audit_mpi.errors_go_to_world = (const bool *)find_variable("ompi_mpi_compat_mpi3");

    const char *missing =
        abi->find_addresses ? abi->find_addresses(&audit_abi, find_variable) : NULL;
#define REQUIRE(name, ...) missing = audit_mpi.name ? missing : "PMPI_" #name;
    AUDIT_MPI_FUNCTIONS(REQUIRE)
    int initialized = 0;
    audit_mpi.Initialized(&initialized);
    if (missing)
        AUDIT_NOT_AUDITING("%s has no %s", audit_mpi.module.path, missing);
    else if (initialized)
        AUDIT_NOT_AUDITING("%s was in use before haft saw it loaded", audit_mpi.module.path);
    return !missing && !initialized;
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

bool audit_membership_in(audit_word comm, audit_membership *member)
{
    int inter = 0;
    if (!comm || audit_mpi.Comm_test_inter(comm, &inter) != AUDIT_SUCCESS)
        return false;
    member->inter = inter;
    audit_mpi.Comm_rank(comm, &member->rank);
    audit_mpi.Comm_size(comm, &member->size);
    (inter ? audit_mpi.Comm_remote_size : audit_mpi.Comm_size)(comm, &member->peers);
    return true;
}

int audit_count_neighbours(audit_word comm, bool targets)
{
    int topology = audit_abi.UNDEFINED, count = 0, other, rank, weighted;
    audit_mpi.Topo_test(comm, &topology);
    if (topology == audit_abi.CART) {
        audit_mpi.Cartdim_get(comm, &count);
        return 2 * count;
    }
    if (topology == audit_abi.GRAPH) {
        audit_mpi.Comm_rank(comm, &rank);
        audit_mpi.Graph_neighbors_count(comm, rank, &count);
    } else if (topology == audit_abi.DIST_GRAPH) {
        audit_mpi.Dist_graph_neighbors_count(comm, targets ? &other : &count,
                                             targets ? &count : &other, &weighted);
    }
    return count;
}
