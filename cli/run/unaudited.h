/* Why a command ended without any process having been audited. */
#ifndef HAFT_CLI_RUN_UNAUDITED_H
#define HAFT_CLI_RUN_UNAUDITED_H

#include "cli/support/memory.h"

/* A sentence, from the command's exit status and from the programs that its words name. */
const char *unaudited_cause(arena *memory, char *const *arguments, int status);

#endif
