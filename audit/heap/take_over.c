/* A block that haft gave out must never reach the real allocator. Exporting malloc and free leaves
 * two other ways to it, which this file closes; further.c closes a third.
 *
 * - A lookup that starts at the C library, as under RTLD_DEEPBIND or from ctypes, and its other
 *   names for the same functions, such as __libc_free and the old cfree. Those symbols are pointed
 *   at haft's functions.
 * - An allocator's own operator new and delete, which do not call malloc. Its symbols are pointed
 *   at the C++ library's, which do. */
#include "audit/heap/next.h"
#include "audit/heap/operators.h"
#include "audit/heap/start.h"
#include "audit/hook/hook.h"
#include "audit/hook/names.h"
#include "audit/memory/context.h"
#include "finding/record/store.h"

static bool redirect_aliases(const audit_elf *libc, const void *unused)
{
    static const char *const names[] = {
        "malloc", "free",    "calloc",        "realloc",        "memalign",
        "valloc", "pvalloc", "aligned_alloc", "posix_memalign", "malloc_usable_size"};
    (void)unused;
    const audit_elf auditor = audit_elf_at(names);
    uintptr_t originals[HAFT_COUNT_OF(names)];
    for (size_t i = 0; i < HAFT_COUNT_OF(names); i++)
        originals[i] = audit_elf_address_of(libc, names[i]);
    audit_symbol *const end = libc->symbols + audit_elf_symbol_count(libc);
    for (audit_symbol *each = libc->symbols; each < end; each++)
        for (size_t i = 0; i < HAFT_COUNT_OF(names); i++)
            if (libc->base + each->st_value == originals[i])
                audit_hook_redirect(libc, each, audit_elf_address_of(&auditor, names[i]));
    return true;
}

static bool redirect_operators(const audit_elf *allocator, const void *cpp_library)
{
    audit_symbol *const end = allocator->symbols + audit_elf_symbol_count(allocator);
    for (audit_symbol *each = allocator->symbols; each < end; each++) {
        const char *const name = allocator->names + each->st_name;
        if (each->st_shndx != SHN_UNDEF &&
            audit_matches_any(name, (const char *const[]){"_Zn[wa]m*", "_Zd[la]Pv*", NULL}))
            audit_hook_redirect(allocator, each, audit_elf_address_of(cpp_library, name));
    }
    return true;
}

static bool is_cpp_library(const audit_elf *module, void *found)
{
    *(audit_elf *)found = *module;
    return audit_elf_find(module, "_Znwm") && audit_elf_find(module, "_ZSt15set_new_handlerPFvvE");
}

/* An allocator that comes after the program's, as with a plugin, does not replace malloc. */
static bool is_second_allocator(const audit_elf *module, void *found)
{
    *(audit_elf *)found = *module;
    return !audit_elf_is_auditor(module) &&
           !audit_elf_contains(module, (uintptr_t)audit_next.malloc) &&
           (audit_elf_find(module, "mallocx") || audit_elf_find(module, "tc_malloc") ||
            audit_elf_find(module, "mi_malloc")) &&
           audit_elf_find(module, "malloc");
}

static void take_over(void)
{
    static bool redirected, second_seen;
    audit_heap_start();
    if (!audit_heap_enter())
        return;
    const audit_elf allocator = audit_elf_at((const void *)audit_next.malloc);
    audit_elf other;
    audit_operators_hook(); /* first, so that an allocator's operators lead to the hooks */
    if (!redirected && audit_next_is_glibc())
        redirected = audit_hook_edit(&allocator, redirect_aliases, NULL);
    else if (!redirected && audit_find_module(is_cpp_library, &other))
        redirected = audit_hook_edit(&allocator, redirect_operators, &other);
    if (!second_seen && (second_seen = audit_find_module(is_second_allocator, &other)))
        haft_store_unchecked(HAFT_GAP_PARTIAL, "blocks from a second allocator",
                             "%s is loaded beside the program's malloc; what it hands out counts "
                             "only as its mappings",
                             basename(other.path));
    audit_heap_leave();
}
AUDIT_WATCH_LIBRARIES(take_over);
