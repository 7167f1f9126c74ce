/* Makes the records of a host's file from the findings files of its processes. */
#ifndef HAFT_CLI_LOAD_CONDENSE_H
#define HAFT_CLI_LOAD_CONDENSE_H

#include "cli/load/host_file.h"

/* All zero is empty. */
typedef struct host_draft {
    input records;
    arena memory;
    map sites; /* numbers them by their bytes */
} host_draft;

/* How many stacks each of a host's @p processes may keep, in a job of @p ranks. */
size_t condense_allowance(size_t processes, size_t ranks, bool is_notable);

/* Adds a process. Its @p allowance largest stacks stay, and the rest are summed. @p ended_ns is
 * when it ended, since 1970, or 0. */
void condense_add(host_draft *draft, const input *file, size_t allowance, uint64_t ended_ns);

void condense_free(host_draft *draft);

#endif
