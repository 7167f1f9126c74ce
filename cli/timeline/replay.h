/* Plays one log's events, and adds what it finds to the job's timeline. */
#ifndef HAFT_CLI_TIMELINE_REPLAY_H
#define HAFT_CLI_TIMELINE_REPLAY_H

#include "cli/timeline/timeline.h"

/* Appends to the timeline's logs. @p rank is that of the process, or NO_RANK. */
log_outcome timeline_replay(timeline *job, symbolizer *symbols, int32_t rank, FILE *file,
                            uint64_t size);

#endif
