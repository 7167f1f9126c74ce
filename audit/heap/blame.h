/* What becomes of the blocks that the leak check could not reach. */
#ifndef HAFT_AUDIT_HEAP_BLAME_H
#define HAFT_AUDIT_HEAP_BLAME_H

#include "finding/leaks.h"

/* Saves them all in the findings file, for the command to judge. Prints nothing. */
void audit_report_lost(haft_leaks *lost);

/* Saves what the command needs to know about the modules on the stack of @p site. */
void audit_save_modules_of(haft_site_id site);

#endif
