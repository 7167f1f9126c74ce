/* The launcher's side of the MPIR interface, through which parallel debuggers find a job's
 * processes. These functions and the MPIR_ symbols are in the static library haft-mpir, so that
 * libhaft never shadows an MPI's own. Call them from one thread at a time. */
#ifndef HAFT_MPIR_H
#define HAFT_MPIR_H

#include <haft/procinfo.h>

HAFT_BEGIN_DECLS

/** Whether a debugger has announced itself, and so expects the ranks to be held for it. */
bool haft_mpir_being_debugged(void);

/** Shows @p table as MPIR_proctable until it is released, and stops in MPIR_Breakpoint if a
 *  debugger waits there. Fails with HAFT_ERR_NOT_FOUND while a rank is missing. */
haft_status haft_mpir_publish(haft_proctable *table);

/** Tells a waiting debugger that the job is aborting, and returns. @p reason may be NULL. */
void haft_mpir_report_abort(const char *reason);

HAFT_END_DECLS

#endif
