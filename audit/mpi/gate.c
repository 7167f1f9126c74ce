/* How MPI calls come to the auditor, which exports no MPI function. The gate finds the MPI library
 * when it is loaded, and has audit/hook/ point each of its functions at a wrapper. It runs in every
 * process of a job, and before most constructors, so it allocates nothing unless it fails. */
#include "audit/hook/hook.h"
#include "audit/mpi/auditor.h"
#include "audit/start.h"

#include <dlfcn.h>

static atomic_bool in_use, failed;

/* A profiler has only the first name, and so has a stub for serial builds. An MPI that is linked
 * into the executable is called without the loader. */
static bool is_mpi(const audit_elf *module)
{
    return module->path[0] && audit_elf_find(module, "MPI_Init") &&
           audit_elf_find(module, "PMPI_Init") && audit_elf_find(module, "PMPI_Initialized");
}

/* The MPI libraries that are loaded now. */
typedef struct survey {
    bool any_redirected;
    audit_elf fresh; /* the first that is not; its path is NULL if there is none */
} survey;

static bool add_to_survey(const audit_elf *module, void *argument)
{
    survey *found = argument;
    if (is_mpi(module) && !audit_elf_contains(module, audit_elf_address_of(module, "PMPI_Init")))
        found->any_redirected = true;
    else if (is_mpi(module) && !found->fresh.path)
        found->fresh = *module;
    return false;
}

static bool redirect_rows(const audit_elf *module, const void *inner)
{
    for (size_t number = 0; number < AUDIT_ENTRY_COUNT; number++) {
        audit_symbol *symbol =
            audit_wrapper(number) ? audit_elf_find(module, audit_wrapper_name(number)) : NULL;
        const uintptr_t real = symbol ? module->base + symbol->st_value : 0;
        if (!audit_elf_contains(module, real) ||
            (module != inner && audit_traits_of(number / 2) & AUDIT_IF_APART))
            continue;
        audit_entries[number] = (audit_entry){
            .handler = audit_bind_and_call, .real = (void *)real, .is_twin = number % 2};
        if (!audit_hook_redirect(module, symbol, audit_wrapper(number)))
            return false;
    }
    return true;
}

static void look_for_mpi(void)
{
    static bool second_noted;
    survey found = {0};
    audit_find_module(add_to_survey, &found);
    /* A library that was closed before its first call may come back, with its symbols as new. */
    if (found.fresh.path && !found.any_redirected && !in_use && !failed) {
        audit_library_note(&found.fresh);
        /* Open MPI's inner functions may be in another module. */
        const audit_elf inner = audit_find_definition("ompi_attr_create_keyval").module;
        failed = !audit_hook_edit(&found.fresh, redirect_rows, NULL) ||
                 (inner.path && !is_mpi(&inner) && !audit_hook_edit(&inner, redirect_rows, &inner));
        found.any_redirected = true;
        if (failed) {
            audit_start_library();
            AUDIT_NOT_AUDITING("the functions of %s cannot be redirected", found.fresh.path);
        }
    } else if (found.fresh.path && in_use && !failed && !second_noted) {
        second_noted = true;
        haft_store_unchecked(found.any_redirected ? HAFT_GAP_PARTIAL : HAFT_GAP_WHOLE,
                             "calls to a second MPI library",
                             "haft audits one in each process, and %s came later",
                             found.fresh.path);
    }
    if (found.any_redirected && !failed && !audit_observes())
        audit_find_module(audit_wrap_unknown_functions, NULL);
}
AUDIT_WATCH_LIBRARIES(look_for_mpi);

bool audit_gate_enter(void)
{
    audit_start_library();
    in_use = true;
    look_for_mpi(); /* a second one may have come with the first */
    return !failed;
}

void audit_gate_keep_library(bool keep)
{
    static void *handle;
    if (keep && !handle)
        handle = dlopen(audit_mpi.module.path, RTLD_LAZY | RTLD_NOLOAD);
    if (!keep && handle) {
        dlclose(handle);
        handle = NULL;
    }
}

/* Programs find the MPI library from the address of one of its functions. */
AUDIT_EXPORT int dladdr(const void *address, Dl_info *info)
{
    static int (*_Atomic real)(const void *, Dl_info *);
    if (!real)
        real = (int (*)(const void *, Dl_info *))dlsym(RTLD_NEXT, "dladdr");
    int found = real(address, info);
    for (size_t number = 0;
         found && !info->dli_sname && audit_mpi.module.symbols && number < AUDIT_ENTRY_COUNT;
         number++) {
        const void *function = audit_entries[number].real;
        if (function && audit_wrapper(number) == (uintptr_t)address && real(function, info)) {
            info->dli_sname = audit_wrapper_name(number);
            info->dli_saddr = (void *)address;
        }
    }
    return found;
}
