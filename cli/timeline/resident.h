/* A job's peaks of resident memory: that of each host, and the highest of any process. */
#ifndef HAFT_CLI_TIMELINE_RESIDENT_H
#define HAFT_CLI_TIMELINE_RESIDENT_H

#include "cli/timeline/usage.h"

/* By haft_resident_part: "static data" for people, and "static" as a key. */
extern const char *const resident_part_words[HAFT_RESIDENT_PARTS];
extern const char *const resident_part_keys[HAFT_RESIDENT_PARTS];

/* Adds what a process's shared memory from @p site held at its peak. */
void resident_add_shared(usage *all, const source_site *site, int64_t bytes);

/* Sets the usage's hosts and `highest_resident`, after usage_close. */
void resident_close(usage *all);

#endif
