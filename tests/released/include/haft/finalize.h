/* Callbacks that run at the last haft_finalize, or earlier by ranges of priority. */
#ifndef HAFT_FINALIZE_H
#define HAFT_FINALIZE_H

#include <haft/base.h>

HAFT_BEGIN_DECLS

#define HAFT_PRIORITY_LOWEST 0
#define HAFT_PRIORITY_HIGHEST 10

/** Returns 0 on success. It may use all of haft, and register or cancel other callbacks. */
typedef int haft_finalize_callback(void *argument);

/** Registers @p callback to run once. High priorities run first; among equals, the newest.
 *  One registered during a run joins it if its priority is in the run's range. */
HAFT_API haft_status haft_at_finalize(haft_finalize_callback *callback, void *argument,
                                      int priority);

/** Removes every waiting registration of this pair; HAFT_ERR_NOT_FOUND if there is none. */
HAFT_API haft_status haft_cancel_finalize(haft_finalize_callback *callback, void *argument);

/** Runs, now, the callbacks of priority @p lowest to @p highest inclusive. If any fails, the
 *  rest still run and the result is HAFT_ERR_CALLBACK. */
HAFT_API haft_status haft_run_finalize_callbacks(int lowest, int highest);

HAFT_END_DECLS

#endif
