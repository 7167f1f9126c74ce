/* Thread caches. Each thread keeps free slots of its own in every table that it uses, so the common
 * allocation touches no shared line. Slots move to and from the pool a batch at a time.
 *
 * A cache is changed in three ways: by its thread inline, as handlemem_inline.h describes; by its
 * thread inside a section, while it is armed; and by anyone under the table's lock. */
#ifndef HAFT_HANDLEMEM_CACHE_H
#define HAFT_HANDLEMEM_CACHE_H

#include "base/section.h"
#include "base/step.h"
#include "finding/record/totals.h"
#include "handlemem/table.h"

enum {
    HAFT_CACHE_ENTRIES = 176, /* with the end mark */
    HAFT_GROUP = 4,           /* a batch announces this many frees at once */
    /* Cache 0 would look unowned. Cache 1 serves, under the lock, the threads that have none. */
    HAFT_COMMON_CACHE = 1,
    HAFT_FIRST_THREAD_CACHE = 2,
    /* The page before the caches, and cache 0, take the stray entries of no_cache. */
    HAFT_CACHES_START = 2 * HAFT_CACHE_SIZE,
    /* An inbox holds this many outboxes. Emptying a full one costs a barrier on all threads. */
    HAFT_INBOX_BATCHES = 32,
    /* Slots that are used together are spent together. So many are worth the lock, to have them
     * replaced at once; fewer wait in the outbox. */
    HAFT_LONG_RUN = 24,
    /* See lane.c. */
    HAFT_LANE_LENGTH = HAFT_INBOX_BATCHES * HAFT_OUTBOX_ENTRIES,
    HAFT_LANE_DRIFT = 2 * HAFT_OUTBOX_ENTRIES,
    HAFT_LANE_SLACK = 2 * HAFT_OUTBOX_ENTRIES,
    HAFT_HANDLES_IN_LINE = 64 / sizeof(haft_handle),
    /* So many claims in a row make their sender a partner. That and the parting each empty all
     * caches, which these claims' compare-and-swaps outweigh ten times. */
    HAFT_PARTNER_STREAK = 16384,
};

/* In an entry's word: taking it may set a new peak. It also puts the word above every limit. */
#define HAFT_ENTRY_PEAK (UINT64_C(1) << 63)
#define HAFT_ENTRY_NONE (UINT64_C(1) << 62)

/* The view's owner while the cache has a partner. It matches no state. */
#define HAFT_OWNER_BARRED HAFT_ENTRY_NONE

typedef struct haft_cache {
    haft_cache_entry entries[HAFT_CACHE_ENTRIES];
    /* Words on their way out: slots whose generation wraps, and claimed ones of other caches. */
    uint64_t outbox[HAFT_OUTBOX_ENTRIES];

    haft_cache_view view;
    uint64_t owner;  /* the high half of the states that it issues; 0 until it is attached */
    uint64_t limit;  /* the view's, when that is not lowered */
    uint32_t bottom; /* the end of the entries; less than the capacity once some were taken */
    _Atomic uint32_t quarantine_count;
    haft_cache_entry *quarantine, *quarantine_end;
    haft_cache_entry *quarantine_oldest; /* NULL until it is full */
    haft_site_cache *sites; /* its thread's; NULL unless the paths in fast.c may use this cache */
    haft_tally *tally;      /* its thread's, if objects are counted in the findings file */
    int64_t slots;          /* the table's live objects plus what this holds, as far as it knows */
    _Atomic uint64_t peak;

    /* Only under the table's lock, where other threads write too. */
    _Alignas(128) uint32_t inbox_count;
    uint32_t allocations_reported;
    int64_t held_reported;
    const haft_thread *thread;
    struct haft_cache *next;
    const struct haft_cache *sender; /* of the latest claims */
    uint32_t streak;                 /* how many that has sent in a row */
    uint8_t partings;                /* partnerships in a row that ended too soon to pay */
    bool overflowed;                 /* since it last ran empty */
    bool may_be_busy; /* disarmed, but its thread has not yet been seen outside a section */
    uint32_t capacity;
    /* The owner's end of the lane, which needs no lock; see lane.c. */
    _Atomic uint32_t head;
    uint32_t lane_counted; /* the lane's length when `slots` was last right */

    /* The only cache that may free this one's objects, or NULL. It changes under the lock, while no
     * cache is armed. */
    _Alignas(64) const struct haft_cache *partner;
    haft_handle *inbox; /* its objects that other threads have claimed */
    _Atomic uint32_t tail, lane_reported;
    uint32_t head_seen; /* by the partner */
} haft_cache;

static inline haft_cache *haft_cache_numbered(haft_table *table, uint32_t number)
{
    return (haft_cache *)((char *)table + HAFT_CACHES_START) + number;
}

/* The calling thread's cache, attached or not. If the thread has none, only the view and what
 * follows that are there, and read as in a cache that is not attached. */
static inline haft_cache *haft_cache_at_hand(haft_table *table)
{
    return (haft_cache *)((char *)haft_cache_of(table) - offsetof(haft_cache, view));
}

/* The same, or NULL if the thread has none. */
static inline haft_cache *haft_cache_own(haft_table *table)
{
    return haft_unlikely(haft_cache_offset_now() == offsetof(haft_table, no_cache))
               ? NULL
               : haft_cache_at_hand(table);
}

/* The cache that allocated the object whose state is @p live, in an owned table. */
static inline haft_cache *haft_cache_owning(haft_table *table, uint64_t live)
{
    return haft_cache_numbered(table, (uint32_t)(live >> 32));
}

static inline bool haft_cache_is_armed(const haft_cache *cache)
{
    return haft_word_load(&cache->view.armed_limit) != 0;
}

static inline bool haft_cache_is_elsewhere(const haft_cache *cache)
{
    return cache->thread && cache->thread != haft_this_thread;
}

/* The index of the top entry. During a pop that will fail, it may be past the bottom. */
static inline uint32_t haft_cache_top(const haft_cache *cache)
{
    /* Acquire: pairs with the release of a push. */
    const uint64_t top = __atomic_load_n(&cache->view.top, __ATOMIC_ACQUIRE);
    return (uint32_t)(top % HAFT_CACHE_SIZE / sizeof(haft_cache_entry));
}

/* By its own thread only, or when that has ended. */
static inline void haft_cache_move_top(haft_cache *cache, uint64_t amount)
{
    /* Release: pairs with haft_cache_top. */
    __atomic_store_n(&cache->view.top, __atomic_load_n(&cache->view.top, __ATOMIC_RELAXED) + amount,
                     __ATOMIC_RELEASE);
}

static inline uint32_t haft_outbox_count(const haft_cache *cache)
{
    return __atomic_load_n(&cache->view.outbox_count, __ATOMIC_RELAXED);
}

static inline void haft_outbox_set_count(haft_cache *cache, uint32_t count)
{
    __atomic_store_n(&cache->view.outbox_count, count, __ATOMIC_RELAXED);
}

/* How many of @p count words, from the first on, have the same owner. */
static inline uint32_t haft_run_of_one_owner(const uint64_t *words, uint32_t count)
{
    enum {
        BLOCK = 16 /* a loop of fixed length is vectorised */
    };
    uint32_t run = 0;
    for (; run + BLOCK <= count; run += BLOCK) {
        uint64_t differences = 0;
        for (size_t i = 0; i < BLOCK; i++)
            differences |= (words + run)[i] ^ words[0];
        if (differences >> 32)
            break;
    }
    while (run < count && words[run] >> 32 == words[0] >> 32)
        run++;
    return run;
}

static inline int64_t haft_cache_held(const haft_cache *cache)
{
    const uint32_t top = haft_cache_top(cache);
    return (top < cache->bottom ? cache->bottom - top : 0) + haft_outbox_count(cache) +
           haft_peek(&cache->quarantine_count);
}

/* Slots in a lane still count as out of the pool. */
static inline uint32_t haft_cache_lane_length(const haft_cache *cache)
{
    /* Acquire, twice: pairs with the releases in lane.c. */
    const uint32_t head = atomic_load_explicit(&cache->head, memory_order_acquire);
    return atomic_load_explicit(&cache->tail, memory_order_acquire) - head;
}

static inline bool haft_cache_has_room(const haft_table *table, const haft_cache *cache)
{
    return haft_cache_top(cache) > 0 && haft_outbox_count(cache) < table->layout.outbox_capacity;
}

/* Writes the entry that the next push will fill. */
static inline void haft_cache_announce(haft_cache *cache, uint64_t word)
{
    /* Release: pairs with a thread that reads the announcement. */
    __atomic_store_n(&cache->entries[haft_cache_top(cache) - 1].word, word, __ATOMIC_RELEASE);
    atomic_signal_fence(memory_order_seq_cst); /* pairs with the barrier on all threads */
}

static inline void haft_cache_push(haft_cache *cache, uint64_t word, haft_state *state)
{
    const uint64_t top = __atomic_load_n(&cache->view.top, __ATOMIC_RELAXED);
    haft_cache_entry *const entry = (haft_cache_entry *)((char *)cache + top % HAFT_CACHE_SIZE) - 1;
    /* Release, twice: pairs with the acquires of a thread that looks into this cache. */
    __atomic_store_n(&entry->word, word, __ATOMIC_RELEASE);
    entry->state = (uint64_t *)state;
    __atomic_store_n(&cache->view.top, top - sizeof *entry, __ATOMIC_RELEASE);
}

/* Adds a free slot of a shared table: to the quarantine if there is one, and then the oldest slot
 * in that goes to the entries. */
HAFT_INLINE void haft_cache_add(haft_cache *cache, haft_cache_entry entry)
{
    haft_cache_entry *oldest = cache->quarantine_oldest;
    if (haft_likely(oldest)) {
        haft_cache_push(cache, oldest->word, (haft_state *)oldest->state);
        *oldest++ = entry;
        if (haft_unlikely(oldest == cache->quarantine_end))
            oldest = cache->quarantine;
        cache->quarantine_oldest = oldest;
    } else if (cache->quarantine) {
        const uint32_t count = haft_peek(&cache->quarantine_count);
        cache->quarantine[count] = entry;
        haft_poke(&cache->quarantine_count, count + 1);
        if (&cache->quarantine[count + 1] == cache->quarantine_end)
            cache->quarantine_oldest = cache->quarantine;
    } else {
        haft_cache_push(cache, entry.word, (haft_state *)entry.state);
    }
}

/* Enters a section, if the calling thread's cache is armed; otherwise returns NULL. */
HAFT_INLINE haft_cache *haft_cache_try_enter(haft_table *table)
{
    haft_cache *const cache = haft_cache_own(table);
    if (haft_unlikely(!cache || !haft_section_try(haft_this_thread)))
        return NULL;
    if (haft_likely(haft_cache_is_armed(cache)))
        return cache;
    haft_section_leave_quietly(haft_this_thread);
    return NULL;
}

/* Whether the table is owned, and its view finds its states. */
static inline bool haft_claims_are_quick(const haft_table *table)
{
    return !table->layout.shared && haft_view_is_whole(&table->view);
}

/* Claims up to @p count objects of other owners in such a table, as long as that needs no lock.
 * Returns how many. */
HAFT_INLINE size_t haft_claims_make(haft_table *table, size_t count, const haft_handle *handles)
{
    haft_cache *const cache = haft_cache_try_enter(table);
    if (haft_unlikely(!cache))
        return 0;
    const haft_table_view view = table->view;
    const uint64_t owner = cache->owner;
    const uint32_t sent = haft_outbox_count(cache);
    const size_t most = haft_min(count, table->layout.outbox_capacity - sent);
    size_t done = 0;
    for (; done < most; done++) {
        const haft_handle handle = handles[done];
        haft_state *const state = haft_view_state(&view, handle);
        const uint64_t word = haft_peek(state);
        if (haft_unlikely((haft_handle)word != handle) || haft_unlikely(word == (owner | handle)))
            break;
        HAFT_STEP("free: read");
        const haft_cache *const partner = haft_cache_owning(table, word)->partner;
        if (partner == cache) {
            haft_poke(state, haft_state_claimed(word));
            cache->view.served = word - handle;
        } else if (haft_unlikely(partner) || haft_unlikely(!haft_state_claim(state, word))) {
            break;
        }
        cache->outbox[sent + done] = word;
    }
    haft_outbox_set_count(cache, sent + (uint32_t)done);
    haft_section_leave_quietly(haft_this_thread);
    return done;
}

/* Makes the @p count entries before the top part of the caller's cache. */
void haft_cache_adopt(haft_cache *cache, uint32_t count);

/* Notes a new peak, and lets through inline the entries that cannot set another. */
void haft_cache_note_peak(haft_cache *cache);

HAFT_INLINE bool haft_cache_is_spent(const haft_table *table, const haft_cache *cache,
                                     uint32_t index)
{
    return (cache->entries[index].word & ~HAFT_ENTRY_PEAK) + table->view.generation_step >=
           cache->limit;
}

/* Takes the top entry that has a generation left, and moves those above it to the outbox. False if
 * that needs an exchange first; no entry has moved then. */
HAFT_INLINE bool haft_cache_pop(const haft_table *table, haft_cache *cache, uint64_t *word)
{
    const uint32_t first = haft_cache_top(cache), bottom = cache->bottom;
    uint32_t top = first, sent = haft_outbox_count(cache);
    for (;; top++) {
        if (haft_unlikely(top >= bottom))
            return false;
        if (!haft_cache_is_spent(table, cache, top))
            break;
        const bool long_run = top == first + 1 && first + HAFT_LONG_RUN < bottom &&
                              haft_cache_is_spent(table, cache, first + HAFT_LONG_RUN);
        if (long_run || haft_unlikely(sent >= table->layout.outbox_capacity))
            return false;
        cache->outbox[sent++] = cache->entries[top].word & ~HAFT_ENTRY_PEAK;
    }
    const uint64_t entry = cache->entries[top].word;
    *word = (entry & ~HAFT_ENTRY_PEAK) + table->view.generation_step;
    haft_outbox_set_count(cache, sent);
    haft_cache_move_top(cache, (top - first) * sizeof *cache->entries + HAFT_CACHE_POP);
    if (entry & HAFT_ENTRY_PEAK)
        haft_cache_note_peak(cache);
    return true;
}

/* The rest need the table's lock. */

/* Lets the caller use its cache again after a reclaim; without the lock too, once none runs. */
void haft_cache_arm(const haft_table *table, haft_cache *cache);

/* Reports a cache's counts to the table. The caller is its thread, or has disarmed it. */
void haft_cache_settle(haft_table *table, haft_cache *cache);

/* The part of that which a partner may report too. */
void haft_cache_report_lane(haft_table *table, haft_cache *cache);

/* The allocations so far, with those not yet reported. */
uint64_t haft_caches_allocations(const haft_table *table);

#endif
