/* Whether a program that is about to start can be audited. The auditor cannot speak from a process
 * that it never enters, so whoever starts the program records the gap: haft run for its command,
 * and the auditor for all that starts below it. As in notice.h, a child of vfork may call these. */
#ifndef HAFT_FINDING_RECORD_PROGRAM_H
#define HAFT_FINDING_RECORD_PROGRAM_H

#include "finding/record/notice.h"

#include <limits.h>

/* Remembers what haft run has put in the environment. Returns false outside haft run. */
bool haft_program_checks_begin(void);

/* Looks for a program as execvp does, and leaves its path in @p path. Returns 0 or an errno. */
int haft_program_find(const char *name, char path[static PATH_MAX]);

/* Records a gap if the program at @p path cannot be audited when it gets @p environment. Returns
 * the name of a new notice, which the caller removes if the program does not start; or "". */
haft_notice_name haft_program_check(const char *path, char *const *environment, bool is_command);

#endif
