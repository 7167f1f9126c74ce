/* Tells modules apart by file name, and the MPI library itself by address, whatever its name. */
#include "audit/modules.h"

#include "audit/mpi/library.h"

#include <link.h>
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

typedef struct module_search {
    const void *address;
    audit_caller caller;
} module_search;

static bool holds(const struct dl_phdr_info *module, const void *address)
{
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

static audit_caller judge(const struct dl_phdr_info *module)
{
    if (holds(module, (const void *)audit_mpi.Initialized))
        return AUDIT_CALLER_MPI;
    for (size_t i = 0; i < TOOL_LIMIT && tools[i]; i++)
        if (holds(module, tools[i]))
            return AUDIT_CALLER_BINDING;
    if (strstr(module->dlpi_name, "/mpi4py/"))
        return AUDIT_CALLER_PYTHON;
    const char *slash = strrchr(module->dlpi_name, '/');
    const char *name = slash ? slash + 1 : module->dlpi_name;
    for (size_t i = 0; i < sizeof known_names / sizeof *known_names; i++)
        if (strncmp(name, known_names[i].prefix, strlen(known_names[i].prefix)) == 0)
            return known_names[i].caller;
    return AUDIT_CALLER_PROGRAM;
}

static int judge_if_holder(struct dl_phdr_info *module, size_t size, void *argument)
{
    (void)size;
    module_search *search = argument;
    if (!holds(module, search->address))
        return 0;
    search->caller = judge(module);
    return 1;
}

audit_caller audit_caller_at(const void *address)
{
    module_search search = {address, AUDIT_CALLER_PROGRAM};
    dl_iterate_phdr(judge_if_holder, &search);
    return search.caller;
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
