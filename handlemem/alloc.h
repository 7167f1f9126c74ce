/* The slow path of allocation. */
#ifndef HAFT_HANDLEMEM_ALLOC_H
#define HAFT_HANDLEMEM_ALLOC_H

#include "handlemem/table.h"

/* Undoes the pop of a haft_object_try_alloc that failed, and allocates. With tracing, @p site is
 * that of the call, and @p call may be NULL. */
void *haft_alloc_slowly(haft_table *table, haft_handle *handle, haft_site_id site,
                        const haft_call *call);

#endif
