/* Live bytes and blocks by kind and site, kept in the findings file so that they outlast any end of
 * the process. A thread counts in a table of its own, which lies in the file too, and adds that to
 * the shared totals now and then. Callers may be in a section, and hold locks below HAFT_RANK_HEAP.
 * errno is kept. */
#ifndef HAFT_FINDING_RECORD_TOTALS_H
#define HAFT_FINDING_RECORD_TOTALS_H

#include "base/common.h"
#include "finding/record/totals_format.h"
#include "finding/site/site.h"

/* One thread's counting. */
typedef struct haft_tally {
    haft_pending_entry *entries;
    int64_t room;      /* the totals are updated when this many more bytes are live, */
    int64_t most_room; /* or when frees have raised `room` above this, */
    int64_t turnover;  /* or when this many more have been allocated, freed or not */
} haft_tally;

/* The calling thread's tally, which stays valid until the thread ends. NULL without HAFT_OUT or
 * without memory; nothing is counted then. */
haft_tally *haft_tally_self(void);

/* Any change, for the functions below. */
void haft_tally_change(haft_tally *tally, const char *kind, haft_site_id site, haft_amount change);

/* Adds the tally to the totals. */
void haft_tally_flush(haft_tally *tally);

/* Follows each change of an entry. */
static inline void haft_tally_note_room(haft_tally *tally, int64_t bytes)
{
    tally->room -= bytes;
    tally->turnover -= bytes > 0 ? bytes : 0;
    if (haft_unlikely((tally->room | tally->turnover) < 0 || tally->room > tally->most_room))
        haft_tally_flush(tally);
}

/* Counts a change if its entry is at hand, and calls nothing. That is all it takes for the file to
 * be right; the flushes of the two functions below serve only a whole heap's peak and history. */
HAFT_INLINE bool haft_tally_try(haft_tally *tally, const char *kind, haft_site_id site,
                                haft_amount change)
{
    haft_pending_entry *const entry = &tally->entries[site % HAFT_PENDING_PLACES];
    if (haft_unlikely(entry->writer_site != site) ||
        haft_unlikely(entry->writer_kind != (uintptr_t)kind))
        return false;
    entry->change.bytes += change.bytes;
    atomic_signal_fence(memory_order_seq_cst); /* or gcc uses slower vector instructions */
    entry->change.blocks += change.blocks;
    return true;
}

/* Counts one block or object. @p kind is a stored name or in static storage, and is known by its
 * address. For a free, @p created is the site of the allocation; any thread may count it. */
HAFT_INLINE void haft_tally_alloc(haft_tally *tally, const char *kind, haft_site_id created,
                                  uint64_t bytes)
{
    const haft_amount change = {(int64_t)bytes, 1};
    if (haft_unlikely(!haft_tally_try(tally, kind, created, change)))
        haft_tally_change(tally, kind, created, change);
    else if (haft_unlikely(((tally->turnover -= change.bytes) | (tally->room -= change.bytes)) < 0))
        haft_tally_flush(tally);
}

HAFT_INLINE void haft_tally_free(haft_tally *tally, const char *kind, haft_site_id created,
                                 uint64_t bytes)
{
    const haft_amount change = {-(int64_t)bytes, -1};
    if (haft_unlikely(!haft_tally_try(tally, kind, created, change)))
        haft_tally_change(tally, kind, created, change);
    else if (haft_unlikely((tally->room -= change.bytes) > tally->most_room))
        haft_tally_flush(tally);
}

/* The same for any amount. */
static inline void haft_tally_count(haft_tally *tally, const char *kind, haft_site_id site,
                                    haft_amount change)
{
    if (haft_unlikely(!haft_tally_try(tally, kind, site, change)))
        haft_tally_change(tally, kind, site, change);
    else
        haft_tally_note_room(tally, change.bytes);
}

/* Changes a total at once, together with its untouched address space. */
void haft_totals_change(const char *kind, haft_site_id site, haft_amount change,
                        int64_t untouched_bytes);

/* Which total. All but the kind and the site are 0 for the host's own blocks. */
typedef struct haft_total_key {
    const char *kind;
    haft_site_id site;
    uint16_t account, flags;
} haft_total_key;

/* The same for a total of any account. */
void haft_totals_change_in(haft_total_key key, haft_amount change, int64_t untouched_bytes);

#define HAFT_ACCOUNT_LIMIT 128

/* Opens the next account, for memory that is not the host's, and returns its number. Its figures
 * are kept in @p saved, which lies in the file. A forked child has no such accounts. */
uint16_t haft_totals_open_account(haft_heap_record *saved);

/* Lists up to @p limit totals of an account that hold most, largest first. Returns how many. */
typedef struct haft_holder {
    haft_total_key key;
    haft_amount live;
} haft_holder;
size_t haft_totals_largest(uint16_t number, haft_holder *holders, size_t limit);

/* Takes a step of the history if one is due. The caller holds no lock. */
void haft_totals_step_if_due(void);

/* Brings up to date what is counted late. It runs in the flushing thread: before each step of the
 * history, and with @p falling before a tally lowers the heap from what may be its peak. */
typedef void haft_totals_look(bool falling);

/* Makes the totals those of the whole heap, with a peak and a history; call it before any counting.
 * The findings file is then created only once the heap has grown by @p idle_bytes, unless something
 * else creates it. */
void haft_totals_start_heap(uint64_t sample_interval, int64_t idle_bytes, haft_totals_look *look);

/* If an account is about at its peak, makes what each total holds now its part of that peak. */
void haft_totals_renew_peak(uint16_t number);

/* The number, plus 1, that the file has for the site of a total; else 0. */
uint32_t haft_totals_saved_site(haft_total_key key);

/* How many more bytes the heap can hold before it reaches a new peak. */
int64_t haft_totals_below_peak(void);

/* Remembers the bytes in each total, without what is pending; and tells those of one. */
void haft_totals_remember(void);
int64_t haft_totals_remembered(const char *kind, haft_site_id site);

/* Flushes the caller's tally and takes a step of the history, due or not. */
void haft_totals_step(void);

#endif
