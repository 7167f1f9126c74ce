/* Rust's two ways of mangling a function's name. */
#ifndef HAFT_CLI_SYMBOLS_RUST_H
#define HAFT_CLI_SYMBOLS_RUST_H

#include "cli/support/memory.h"

/* The older way looks like C++. This takes what the C++ demangler made of it, drops the hash and
 * undoes the escapes, in place. Any other name is returned as it is. */
char *rust_tidy(char *name);

/* The newer way, "v0": the function's path without generic arguments. NULL if @p symbol is not
 * such a name, or has something that is not read here. */
const char *rust_demangle(arena *from, const char *symbol);

#endif
