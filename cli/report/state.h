/* What has become of a process, as far as the reader of its file can tell. */
#ifndef HAFT_CLI_REPORT_STATE_H
#define HAFT_CLI_REPORT_STATE_H

#include <stdbool.h>

typedef enum process_state {
    STATE_FINISHED, /* its audit ran to the end */
    STATE_RUNNING,  /* or waiting, stopped or hung */
    STATE_UNKNOWN,  /* on another host, and the file system does not show whether it still runs */
    STATE_GONE, /* used no MPI, and left without exit: by _exit or exec, or unseen by a signal */
    /* The rest were cut short. */
    STATE_ENDED,   /* nobody recorded how */
    STATE_EXITED,  /* by its own call, with no finalize */
    STATE_KILLED,  /* by a signal from outside */
    STATE_CRASHED, /* by a fault or abort */
    STATES
} process_state;

static inline bool state_is_cut_short(process_state state)
{
    return state >= STATE_ENDED;
}

static inline bool state_may_run(process_state state)
{
    return state == STATE_RUNNING || state == STATE_UNKNOWN;
}

static inline const char *state_name(process_state state)
{
    static const char *const names[STATES] = {"finished", "running", "unknown", "gone",
                                              "ended",    "exited",  "killed",  "crashed"};
    return names[state];
}

#endif
