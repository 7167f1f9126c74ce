/* C++, Fortran and Rust function names, as people write them. */
#ifndef HAFT_CLI_SYMBOLS_DEMANGLE_H
#define HAFT_CLI_SYMBOLS_DEMANGLE_H

#include "cli/support/memory.h"

/* "grid::Halo::open" for that function's symbol, with no parameters; NULL for a name that is not
 * mangled. A Fortran procedure loses its module, as in the debug information. */
const char *demangle(arena *from, const char *symbol);

/* The same from Memcheck's name for a function in @p file, which it may have demangled in part. */
const char *demangle_memchecks(arena *from, char *name, const char *file);

/* Rust's older mangling looks like C++. This takes what the C++ demangler made of it, drops the
 * hash and undoes the escapes, in place. Any other name is returned as it is. */
char *rust_tidy(char *name);

/* Rust's newer mangling, "v0": the function's path without generic arguments. NULL if @p symbol is
 * not such a name, or has something that is not read here. */
const char *rust_demangle(arena *from, const char *symbol);

#endif
