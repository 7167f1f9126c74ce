/* haft top on a terminal. Only haft-top has it, which is the command linked with ncurses, so that
 * haft run does not load that library and can be built without it. */
#ifndef HAFT_CLI_TOP_SCREEN_H
#define HAFT_CLI_TOP_SCREEN_H

#include "cli/report/report.h"

/* Shows @p folder until the user leaves, and exits. Returns only if the terminal is of an unknown
 * type. The sites are named by the symbolizer of @p first. NULL in the plain command. */
__attribute__((weak)) void top_screen(const report *first, const char *folder);

#endif
