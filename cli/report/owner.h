/* Whose fault a lost block or an error of Memcheck's is: the program's, or a runtime's own. */
#ifndef HAFT_CLI_REPORT_OWNER_H
#define HAFT_CLI_REPORT_OWNER_H

#include "cli/report/runtimes.h"
#include "cli/support/input.h"
#include "cli/symbols/symbols.h"

/* Judges the lost blocks of one process. Set the first four fields, and leave the rest zero. */
typedef struct judge {
    const runtime_list *runtimes;
    symbolizer *symbols;
    arena *memory;
    bool uses_mpi;
    bool is_helper; /* the command only started it */
    map modules;    /* by path */
    const struct known_module *interpreter;
} judge;

/* Takes a HAFT_RECORD_MODULE, whose bytes must outlive the judge. Returns false if it is damaged.
 */
bool judge_add_module(judge *process, cursor body);

/* The runtime that lost, for itself, a block from @p site; NULL if it is the program's. */
const runtime *judge_lost_block(judge *process, const stored_site *site);

/* Whether a Fortran main program allocated at @p site, and may have been optimised. It may then
 * keep a variable in a register, or nowhere after its last use, so one lost block need not be a
 * leak. */
bool judge_may_be_variable(judge *process, const stored_site *site);

/* Whether an error that Memcheck found with this stack cannot be the program's doing. */
bool judge_is_runtimes_error(const runtime_list *runtimes, frame_span frames, bool is_leak);

#endif
