/* The lines of the text report on what to ask the scheduler for, and on refused allocations. They
 * hold users' text as it is. */
#ifndef HAFT_CLI_RENDER_RESIDENT_TEXT_H
#define HAFT_CLI_RENDER_RESIDENT_TEXT_H

#include "cli/timeline/usage.h"

/* Adds the peaks, and the parts of the highest; nothing unless a heap was followed. */
void resident_add_lines(arena *from, const usage *all, text_list *out);

/* Adds where an allocation of @p process was refused, if that is known. */
void resident_add_refused_place(arena *from, const process_usage *process, text_list *out);

#endif
