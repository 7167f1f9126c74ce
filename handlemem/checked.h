/* What a checked table does beyond a plain one: with tracing, sites, red zones, poison and the
 * event log; under Valgrind or AddressSanitizer, their annotations. */
#ifndef HAFT_HANDLEMEM_CHECKED_H
#define HAFT_HANDLEMEM_CHECKED_H

#include "finding/leaks.h"
#include "handlemem/table.h"
#include "trmem/poison.h"

_Static_assert(HAFT_RED_ZONE == HAFT_GRAIN, "a red zone is checked as one grain");

HAFT_INLINE bool haft_red_zones_are_intact(const char *object, size_t size)
{
    return haft_is_undamaged(haft_damage_at(object - HAFT_RED_ZONE) |
                             haft_damage_at(object + size));
}

/* Whether a freed object is poison from byte @p kept on, and so are its red zones. With kept bytes,
 * at least a grain must follow them. */
HAFT_INLINE bool haft_freed_object_is_intact(const char *object, size_t kept, size_t size,
                                             bool may_call)
{
    const char *start = object - HAFT_RED_ZONE;
    if (haft_unlikely(kept)) {
        if (!haft_word_is_poison(start) || !haft_word_is_poison(start + sizeof(uint64_t)))
            return false;
        start = object + kept;
    }
    return haft_is_poison(start, (size_t)(object + size + HAFT_RED_ZONE - start), may_call);
}

/* For a slot that the caller has taken and not yet made live; with no lock held. */
void haft_checked_begin(haft_table *table, haft_slot_place place, haft_site_id site);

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

/* Takes a traced object off the live ones in the findings file. */
void haft_checked_count_free(const haft_table *table, const haft_history *history);

/* The rest need the table's lock. */

/* Counts a retain, or with a negative @p change a release, at @p site. */
void haft_checked_tally(haft_history *history, haft_site_id site, int change);
void haft_checked_list_tallies(const haft_history *history, haft_leaks *leaks);
void haft_checked_forget_tallies(haft_history *history);

/* Checks the red zones and poison of a page that no other thread is using. With @p discarding, the
 * poison is about to be lost. */
void haft_checked_validate(const haft_table *table, haft_page *page, bool discarding);

#endif
