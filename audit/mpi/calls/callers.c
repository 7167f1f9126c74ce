/* Tells MPI's libraries by the symbols that they define, since vendors rename the files. */
#include "audit/mpi/calls/callers.h"

#include "audit/hook/elf.h"
#include "audit/hook/names.h"

/* The first that matches counts. */
static const struct {
    const char *name;
    audit_caller caller;
} symbols[] = {
    {"PMPI_Initialized", AUDIT_CALLER_MPI},           {"opal_init_util", AUDIT_CALLER_MPI},
    {"ompi_waitall_f", AUDIT_CALLER_READER},          {"pmpi_init_", AUDIT_CALLER_BINDING},
    {"mpi_init_f08_", AUDIT_CALLER_BINDING},          {"_ZN3MPI4InitEv", AUDIT_CALLER_BINDING},
    {"Java_mpi_MPI_Init_1jni", AUDIT_CALLER_BINDING},
};

audit_caller audit_caller_at(const void *address, const char *function)
{
    const audit_elf module = audit_elf_at(address);
    if (audit_elf_contains(&module, (uintptr_t)symbols)) /* the auditor itself */
        return AUDIT_CALLER_MPI;
    if (!module.path[0])
        return AUDIT_CALLER_PROGRAM;
    for (size_t i = 0; i < HAFT_COUNT_OF(symbols); i++)
        if (audit_elf_find(&module, symbols[i].name))
            return symbols[i].caller;
    if (function && audit_elf_find(&module, function))
        return AUDIT_CALLER_BINDING;
    if (strstr(module.path, "/mpi4py/"))
        return AUDIT_CALLER_PYTHON;
    /* Open MPI itself finds its components by these prefixes. */
    const char *file = basename(module.path);
    const bool is_component =
        audit_starts_with(file, "mca_") || audit_starts_with(file, "libmca_common_");
    return is_component ? AUDIT_CALLER_MPI : AUDIT_CALLER_PROGRAM;
}
