/* From a job's event logs to its timeline. */
#ifndef HAFT_CLI_TIMELINE_LOAD_LOGS_H
#define HAFT_CLI_TIMELINE_LOAD_LOGS_H

#include "cli/timeline/timeline.h"

/* Reads the logs of @p job's files, and sets its timeline if there are any. A log that ends early
 * becomes a note, and an unreadable one an error. */
void timeline_load(report *job);

#endif
