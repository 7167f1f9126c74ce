/* A block that haft gave out must never reach the real allocator. There are three ways it could:
 *
 * - A lookup that starts at the C library, as under RTLD_DEEPBIND or from ctypes, and the names
 *   such as __libc_free. The library's own symbols are pointed at haft's functions.
 * - An allocator's own operator new and delete, which do not call malloc. Its symbols are pointed
 *   at the C++ library's, which do.
 * - An allocator's further functions, such as dallocx. A program that links to one is left alone.
 */
#include "audit/heap/state.h"
#include "audit/hook/names.h"
#include "valgrind/annotate.h"

static bool is_own(const audit_elf *module)
{
    return audit_elf_contains(module, (uintptr_t)is_own);
}

/* Stops at the first that defines malloc. */
static bool defines_malloc(const audit_elf *module, void *is_haft)
{
    *(bool *)is_haft = is_own(module);
    return audit_elf_find(module, "malloc");
}

/* libhaft refers to jemalloc's weakly, and passes them only blocks from mallocx. */
static bool uses_further_functions(const audit_elf *module, void *unused)
{
    static const char *const patterns[] = {"[drsx]allocx",   "sdallocx", "tc_*free*",
                                           "tc_realloc",     "mi_free*", "mi_re*alloc*",
                                           "mi_usable_size", NULL};
    (void)unused;
    return audit_elf_needs(module, patterns);
}

const char *audit_heap_obstacle(void)
{
    bool first_is_haft = false;
    if (haft_tool_owns_malloc())
        return "a sanitizer or Valgrind has it";
    if (!audit_find_module(defines_malloc, &first_is_haft) || !first_is_haft)
        return "it has a malloc of its own";
    if (!audit_next_is_glibc() && audit_find_module(uses_further_functions, NULL))
        return "it frees or resizes blocks with its allocator's own functions";
    return NULL;
}

static audit_elf allocator, replacement;

static bool is_cpp_library(const audit_elf *module, void *unused)
{
    (void)unused;
    replacement = *module;
    return audit_elf_find(module, "_Znwm") && audit_elf_find(module, "_ZSt15set_new_handlerPFvvE");
}

/* Where the allocator's symbol @p name is to lead, or 0. */
static uintptr_t new_target(const char *name)
{
    if (audit_next_is_glibc()) {
        name += strncmp(name, "__libc_", 7) == 0 ? 7 : 0;
        /* The others only watch calls on their way. */
        if (!strstr(name, "alloc") && !strstr(name, "align") && strcmp(name, "free") != 0)
            return 0;
    } else if (!audit_matches_any(name, (const char *const[]){"_Zn[wa]m*", "_Zd[la]Pv*", NULL})) {
        return 0;
    }
    return audit_elf_address_of(&replacement, name);
}

static uintptr_t rebound(const char *name, uintptr_t address, const void *unused)
{
    (void)unused;
    return (audit_elf_contains(&allocator, address) && (name[0] == '_') ? new_target(name) : 0)
               ?: address;
}

static bool rebind(const audit_elf *module, void *unused)
{
    (void)unused;
    if (!is_own(module))
        audit_elf_rebind(module, rebound, NULL);
    return false;
}

void audit_heap_take_over(void)
{
    allocator = audit_elf_at((const void *)audit_next.malloc);
    replacement = audit_elf_at((const void *)is_own);
    if (!audit_next_is_glibc() && !audit_find_module(is_cpp_library, NULL))
        return;
    const size_t count = audit_elf_symbol_count(&allocator), bytes = count * sizeof(audit_symbol);
    if (!audit_elf_set_writable(&allocator, allocator.symbols, bytes, true))
        return;
    for (audit_symbol *each = allocator.symbols; each < allocator.symbols + count; each++) {
        const bool is_function =
            each->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(each->st_info) == STT_FUNC;
        const uintptr_t target = is_function ? new_target(allocator.names + each->st_name) : 0;
        if (target) /* the loader adds the base, and the sum wraps round */
            each->st_value = target - allocator.base;
    }
    audit_elf_set_writable(&allocator, allocator.symbols, bytes, false);
    audit_find_module(rebind, NULL);
}
