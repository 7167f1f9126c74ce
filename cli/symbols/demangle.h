/* C++, Fortran and Rust function names, as people write them. */
#ifndef HAFT_CLI_SYMBOLS_DEMANGLE_H
#define HAFT_CLI_SYMBOLS_DEMANGLE_H

#include "cli/support/memory.h"

/* "grid::Halo::open" for that function's symbol, with no parameters; NULL for a name that is not
 * mangled. A Fortran procedure loses its module, as in the debug information. */
const char *demangle(arena *from, const char *symbol);

/* The same from Memcheck's name for a function in @p file, which it may have demangled in part. */
const char *demangle_memchecks(arena *from, char *name, const char *file);

#endif
