/* The demangler is the C++ runtime's. It is loaded on demand, so that the command needs no C++
 * to build, and starts no slower on each rank of a C program. */
#include "cli/symbols/demangle.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

typedef char *demangler(const char *symbol, char *buffer, size_t *size, int *status);

char *drop_parameters(char *name)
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

const char *demangle(arena *from, const char *symbol)
{
    static demangler *convert;
    static bool tried;
    if (strncmp(symbol, "_Z", 2) != 0)
        return NULL;
    if (!tried) {
        void *runtime = dlopen("libstdc++.so.6", RTLD_LAZY);
        convert = runtime ? (demangler *)dlsym(runtime, "__cxa_demangle") : NULL;
        tried = true;
    }
    int status;
    char *full = convert ? convert(symbol, NULL, NULL, &status) : NULL;
    const char *name = full ? drop_parameters(arena_text(from, full)) : NULL;
    free(full);
    return name;
}
