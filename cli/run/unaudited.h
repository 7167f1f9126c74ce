/* Why a command ended without any process having been audited. */
#ifndef HAFT_CLI_RUN_UNAUDITED_H
#define HAFT_CLI_RUN_UNAUDITED_H

#include "cli/support/memory.h"

#include <stdbool.h>

/* A sentence, from the command's exit status and from the programs that its words name. */
const char *unaudited_cause(arena *memory, char *const *arguments, int status);

/* Whether no word of the command, of a shell's command line in it, or of the scripts that those
 * name, is a launcher, an MPI program, or one that haft cannot enter. */
bool unaudited_names_only_tools(arena *memory, char *const *arguments);

#endif
