/* Finds the MPI library, tells its ABI, and redirects its symbols. This runs in every process of a
 * job, and before most constructors, so it neither allocates nor starts libhaft. */
#include "audit/mpi/calls/gate.h"

#include "audit/hook/hook.h"
#include "audit/mpi/objects/unknown.h"
#include "audit/mpi/calls/wrappers.h"
#include "base/output.h"
#include "base/parse.h"

#include <dlfcn.h>
#include <stdlib.h>

/* The standard's comes last, since libraries of the others have its mark too. */
static const audit_abi_description *const descriptions[] = {&audit_abi_mpich, &audit_abi_openmpi,
                                                            &audit_abi_standard, NULL};

audit_gate_state audit_gate;

/* A profiler has only the first name, and so has a stub for serial builds. An MPI that is linked
 * into the executable is called without the loader. */
static bool copy_if_mpi(const audit_elf *module, void *library)
{
    if (!module->path[0] || !audit_elf_find(module, "MPI_Init") ||
        !audit_elf_find(module, "PMPI_Init") || !audit_elf_find(module, "PMPI_Initialized"))
        return false;
    *(audit_elf *)library = *module;
    return true;
}

/* The ABI that HAFT_MPI names, or NULL. libhaft reports a bad value when it starts. */
static const audit_abi_description *asked_abi(void)
{
    const char *text = getenv("HAFT_MPI") ?: "";
    const audit_abi_description *const *abi = descriptions;
    while (*abi && !haft_span_is(haft_span_trimmed(text, strlen(text)), (*abi)->name))
        abi++;
    return *abi;
}

static const audit_abi_description *choose_abi(const audit_elf *library)
{
    const audit_abi_description *asked = asked_abi(), *const *seen = descriptions;
    while (*seen && !audit_elf_find(library, (*seen)->mark))
        seen++;
    if (asked && *seen && asked != *seen) {
        haft_print_line("not auditing: %s was asked for, but %s is %s", asked->name, library->path,
                        (*seen)->name);
        return NULL;
    }
    if (!asked && !*seen)
        haft_print_line(
            "not auditing: %s is neither MPICH, Open MPI nor the standard ABI; if it has "
            "the binary interface of one of the first two, name that with --mpi",
            library->path);
    return asked ? asked : *seen;
}

static bool redirect_rows(audit_handler *first_handler)
{
    const audit_elf *library = &audit_gate.library;
    for (size_t number = 0; number < AUDIT_ENTRY_COUNT; number++) {
        audit_symbol *symbol =
            audit_wrapper(number) ? audit_elf_find(library, audit_wrapper_name(number)) : NULL;
        audit_entries[number] =
            (audit_entry){.handler = first_handler,
                          .real = symbol ? (void *)(library->base + symbol->st_value) : NULL,
                          .is_twin = number % 2};
        if (symbol && !audit_hook_redirect(library, symbol, audit_wrapper(number)))
            return false;
    }
    return true;
}

static bool redirect_unknown_functions(size_t symbol_count)
{
    const audit_elf *library = &audit_gate.library;
    for (audit_symbol *each = library->symbols; each < library->symbols + symbol_count; each++) {
        const uintptr_t address = library->base + each->st_value;
        const char *name = library->names + each->st_name;
        if (audit_elf_contains(library, address) && audit_is_unknown_function(each, name) &&
            !audit_hook_redirect(library, each, audit_wrap_unknown(name, address)))
            return false;
    }
    return true;
}

static bool redirect_all(const audit_elf *library, const void *first_handler)
{
    audit_unknown_forget();
    return redirect_rows((audit_handler *)first_handler) &&
           redirect_unknown_functions(audit_elf_symbol_count(library));
}

void audit_gate_attach(audit_handler *first_handler)
{
    static bool given_up;
    audit_elf library;
    /* A library that was closed before its first call may come back, with its symbols as new. */
    if (given_up || !audit_find_module(copy_if_mpi, &library) ||
        !audit_elf_contains(&library, audit_elf_address_of(&library, "PMPI_Init")))
        return;

    if (audit_gate.in_use) {
        haft_print_line("not auditing %s: it was loaded after another MPI library had been used",
                        library.path);
        given_up = true;
        return;
    }
    audit_gate.library = library;
    audit_gate.abi = choose_abi(&library);
    if (audit_gate.abi && !audit_hook_edit(&library, redirect_all, (const void *)first_handler)) {
        haft_print_line("not auditing: the functions of %s cannot be redirected", library.path);
        audit_gate.abi = NULL;
    }
    given_up = !audit_gate.abi;
}

/* The entry whose wrapper begins at @p address, or NULL. */
static const audit_entry *entry_at(uintptr_t address)
{
    for (size_t number = 0; number < AUDIT_ENTRY_COUNT; number++)
        if (audit_entries[number].real && audit_wrapper(number) == address)
            return &audit_entries[number];
    return NULL;
}

void *audit_find_function(const char *name)
{
    const uintptr_t address = audit_elf_address_of(&audit_gate.library, name);
    const audit_entry *entry = entry_at(address);
    return entry ? entry->real : (void *)address;
}

typedef struct symbol_search {
    const char *name;
    uintptr_t address;
} symbol_search;

static bool look_up(const audit_elf *module, void *argument)
{
    symbol_search *search = argument;
    search->address = audit_elf_address_of(module, search->name);
    return search->address != 0;
}

/* An executable may hold its own copy of a library's variable, which is then the one that counts.
 */
uintptr_t audit_find_variable(const char *name)
{
    symbol_search search = {name, 0};
    audit_find_module(look_up, &search);
    return search.address;
}

void audit_gate_keep_library(bool keep)
{
    static void *handle;
    if (keep && !handle)
        handle = dlopen(audit_gate.library.path, RTLD_LAZY | RTLD_NOLOAD);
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
    const audit_entry *entry = found && !info->dli_sname && audit_gate.library.symbols
                                   ? entry_at((uintptr_t)address)
                                   : NULL;
    if (entry && real(entry->real, info)) {
        info->dli_sname = audit_wrapper_name((size_t)(entry - audit_entries));
        info->dli_saddr = (void *)address;
    }
    return found;
}
