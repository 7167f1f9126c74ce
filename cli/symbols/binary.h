/* One executable or library. binary.c opens it, symbol_table.c reads its symbols, and
 * debug_information.c the rest. An offset is that of a return address. The strings last until
 * `session` is ended. */
#ifndef HAFT_CLI_SYMBOLS_BINARY_H
#define HAFT_CLI_SYMBOLS_BINARY_H

#include "cli/symbols/source.h"

/* A variable with static storage. */
typedef struct variable {
    uint64_t start, size;
    const char *name; /* as in the source */
} variable;

typedef ARRAY(variable) variable_list;

/* Set the first five fields, and leave the rest zero. One that is not open knows no names. */
typedef struct binary {
    const char *path;     /* as the process knew it */
    const char *build_id; /* or its fingerprint; "" in the files of release 0.1 */
    uint64_t started_ns;  /* of the process */
    char **debug_path;    /* libdw's list of folders for separate debug files */
    arena *memory;
    const char *opened_path; /* which may be that of a copy */
    struct Dwfl *session;
    struct Dwfl_Module *module; /* NULL unless it is open */
    bool has_own_debug_information;
    const char *trouble; /* a sentence on why lines are missing, or NULL */

    /* These are filled when they are first needed. */
    struct symbol_table *symbols;
    uint64_t bias; /* an offset less this is an address in the debug information */
    map parts;     /* of the entries of the debug information */
    map frames;    /* by offset */
} binary;

/* Opens @p path, which must outlive @p file, if that is the one that ran and none is open yet. */
void binary_open(binary *file, const char *path);

/* The demangled symbol of the function at @p offset, or "". */
const char *binary_function(binary *file, uint64_t offset);

/* Those of 64 KiB and more, in no order. */
variable_list binary_large_variables(binary *file);

typedef struct symbol_matches {
    size_t count;
    uint64_t start; /* of one of them */
} symbol_matches;

/* The functions whose symbols fit a shell pattern. */
symbol_matches binary_find(binary *file, const char *pattern);

/* Appends the frames at @p offset, innermost first: one, and one more for each inlined call. */
void binary_frames(binary *file, uint64_t offset, frame_list *stack);

/* Whether there is debug information for the code at @p offset. */
bool binary_has_lines(binary *file, uint64_t offset);

/* Whether the code at @p offset was built with -g and not stripped. Separate debug files, as a
 * distribution ships them, do not count. */
bool binary_has_own_lines(binary *file, uint64_t offset);

/* The compiler of the code at @p offset and its flags, as far as -g recorded them; or "". */
const char *binary_compiler(binary *file, uint64_t offset);

/* A function that ends by calling another jumps to it, and leaves no frame. If the call that
 * returns to @p offset went to a function whose one way of reaching @p callee is such a jump,
 * this gives the address after that jump; else 0. */
uint64_t binary_tail_call(binary *file, uint64_t offset, const char *callee);

#endif
