/* The slow paths of allocation and free, in alloc.c and free.c, and the explanation of a handle
 * that they refuse, in diagnose.c. With tracing, @p site is that of the call. */
#ifndef HAFT_HANDLEMEM_SLOW_H
#define HAFT_HANDLEMEM_SLOW_H

#include "handlemem/table.h"

/* Undoes the pop of a haft_object_try_alloc that failed, and allocates. With tracing, @p site is
 * that of the call, and @p call may be NULL. */
void *haft_alloc_slowly(haft_table *table, haft_handle *handle, haft_site_id site,
                        const haft_call *call);

/* Frees any object, and reports any bad handle. With tracing, @p call may be NULL. */
haft_status haft_free_slowly(haft_table *table, haft_handle handle, haft_site_id site,
                             const haft_call *call);

/* Checks, poisons and frees a slot that the caller has claimed, in a shared table or among the
 * direct objects. Returns HAFT_OK. */
haft_status haft_free_claimed(haft_table *table, haft_handle handle, haft_site_id site);

/* Frees objects that the caller has just allocated and shown to nobody. No destructor runs, and
 * they do not count as allocations. */
void haft_free_unseen(haft_table *table, size_t count, const haft_handle *handles,
                      haft_site_id site);

/* haft_handle_check, for a caller that holds the table's lock. */
haft_status haft_diagnose(haft_table *table, haft_handle handle);

typedef enum haft_action {
    HAFT_ACTION_USE,
    HAFT_ACTION_FREE,
    HAFT_ACTION_RETAIN,
    HAFT_ACTION_RELEASE,
} haft_action;

/* As a reason: the handle did not resolve, and haft_refuse is to find out why. */
#define HAFT_UNRESOLVED HAFT_ERR_NOT_FOUND

/* Reports that @p action was refused, and returns why. */
haft_status haft_refuse(haft_table *table, haft_handle handle, haft_action action,
                        haft_status reason, haft_site_id site);

#endif
