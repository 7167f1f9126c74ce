/* Turns symbols into names. C++ and Rust go through libiberty, the demangler of binutils and gdb.
 */
#include "cli/symbols/demangle.h"

#include "cli/support/text.h"

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

static char *drop_parameters(char *name)
{
    char *end = strrchr(name, ')');
    /* In "(anonymous namespace)::count" the last bracket closes no parameters. */
    if (!end || strchr(end, ':'))
        return name;
    for (int depth = 0; end > name; end--) {
        depth += (*end == ')') - (*end == '(');
        if (depth == 0) {
            *end = '\0';
            break;
        }
    }
    return name;
}

/* Rust's newer mangling spells out generic arguments, as in step::<i32>. Without them a function
 * has one name in both manglings. */
static char *drop_generic_arguments(char *name)
{
    char *end = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        if (depth)
            depth += (*at == '<') - (*at == '>' && at[-1] != '-');
        else if (strncmp(at, "::<", 3) == 0)
            depth = 1, at += 2;
        else
            *end++ = *at;
    }
    *end = '\0';
    return name;
}

static const char *demangle_fortran(arena *from, const char *symbol)
{
    /* gfortran's __module_MOD_name, which its optimiser may follow with .constprop.0 */
    const char *name = text_matches("__*", symbol) ? strstr(symbol, "_MOD_") : NULL;
    if (name)
        return arena_copy(from, name + strlen("_MOD_"), strcspn(name + strlen("_MOD_"), "."));
    /* Intel's module_mp_name_ */
    if (text_matches("?*_mp_?*_", symbol)) {
        name = strstr(symbol, "_mp_") + strlen("_mp_");
        return arena_copy(from, name, strlen(name) - 1);
    }
    /* Flang's _QMmodulePname, where only the tags are in upper case */
    if (text_matches("_QM*P?*", symbol) || text_matches("_QF*P?*", symbol) ||
        text_matches("_QP?*", symbol))
        return strrchr(symbol, 'P') + 1;
    return NULL;
}

const char *demangle(arena *from, const char *symbol)
{
    if (!text_matches("_Z*", symbol) && !text_matches("_R*", symbol))
        return demangle_fortran(from, symbol);
    /* Link-time optimisation adds this, and older demanglers do not take it. */
    const char *const suffix = strstr(symbol, ".llvm.");
    char *const full =
        cplus_demangle(suffix ? arena_copy(from, symbol, (size_t)(suffix - symbol)) : symbol,
                       DMGL_AUTO | DMGL_PARAMS);
    char *const name = full ? arena_text(from, full) : NULL;
    free(full);
    return !name ? NULL : symbol[1] == 'R' ? drop_generic_arguments(name) : drop_parameters(name);
}

const char *demangle_memchecks(arena *from, char *name, const char *file)
{
    const char *readable = demangle(from, name);
    if (readable)
        return readable;
    if (!text_matches_any_case("*.f", file) && !text_matches_any_case("*.f??", file))
        return drop_parameters(name);
    /* gfortran calls an external procedure name_, a contained one name.1, and the program MAIN__.
     */
    size_t length = strcspn(name, ".");
    for (int count = strcmp(name, "MAIN__") == 0 ? 2 : 1;
         count && length > 1 && name[length - 1] == '_'; count--)
        length--;
    name[length] = '\0';
    return name;
}
