/* Tells MPI's libraries by the symbols that they define, since vendors rename the files. */
#include "audit/modules.h"

#include "audit/dynamic.h"

#include <string.h>

typedef struct module_mark {
    const char *text;
    audit_caller caller;
} module_mark;

/* The first that matches counts. */
static const module_mark symbols[] = {
    {"PMPI_Initialized", AUDIT_CALLER_MPI},           {"opal_init_util", AUDIT_CALLER_MPI},
    {"ompi_waitall_f", AUDIT_CALLER_READER},          {"pmpi_init_", AUDIT_CALLER_BINDING},
    {"mpi_init_f08_", AUDIT_CALLER_BINDING},          {"_ZN3MPI4InitEv", AUDIT_CALLER_BINDING},
    {"Java_mpi_MPI_Init_1jni", AUDIT_CALLER_BINDING},
};

/* Open MPI itself finds its components by these prefixes. */
static const module_mark file_names[] = {
    {"mca_", AUDIT_CALLER_MPI},
    {"libmca_common_", AUDIT_CALLER_MPI},
};

static audit_caller judge(const haft_loaded *module, const char *function)
{
    if (haft_loaded_segment(module, symbols)) /* the auditor itself */
        return AUDIT_CALLER_MPI;
    const audit_elf elf = audit_elf_read(module);
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++)
        if (module->name[0] && audit_elf_find(&elf, symbols[i].text))
            return symbols[i].caller;
    if (function && module->name[0] && audit_elf_find(&elf, function))
        return AUDIT_CALLER_BINDING;
    if (strstr(module->name, "/mpi4py/"))
        return AUDIT_CALLER_PYTHON;
    const char *slash = strrchr(module->name, '/');
    const char *name = slash ? slash + 1 : module->name;
    for (size_t i = 0; i < sizeof file_names / sizeof *file_names; i++)
        if (strncmp(name, file_names[i].text, strlen(file_names[i].text)) == 0)
            return file_names[i].caller;
    return AUDIT_CALLER_PROGRAM;
}

audit_caller audit_caller_at(const void *address, const char *function)
{
    haft_loaded module;
    return haft_loader_find(address, &module) ? judge(&module, function) : AUDIT_CALLER_PROGRAM;
}
