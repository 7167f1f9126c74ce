/* The leak check at exit, and the rules that keep a lost block out of its report. */
#ifndef HAFT_AUDIT_HEAP_LEAK_CHECK_H
#define HAFT_AUDIT_HEAP_LEAK_CHECK_H

#include "finding/leaks.h"

/* Reports the traced blocks that nothing points to. Call it inside exit, after audit_heap_enter. */
void audit_check_leaks(void);

/* blame.c */

/* Whether the blocks from @p site are MPI's, the loader's or a language runtime's own, so that the
 * program could not have freed them. Calls are serialised. */
bool audit_is_runtimes_own(haft_site_id site);

/* Whether @p path is where the operating system keeps its programs and libraries. */
bool audit_is_systems(const char *path);

/* fortran.c */

/* Removes the blocks that an optimised main program may have held in registers, and notes that. */
void audit_drop_main_variables(haft_leaks *unreachable);

#endif
