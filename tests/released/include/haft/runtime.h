/* Counted init and finalize, and the audit of what is still live. */
#ifndef HAFT_RUNTIME_H
#define HAFT_RUNTIME_H

#include <haft/base.h>
#include <haft/finding.h>

HAFT_BEGIN_DECLS

/** Counts one more user of haft. It may follow the last haft_finalize. No other call needs it:
 *  what is created before it belongs to the next last finalize. */
HAFT_API haft_status haft_init(void);

/** Counts one user less. The last runs the callbacks, audits leaks, and releases the tables that
 *  are not persistent, process tables and environment copies; it never frees a heap block.
 *  HAFT_ERR_CALLBACK and HAFT_ERR_LEAK come after all of that is done. One too many gives
 *  HAFT_ERR_NOT_INITIALIZED and changes nothing. */
HAFT_API haft_status haft_finalize(void);

/** With HAFT_TRACE, reports the blocks and objects allocated after @p since that still live, as
 *  findings of problem "live", grouped as leaks are. Returns their number; 0 without tracing.
 *  Other threads may go on allocating. */
HAFT_API uint64_t haft_report_live(haft_mark since);

HAFT_END_DECLS

#endif
