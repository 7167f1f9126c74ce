/* Which frames of a stack are the user's. */
#ifndef HAFT_CLI_SYMBOLS_USER_CODE_H
#define HAFT_CLI_SYMBOLS_USER_CODE_H

#include "cli/symbols/source.h"

/* The index of the first frame outside MPI, its bindings, haft and the languages' runtimes, headers
 * included; 0 if there is none. */
size_t users_frame(const source_frame *frames, size_t count);

/* Whether an error that Memcheck found with this stack cannot be the program's doing. */
bool is_mpis_own_error(const source_frame *frames, size_t count, bool is_leak);

/* Where a site's frames that are worth showing end: what started main or a thread is left out. */
size_t site_stack_end(const source_site *site);

#endif
