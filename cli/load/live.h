/* Reading a findings file whose process may still be writing it. */
#ifndef HAFT_CLI_LOAD_LIVE_H
#define HAFT_CLI_LOAD_LIVE_H

#include "cli/report/state.h"
#include "cli/support/input.h"

/* As input_read, but no figure and no record of the copy is half written. Sets @p seen to what can
 * be told of the process from outside its file: STATE_RUNNING, STATE_UNKNOWN, STATE_KILLED if it
 * went with its haft run, or STATE_ENDED. Takes no lock, and writes nothing. */
const char *live_read(input *into, const char *path, process_state *seen);

#endif
