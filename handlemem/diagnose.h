/* Why a handle does not resolve, and the findings that say so. */
#ifndef HAFT_HANDLEMEM_DIAGNOSE_H
#define HAFT_HANDLEMEM_DIAGNOSE_H

#include "handlemem/table.h"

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
