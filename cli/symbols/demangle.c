/* The C++ demangler is the C++ runtime's. It is loaded on demand, so that the command needs no C++
 * to build, and starts no slower on each rank of a C program. */
#include "cli/symbols/demangle.h"

#include "cli/support/text.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

typedef char *demangler(const char *symbol, char *buffer, size_t *size, int *status);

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

static char *demangle_cxx(arena *from, const char *symbol)
{
    static demangler *convert;
    static bool tried;
    if (!tried) {
        void *runtime = dlopen("libstdc++.so.6", RTLD_LAZY);
        convert = runtime ? (demangler *)dlsym(runtime, "__cxa_demangle") : NULL;
        tried = true;
    }
    int status;
    char *full = convert ? convert(symbol, NULL, NULL, &status) : NULL;
    char *name = full ? drop_parameters(arena_text(from, full)) : NULL;
    free(full);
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
    if (text_matches("_R*", symbol))
        return rust_demangle(from, symbol);
    if (!text_matches("_Z*", symbol))
        return demangle_fortran(from, symbol);
    /* Link-time optimisation adds this, and the demangler does not take it. */
    const char *suffix = strstr(symbol, ".llvm.");
    char *name =
        demangle_cxx(from, suffix ? arena_copy(from, symbol, (size_t)(suffix - symbol)) : symbol);
    return name ? rust_tidy(name) : NULL;
}

static bool is_fortran_source(const char *file)
{
    return text_matches_any_case("*.f", file) || text_matches_any_case("*.f??", file);
}

const char *demangle_memchecks(arena *from, char *name, const char *file)
{
    const char *readable = demangle(from, name);
    if (readable)
        return readable;
    if (!is_fortran_source(file))
        return rust_tidy(drop_parameters(name));
    /* gfortran calls an external procedure name_, a contained one name.1, and the program MAIN__.
     */
    size_t length = strcspn(name, ".");
    for (int count = strcmp(name, "MAIN__") == 0 ? 2 : 1;
         count && length > 1 && name[length - 1] == '_'; count--)
        length--;
    name[length] = '\0';
    return name;
}
