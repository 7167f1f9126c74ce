/* The record of an allocation that the system refused. These functions keep errno, and the caller
 * holds no lock. They work when no memory is left, though the site may then be lost. */
#ifndef HAFT_FINDING_RECORD_REFUSAL_H
#define HAFT_FINDING_RECORD_REFUSAL_H

#include "finding/site/site.h"

/* Records a refusal of @p bytes of a @p kind of memory, and creates the findings file for it. One
 * refusal is kept: the latest, unless that only follows from a larger one just before. */
void haft_refusal_note(uint64_t bytes, const char *kind, haft_site_id site, bool is_reservation);

/* Says that the program took another block in place of the refused one. */
void haft_refusal_replace(void);

/* Forgets a refusal of @p kind, since the same request has now succeeded. */
void haft_refusal_withdraw(const char *kind);

#endif
