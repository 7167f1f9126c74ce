/* Tells modules apart by file name, and the MPI library itself by address, whatever its name. */
#include "audit/modules.h"

#include "audit/mpi/library.h"
#include "finding/site/loader.h"

#include <string.h>

static const struct {
    const char *prefix;
    audit_caller caller;
} known_names[] = {
    {"libhaft-audit.so", AUDIT_CALLER_BINDING}, {"libhaft-audit-", AUDIT_CALLER_MPI},
    {"libmpichfort", AUDIT_CALLER_BINDING},     {"libmpifort", AUDIT_CALLER_BINDING},
    {"libmpichcxx", AUDIT_CALLER_BINDING},      {"libmpicxx", AUDIT_CALLER_BINDING},
    {"libmpi_cxx", AUDIT_CALLER_BINDING},       {"libmpi_java", AUDIT_CALLER_BINDING},
    {"libmpi_mpifh", AUDIT_CALLER_READER},      {"libmpi_usempi", AUDIT_CALLER_READER},
    {"libmca_common_", AUDIT_CALLER_MPI},       {"mca_", AUDIT_CALLER_MPI},
    {"libopen-pal", AUDIT_CALLER_MPI},          {"libopen-rte", AUDIT_CALLER_MPI},
};

/* Lines in any further tool are taken for the program's; its callers still show in the stack. */
#define TOOL_LIMIT 8
static const void *_Atomic tools[TOOL_LIMIT];

static audit_caller judge(const haft_loaded *module)
{
    if (haft_loaded_segment(module, (const void *)audit_mpi.Initialized))
        return AUDIT_CALLER_MPI;
    for (size_t i = 0; i < TOOL_LIMIT && tools[i]; i++)
        if (haft_loaded_segment(module, tools[i]))
            return AUDIT_CALLER_BINDING;
    if (strstr(module->name, "/mpi4py/"))
        return AUDIT_CALLER_PYTHON;
    const char *slash = strrchr(module->name, '/');
    const char *name = slash ? slash + 1 : module->name;
    for (size_t i = 0; i < sizeof known_names / sizeof *known_names; i++)
        if (strncmp(name, known_names[i].prefix, strlen(known_names[i].prefix)) == 0)
            return known_names[i].caller;
    return AUDIT_CALLER_PROGRAM;
}

audit_caller audit_caller_at(const void *address)
{
    haft_loaded module;
    return haft_loader_find(address, &module) ? judge(&module) : AUDIT_CALLER_PROGRAM;
}

void audit_note_tool(const void *address)
{
    if (audit_caller_at(address) != AUDIT_CALLER_PROGRAM)
        return;
    for (size_t i = 0; i < TOOL_LIMIT; i++)
        if (!tools[i]) {
            tools[i] = address;
            return;
        }
}
