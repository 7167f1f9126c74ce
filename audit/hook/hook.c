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

static uintptr_t redirected(const char *name, uintptr_t address, const void *library)
{
    const uintptr_t now =
        audit_elf_contains(library, address) ? audit_elf_address_of(library, name) : 0;
    return now && !audit_elf_contains(library, now) ? now : address;
}

/* The auditor's own calls still go straight to the library. */
static bool fails_to_rebind(const audit_elf *module, void *library)
{
    return !audit_elf_is_auditor(module) && !audit_elf_rebind(module, redirected, library);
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
    const char *mark;
    const audit_hook *hooks;
    size_t count;
    audit_elf library;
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
    for (const audit_hook *hook = rows->hooks; hook < rows->hooks + rows->count; hook++) {
        audit_symbol *const symbol = unhooked(library, hook);
        if (!symbol)
            continue;
        const uintptr_t original = library->base + symbol->st_value;
        memcpy(hook->original, &original, sizeof original);
        audit_hook_redirect(library, symbol, (uintptr_t)hook->wrapper);
    }
    return true;
}

static bool has_mark(const audit_elf *module, void *argument)
{
    table *const rows = argument;
    rows->library = *module;
    return !audit_elf_is_auditor(module) && audit_elf_find(module, rows->mark);
}

void audit_hook_by_mark(const char *mark, const audit_hook *hooks, size_t count)
{
    table rows = {.mark = mark, .hooks = hooks, .count = count};
    if (!audit_find_module(has_mark, &rows))
        return;
    /* A library that was closed may come back, with its symbols as new. */
    for (size_t i = 0; i < count; i++)
        if (unhooked(&rows.library, &hooks[i])) {
            audit_hook_edit(&rows.library, apply_rows, &rows);
            return;
        }
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's, and gprof's
 */
extern HAFT_HIDDEN void (*__start_audit_watchers[])(void), (*__stop_audit_watchers[])(void);

/* Also a constructor, since a program built with -pg has the hook below to itself. */
__attribute__((constructor)) static void tell_watchers(void)
{
    if (!audit_modules_added())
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
