/* One executable or library, and what its debug information says of an address. */
#ifndef HAFT_CLI_SYMBOLS_BINARY_H
#define HAFT_CLI_SYMBOLS_BINARY_H

#include "cli/symbols/source.h"
#include "cli/symbols/symbol_table.h"

typedef ARRAY(source_frame) frame_list;

typedef struct binary binary;

/* How to know the binary that ran. */
typedef struct binary_identity {
    const char *build_id; /* or its fingerprint; "" in the files of release 0.1 if it had none */
    uint64_t started_ns;  /* when it ran, since 1970 */
} binary_identity;

/* Opens @p path. Returns NULL if it cannot, or if it is not the @p wanted one. @p debug_path is
 * libdw's list of folders for separate debug files. All that is made of it, such as lists of
 * frames, lives in @p memory. */
binary *binary_open(const char *path, const binary_identity *wanted, char **debug_path,
                    arena *memory);
void binary_close(binary *file);

/* Appends the frames of a return address, innermost first: one, and one more for each inlined
 * call. Each starts as a copy of @p raw, which has the module and the offset. */
void binary_frames(binary *file, const source_frame *raw, frame_list *frames);

/* Adds a sentence, once, if debug information was needed and could not be read. */
void binary_complain(binary *file, text_list *complaints);

symbol_table *binary_symbols(binary *file);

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
