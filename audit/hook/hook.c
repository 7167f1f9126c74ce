/* Notices new libraries, and rewrites their symbols and the addresses that were taken from those.
 */
#include "audit/hook/hook.h"

#include <errno.h>
#include <unistd.h>

bool audit_hook_redirect(const audit_elf *library, audit_symbol *symbol, uintptr_t wrapper)
{
    if (!wrapper || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
        return false;
    symbol->st_value = wrapper - library->base; /* the loader adds the base, and the sum wraps */
    return true;
}

/* If the loader has filled this slot from a symbol of @p library that now leads to a wrapper, puts
 * the wrapper there. Returns false if the slot cannot be written. */
static bool rebind(const audit_elf *module, const ElfW(Rela) * relocation, const audit_elf *library)
{
    const audit_symbol *symbol = &module->symbols[ELF64_R_SYM(relocation->r_info)];
    const int type = ELF64_ST_TYPE(symbol->st_info);
    if (!symbol->st_name || (type != STT_FUNC && type != STT_NOTYPE))
        return true;
    void *slot = (void *)(module->base + relocation->r_offset);
    uintptr_t address;
    memcpy(&address, slot, sizeof address);
    if (!audit_elf_contains(library, address))
        return true;
    address = audit_elf_address_of(library, module->names + symbol->st_name);
    if (!address || audit_elf_contains(library, address))
        return true;
    if (!audit_elf_set_writable(module, slot, sizeof address, true))
        return false;
    memcpy(slot, &address, sizeof address);
    return audit_elf_set_writable(module, slot, sizeof address, false);
}

/* The auditor's own calls still go straight to the library. */
static bool fails_to_rebind(const audit_elf *module, void *library)
{
    for (int of_calls = 0; of_calls < 2 && !audit_elf_is_auditor(module); of_calls++) {
        const audit_relocations table = audit_elf_relocations(module, of_calls);
        for (size_t i = 0; i < table.count; i++)
            if (!rebind(module, &table.first[i], library))
                return true;
    }
    return false;
}

bool audit_hook_edit(const audit_elf *library,
                     bool (*edit)(const audit_elf *library, const void *argument),
                     const void *argument)
{
    const size_t bytes = audit_elf_symbol_count(library) * sizeof(audit_symbol);
    if (!audit_elf_set_writable(library, library->symbols, bytes, true))
        return false;
    const bool whole = edit(library, argument);
    audit_elf_set_writable(library, library->symbols, bytes, false);
    return whole && !audit_find_module(fails_to_rebind, (void *)library);
}

typedef struct table {
    const audit_hook *hooks;
    size_t count;
} table;

/* The symbol of @p hook, if the library has it and it still leads there. */
static audit_symbol *unhooked(const audit_elf *library, const audit_hook *hook)
{
    audit_symbol *const symbol = audit_elf_find(library, hook->name);
    return symbol && audit_elf_contains(library, library->base + symbol->st_value) ? symbol : NULL;
}

static bool apply_rows(const audit_elf *library, const void *argument)
{
    const table *const rows = argument;
    const audit_symbol *const end = library->symbols + audit_elf_symbol_count(library);
    for (const audit_hook *hook = rows->hooks; hook < rows->hooks + rows->count; hook++) {
        audit_symbol *const symbol = unhooked(library, hook);
        if (!symbol)
            continue;
        const uintptr_t original = library->base + symbol->st_value;
        memcpy(hook->original, &original, sizeof original);
        /* glibc has many a function under two versions, and older programs ask for the older. */
        const audit_symbol wanted = *symbol;
        for (audit_symbol *each = library->symbols; each < end; each++)
            if (each->st_value == wanted.st_value && each->st_name == wanted.st_name)
                audit_hook_redirect(library, each, (uintptr_t)hook->wrapper);
    }
    return true;
}

void audit_hook_library(const audit_elf *library, const audit_hook *hooks, size_t count)
{
    /* A library that was closed may come back, with its symbols as new. */
    for (size_t i = 0; i < count; i++)
        if (unhooked(library, &hooks[i])) {
            audit_hook_edit(library, apply_rows, &(table){hooks, count});
            return;
        }
}

void audit_hook_by_mark(const char *mark, const audit_hook *hooks, size_t count)
{
    const audit_definition found = audit_find_definition(mark);
    if (found.address)
        audit_hook_library(&found.module, hooks, count);
}

void audit_hook_c_library(const audit_hook *hooks, size_t count)
{
    audit_hook_by_mark("gnu_get_libc_version", hooks, count);
    audit_hook_by_mark("pthread_getattr_default_np", hooks, count);
}

static int read_load_count(struct dl_phdr_info *module, size_t size, void *count)
{
    (void)size;
    *(uint64_t *)count = module->dlpi_adds;
    return 1;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's, and gprof's
 */
extern HAFT_HIDDEN void (*__start_audit_watchers[])(void), (*__stop_audit_watchers[])(void);

/* Also a constructor, since a program built with -pg has the hook below to itself. */
__attribute__((constructor)) static void tell_watchers(void)
{
    static _Atomic uint64_t seen;
    uint64_t loads = 0;
    dl_iterate_phdr(read_load_count, &loads);
    if (atomic_exchange(&seen, loads) == loads)
        return;
    const int saved_errno = errno;
    for (void (**each)(void) = __start_audit_watchers; each < __stop_audit_watchers; each++)
        (*each)();
    errno = saved_errno;
}

/* The start-up code that the compiler puts in every library calls this hook of gprof's, if anyone
 * defines it: after the loader has relocated the library, and before its constructors. That is the
 * only notice of a dlopen that does not change which paths dlopen searches. A sanitized auditor
 * cannot run so early. */
#if !AUDIT_SANITIZED
AUDIT_EXPORT void __gmon_start__(void);
void __gmon_start__(void)
{
    static bool libc_started; /* clearenv also leaves no environment */
    libc_started |= environ != NULL;
    if (libc_started)
        tell_watchers();
}
#endif
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
