/* What a checked table does beyond a plain one: with tracing, sites, red zones, poison and the
 * event log; under Valgrind or AddressSanitizer, their annotations. */
#ifndef HAFT_HANDLEMEM_CHECKED_H
#define HAFT_HANDLEMEM_CHECKED_H

#include "finding/leaks.h"
#include "handlemem/table.h"

/* For a slot that the caller has taken and not yet made live; with no lock held. */
void haft_checked_begin(haft_table *table, haft_slot_place place, haft_site_id site);

/* The part of that which starts a traced object's history. */
static inline void haft_checked_created(haft_history *history, uint64_t number, haft_site_id site)
{
    history->poisoned = false;
    haft_poke(&history->number, number);
    haft_history_note(&history->created, site);
    haft_history_note(&history->freed, HAFT_SITE_UNKNOWN);
}

/* Right after the caller has claimed a traced slot, whose user freed it at @p freed. */
static inline void haft_checked_claimed(haft_history *history, haft_handle handle,
                                        haft_site_id freed)
{
    haft_history_note(&history->last_created, haft_history_site(&history->created));
    haft_history_note(&history->last_freed, freed);
    haft_poke(&history->last_handle, handle);
}

/* Later, after the object's destructor. */
void haft_checked_end(haft_table *table, haft_slot_place place, haft_site_id site);

/* At the end of a table: forgets its live objects, and tells Valgrind that they are lost. Returns
 * whether it had any to tell of. */
bool haft_checked_lose(haft_table *table);

/* The rest need the table's lock. */

/* Counts a retain, or with a negative @p change a release, at @p site. */
void haft_checked_tally(haft_history *history, haft_site_id site, int change);
void haft_checked_list_tallies(const haft_history *history, haft_leaks *leaks);

/* Checks the red zones and poison of a page that no other thread is using. With @p discarding, the
 * poison is about to be lost. */
void haft_checked_validate(const haft_table *table, haft_page *page, bool discarding);

#endif
