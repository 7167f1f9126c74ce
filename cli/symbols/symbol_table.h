/* The functions in a binary's symbol table. libdw would walk the whole table for each address, so
 * it is sorted here, when first needed. */
#ifndef HAFT_CLI_SYMBOLS_SYMBOL_TABLE_H
#define HAFT_CLI_SYMBOLS_SYMBOL_TABLE_H

#include "cli/support/memory.h"

#include <stdint.h>

/* Set the first two fields, and leave the rest zero. */
typedef struct symbol_table {
    struct Dwfl_Module *module;
    arena *memory;
    bool is_read;
    ARRAY(struct function_symbol) functions;
    map addresses; /* by symbol */
    map answers;   /* of symbol_table_has, by pattern */
} symbol_table;

/* The demangled name of the function that returns to @p offset, or "". */
const char *symbol_table_name(symbol_table *table, uint64_t offset);

/* Where the one function with this symbol starts; 0 if there is none, or several. */
uint64_t symbol_table_address(symbol_table *table, const char *symbol);

/* Whether the symbol of some function fits a shell pattern. */
bool symbol_table_has(symbol_table *table, const char *pattern);

#endif
