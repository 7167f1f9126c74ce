/* Whose fault a lost block, a bad read or an error of Memcheck's is: the program's, or a runtime's
 * own. Rules say what belongs to a runtime such as MPI or Python. The built-in ones are in
 * runtimes.rules, which also explains the keys. */
#ifndef HAFT_CLI_REPORT_OWNER_H
#define HAFT_CLI_REPORT_OWNER_H

#include "cli/support/input.h"
#include "cli/symbols/symbols.h"

typedef enum rule_key {
    RULE_LIBRARY,
    RULE_PYTHON,
    RULE_CALL,
    RULE_FUNCTION,
    RULE_DEFINES,
    RULE_EXCEPT,
    RULE_LOADS,
    RULE_FOLDER,
    RULE_MEMCHECK,
    RULE_MEMCHECK_LEAK,
    RULE_READS_AHEAD,
    RULE_DEVICE_API,
    RULE_KEYS
} rule_key;

typedef struct runtime {
    const char *name;
    text_list patterns[RULE_KEYS];
} runtime;

typedef ARRAY(runtime) runtime_list;

/* The text of runtimes.rules. */
const char *runtimes_built_in(void);

/* Adds the runtimes in @p text, which came from @p path. Its first bad line goes to @p errors. */
void runtimes_parse(arena *memory, runtime_list *all, const char *path, const char *text,
                    text_list *errors);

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

/* The same for a block of a device's that was live at exit. Drops from @p site the frames that only
 * passed the request on. */
const runtime *judge_device_block(judge *process, stored_site *site);

/* Whether code without debug information took such a block for an interpreter's script, which need
 * not free its objects at exit. @p program is the process's. */
bool judge_may_be_scripts(judge *process, const stored_site *site, const char *program);

/* The runtime whose own affair a bad read at @p load is; NULL if it is the program's. */
const runtime *judge_bad_read(judge *process, const stored_site *load, const stored_site *created,
                              bool is_freed);

/* Whether a Fortran main program allocated at @p site, and may have been optimised. It may then
 * keep a variable in a register, or nowhere after its last use, so one lost block need not be a
 * leak. */
bool judge_may_be_variable(judge *process, const stored_site *site);

/* Whether an error that Memcheck found with this stack cannot be the program's doing. */
bool judge_is_runtimes_error(const runtime_list *runtimes, frame_span frames, bool is_leak);

#endif
