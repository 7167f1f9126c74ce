/* C++ function names, as people write them. */
#ifndef HAFT_CLI_SYMBOLS_DEMANGLE_H
#define HAFT_CLI_SYMBOLS_DEMANGLE_H

#include "cli/support/memory.h"

/* "grid::Halo::open" for that function's symbol, with no parameters; NULL for any other name. */
const char *demangle(arena *from, const char *symbol);

/* Cuts the parameters off a demangled name. */
char *drop_parameters(char *name);

#endif
