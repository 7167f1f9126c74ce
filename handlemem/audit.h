/* Looking at all of a table's objects. */
#ifndef HAFT_HANDLEMEM_AUDIT_H
#define HAFT_HANDLEMEM_AUDIT_H

#include <haft/handlemem.h>

#include "finding/leaks.h"

/* Adds a traced table's live objects to @p leaks. */
void haft_table_list_live(haft_table *table, haft_leaks *leaks);

/* With HAFT_FAIL_ON_LEAK, reports the live objects of an untraced table by their number. */
uint64_t haft_table_report_count(haft_table *table);

/* Reports that the table is full and, with tracing, which sites hold most of it. */
void haft_report_full(haft_table *table, haft_site_id site);

#endif
