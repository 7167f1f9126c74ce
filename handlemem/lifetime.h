/* The steps of ending tables, before and after their leak audit. */
#ifndef HAFT_HANDLEMEM_LIFETIME_H
#define HAFT_HANDLEMEM_LIFETIME_H

#include "handlemem/tables.h"

/* For tables that no other thread uses: takes back what the caches hold, which reports any racing
 * frees still unseen, and checks red zones and poison. */
void haft_tables_settle(const haft_table_choice *choice);

/* Destroys the tables. Their live objects are reported only to Valgrind. */
void haft_tables_release(const haft_table_choice *choice);

#endif
