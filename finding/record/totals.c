/* The shared totals, and the threads' tallies that feed them.
 *
 * Each figure is kept in private memory and copied to the file when it changes. So a total needs no
 * record until it holds something, and a forked child can go on from its parent's figures. */
#include "finding/record/totals.h"

#include "base/lock.h"
#include "base/options.h"
#include "base/pages.h"
#include "base/thread.h"
#include "finding/record/event_log_clock.h"
#include "finding/record/store.h"
#include "finding/record/vitals.h"
#include "finding/site/intern.h"

#include <errno.h>

enum {
    /* A thread keeps back at most this share of the peak, within these bounds. That is also the
     * most by which it can make the peak wrong. */
    SLACK_SHARE = 128,
    LEAST_SLACK = 1 << 10,
    MOST_SLACK = 256 << 10,
    /* Makes a busy thread whose heap is level take steps too. */
    TURNOVER = 4 << 20,
    FIRST_STEP_NS = 1000000,
};

typedef struct total {
    const char *kind;
    haft_site_id site;
    uint32_t number; /* in the file, or 0 */
    haft_total_record figures;
    int64_t remembered_bytes;
    haft_total_record *saved;
    haft_history_record *history;
    struct total *older;
} total;

typedef struct thread_tally {
    haft_tally tally;
    uint32_t used_count;
    struct {
        total *total;
        uint32_t place;
    } used[HAFT_PENDING_PLACES / 2];
    haft_pending_entry unsaved[HAFT_PENDING_PLACES]; /* the entries, while there is no file */
} thread_tally;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_HEAP);
static _Atomic(total *) newest;

static struct {
    bool whole_heap;
    uint64_t sample_interval;
    int64_t idle_bytes;
    haft_totals_look *look;
    _Atomic(total *) *by_site; /* spares a compiler, with its many stacks, 3% in look-ups */
    haft_amount live;
    int64_t peak_bytes;
    uint64_t peak_number;
    _Atomic int64_t below_peak;
} heap = {.peak_number = 1};

/* What belongs to the file; a forked child starts without it. */
static struct {
    bool open;
    int64_t inherited_bytes;
    uint32_t total_count;
    haft_heap_record *heap;
    uint64_t origin_ns; /* the monotonic clock when the file was started */
    uint64_t next_step;
    _Atomic uint64_t step_due_ns;
} file;

/* A reader in another process may load the word at any moment. */
#define PUBLISH(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)

static bool matches(const void *record, const void *key)
{
    const total *const a = record, *const b = key;
    return a->kind == b->kind && a->site == b->site;
}

static bool fill(void *record, const void *key, uint32_t id)
{
    (void)id;
    total *const added = record;
    *added = *(const total *)key;
    added->older = atomic_load(&newest);
    atomic_store(&newest, added);
    return true;
}

static total *total_of(const char *kind, haft_site_id site)
{
    static haft_intern_type totals = {.matches = matches, .fill = fill};
    const total key = {.kind = kind, .site = site};
    total *found = heap.by_site ? atomic_load(&heap.by_site[site]) : NULL;
    if (found && found->kind == kind)
        return found;
    found = (total *)haft_intern(&totals, haft_mix((uintptr_t)kind + site), &key, sizeof key);
    if (heap.by_site)
        atomic_store(&heap.by_site[site], found);
    return found;
}

static void save(total *each)
{
    if (each->saved || !file.open || !haft_store_site(each->site, &each->figures.site))
        return;
    each->saved = haft_store_append(HAFT_RECORD_TOTAL, &each->figures, sizeof each->figures, NULL,
                                    each->kind);
    if (each->saved)
        PUBLISH(each->number, ++file.total_count);
}

static void change_total(total *each, haft_amount change, int64_t untouched_bytes)
{
    haft_total_record *const figures = &each->figures;
    figures->at_peak = haft_total_at_peak(figures, heap.peak_number);
    figures->peak_number = heap.peak_number;
    figures->live.bytes += change.bytes;
    figures->live.blocks += change.blocks;
    figures->untouched_bytes += untouched_bytes;
    heap.live.bytes += change.bytes;
    heap.live.blocks += change.blocks;
    save(each);
    if (!each->saved)
        return;
    /* In this order, haft_total_at_peak is right after each store. */
    PUBLISH(each->saved->at_peak.bytes, figures->at_peak.bytes);
    PUBLISH(each->saved->at_peak.blocks, figures->at_peak.blocks);
    PUBLISH(each->saved->peak_number, figures->peak_number);
    PUBLISH(each->saved->live.bytes, figures->live.bytes);
    PUBLISH(each->saved->live.blocks, figures->live.blocks);
    PUBLISH(each->saved->untouched_bytes, figures->untouched_bytes);
}

static uint64_t file_time(void)
{
    return haft_max(haft_log_nanoseconds(CLOCK_MONOTONIC) - file.origin_ns, 1);
}

static void open_file(void)
{
    const bool create =
        heap.whole_heap && heap.live.bytes - file.inherited_bytes >= heap.idle_bytes;
    const haft_store_header *const header = haft_store_header_get(create);
    if (!header)
        return;
    file.open = true;
    file.origin_ns = haft_log_nanoseconds(CLOCK_MONOTONIC) -
                     (haft_log_nanoseconds(CLOCK_REALTIME) - header->started_ns);
    if (heap.whole_heap)
        file.heap = haft_store_append(HAFT_RECORD_HEAP, NULL, sizeof *file.heap, NULL, NULL);
    if (file.heap)
        PUBLISH(file.heap->sample_interval, heap.sample_interval);
    for (total *each = newest; each; each = each->older)
        if (each->figures.peak_number)
            save(each);
}

/* Ends a series of changes. Only here can the heap reach a peak. */
static void publish_heap(void)
{
    const bool new_peak = heap.live.bytes > heap.peak_bytes;
    if (new_peak) {
        heap.peak_bytes = heap.live.bytes;
        heap.peak_number++;
    }
    haft_poke(&heap.below_peak, heap.peak_bytes - heap.live.bytes);
    if (!file.open)
        open_file();
    if (!file.heap)
        return;
    if (new_peak)
        PUBLISH(file.heap->peak_ns, file_time());
    PUBLISH(file.heap->peak_bytes, heap.peak_bytes);
    PUBLISH(file.heap->peak_number, heap.peak_number);
    PUBLISH(file.heap->live.bytes, heap.live.bytes);
    PUBLISH(file.heap->live.blocks, heap.live.blocks);
}

static void record_step(total *each, uint64_t place)
{
    if (!each->history && each->saved && each->figures.live.bytes >= HAFT_HISTORY_LEAST_BYTES)
        each->history =
            haft_store_append(HAFT_RECORD_HISTORY, &(haft_history_record){.total = each->number},
                              sizeof *each->history, NULL, NULL);
    if (each->history)
        PUBLISH(each->history->live_bytes[place], each->figures.live.bytes);
}

/* Step n lies in place n modulo the number of places, which is odd. Each time that the places are
 * full, the stride of n and the time between steps double; the new steps then overwrite exactly
 * every other old one, so nothing is ever moved. Time in which nothing is allocated is skipped. */
static void take_step(void)
{
    const uint64_t place = file.next_step % HAFT_HISTORY_STEPS, now = file_time();
    const uint64_t began = haft_log_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    struct haft_history_step *const step = &file.heap->steps[place];
    PUBLISH(step->time_ns, 0);
    for (total *each = newest; each; each = each->older)
        record_step(each, place);
    PUBLISH(step->live_bytes, heap.live.bytes);
    PUBLISH(step->resident_bytes, haft_store_resident_bytes());
    PUBLISH(file.heap->resident_bytes, step->resident_bytes);
    PUBLISH(step->time_ns, now);

    uint64_t stride = 1;
    while (haft_round_up(file.next_step + 1, stride) >= stride * HAFT_HISTORY_STEPS)
        stride *= 2;
    file.next_step = haft_round_up(file.next_step + 1, stride);
    /* With many totals a step is slow, and may take only a fiftieth of the time. That is processor
     * time: a thread that was descheduled here must not stop the history for fifty times as long.
     */
    const uint64_t cost = haft_log_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - began;
    const uint64_t pause = haft_max(stride * FIRST_STEP_NS, 50 * cost);
    haft_poke(&file.step_due_ns, file.origin_ns + now + pause);
}

static bool step_is_due(void)
{
    return haft_log_nanoseconds(CLOCK_MONOTONIC) >= haft_peek(&file.step_due_ns);
}

static void step(bool even_if_early)
{
    heap.look(false);
    haft_lock_take(&lock);
    if (file.heap && (even_if_early || step_is_due()))
        take_step();
    haft_lock_drop(&lock);
}

static void add_entries(thread_tally *own)
{
    for (uint32_t i = 0; i < own->used_count; i++) {
        haft_pending_entry *const entry = &own->tally.entries[own->used[i].place];
        const haft_amount change = entry->change;
        PUBLISH(entry->total, 0);
        *entry = (haft_pending_entry){0};
        if (change.bytes || change.blocks)
            change_total(own->used[i].total, change, 0);
    }
    own->used_count = 0;
}

void haft_tally_flush(haft_tally *tally)
{
    thread_tally *const own = (thread_tally *)tally;
    const int saved_errno = errno;
    if (heap.whole_heap && tally->room > tally->most_room / 2)
        heap.look(true);
    haft_lock_take(&lock);
    add_entries(own);
    publish_heap();
    if (file.open && tally->entries == own->unsaved) {
        haft_pending_record *const record =
            haft_store_append(HAFT_RECORD_PENDING, NULL, sizeof *record, NULL, NULL);
        tally->entries = record ? record->entries : own->unsaved;
    }
    const uint64_t share = (uint64_t)heap.peak_bytes / SLACK_SHARE;
    /* Without a peak to find, the entries in the file say it all. */
    tally->room = heap.whole_heap ? (int64_t)haft_min(haft_max(share, LEAST_SLACK), MOST_SLACK)
                                  : INT64_MAX / 4;
    tally->most_room = 2 * tally->room;
    tally->turnover = heap.whole_heap ? TURNOVER : INT64_MAX;
    const bool has_history = file.heap;
    haft_lock_drop(&lock);
    if (has_history && step_is_due())
        step(false);
    errno = saved_errno;
}

/* The entry of a kind and site, by linear probing; NULL without memory. */
static haft_pending_entry *entry_of(thread_tally *own, const char *kind, haft_site_id site)
{
    if (own->used_count == HAFT_COUNT_OF(own->used))
        haft_tally_flush(&own->tally);
    haft_pending_entry *const entries = own->tally.entries;
    uint32_t place = site % HAFT_PENDING_PLACES;
    /* An odd stride, since neighbouring sites are often busy together. */
    for (; entries[place].writer_kind; place = (place + 197) % HAFT_PENDING_PLACES)
        if (entries[place].writer_site == site && entries[place].writer_kind == (uintptr_t)kind)
            return &entries[place];

    const int saved_errno = errno;
    total *const found = total_of(kind, site);
    /* Most stacks of a whole heap hold nothing for long, and are saved only when a flush finds
     * that they do. */
    if (found && !heap.whole_heap && !__atomic_load_n(&found->number, __ATOMIC_RELAXED)) {
        haft_lock_take(&lock);
        save(found);
        haft_lock_drop(&lock);
    }
    errno = saved_errno;
    if (!found)
        return NULL;
    own->used[own->used_count].total = found;
    own->used[own->used_count++].place = place;
    entries[place].writer_kind = (uintptr_t)kind;
    entries[place].writer_site = site;
    PUBLISH(entries[place].total, __atomic_load_n(&found->number, __ATOMIC_RELAXED));
    return &entries[place];
}

void haft_tally_change(haft_tally *tally, const char *kind, haft_site_id site, haft_amount change)
{
    thread_tally *const own = (thread_tally *)tally;
    /* The file may have been created since. */
    if (!heap.whole_heap && tally->entries == own->unsaved && haft_store_header_get(false))
        haft_tally_flush(tally);
    haft_pending_entry *const entry = entry_of(own, kind, site);
    if (!entry)
        return;
    entry->change.bytes += change.bytes;
    entry->change.blocks += change.blocks;
    tally->room -= change.bytes;
    if (tally->room < 0 || tally->room > tally->most_room)
        haft_tally_flush(tally);
}

void haft_totals_change(const char *kind, haft_site_id site, haft_amount change,
                        int64_t untouched_bytes)
{
    const int saved_errno = errno;
    total *const found = total_of(kind, site);
    haft_lock_take(&lock);
    if (found)
        change_total(found, change, untouched_bytes);
    publish_heap();
    haft_lock_drop(&lock);
    errno = saved_errno;
}

int64_t haft_totals_below_peak(void)
{
    return haft_peek(&heap.below_peak);
}

void haft_totals_remember(void)
{
    haft_lock_take(&lock);
    for (total *each = newest; each; each = each->older)
        each->remembered_bytes = each->figures.live.bytes;
    haft_lock_drop(&lock);
}

int64_t haft_totals_remembered(const char *kind, haft_site_id site)
{
    const total *const found = total_of(kind, site);
    return found ? found->remembered_bytes : 0;
}

void haft_totals_set_lost_by_runtimes(haft_amount lost)
{
    haft_lock_take(&lock);
    if (file.heap) {
        PUBLISH(file.heap->lost_by_runtimes.bytes, lost.bytes);
        PUBLISH(file.heap->lost_by_runtimes.blocks, lost.blocks);
    }
    haft_lock_drop(&lock);
}

void haft_totals_step(void)
{
    haft_tally *const tally = haft_tally_self();
    if (tally)
        haft_tally_flush(tally);
    step(true);
}

/* The child gets zeros in place of the file. What other threads had pending is lost to it. */
static void keep_own_entries(void)
{
    thread_tally *const own =
        haft_this_thread ? atomic_load(&haft_this_thread->parts[HAFT_PART_TOTALS]) : NULL;
    if (own && own->tally.entries != own->unsaved)
        memcpy(own->unsaved, own->tally.entries, sizeof own->unsaved);
}

static void forget_file_in_child(void)
{
    file = (__typeof__(file)){.inherited_bytes = heap.live.bytes};
    for (total *each = newest; each; each = each->older) {
        if (each->saved) { /* or the child would copy every page of totals */
            each->number = 0;
            each->saved = NULL;
            each->history = NULL;
        }
    }
    for (haft_thread *thread = haft_threads(); thread; thread = thread->older) {
        thread_tally *const each = atomic_load(&thread->parts[HAFT_PART_TOTALS]);
        if (each && thread != haft_this_thread)
            *each = (thread_tally){0};
        if (each)
            each->tally.entries = each->unsaved;
    }
}

static void flush_at_thread_end(haft_thread *thread, void *part)
{
    if (thread == haft_this_thread && heap.whole_heap)
        haft_tally_flush(part);
}

haft_tally *haft_tally_self(void)
{
    static const haft_part part = {HAFT_PART_TOTALS, sizeof(thread_tally), flush_at_thread_end};
    static haft_fork_hooks hooks = {
        .rank = HAFT_RANK_HEAP, .before = keep_own_entries, .in_child = forget_file_in_child};
    thread_tally *const own = *haft_option_text(HAFT_OPTION_OUT) ? haft_thread_part(&part) : NULL;
    if (own && !own->tally.entries) {
        haft_fork_watch(&hooks);
        own->tally.entries = own->unsaved;
    }
    return own ? &own->tally : NULL;
}

void haft_totals_start_heap(uint64_t sample_interval, int64_t idle_bytes, haft_totals_look *look)
{
    heap.whole_heap = true;
    if (!sample_interval && haft_address_space_limit() == UINT64_MAX)
        heap.by_site = haft_pages_map(HAFT_SITE_LIMIT * sizeof *heap.by_site, 0);
    heap.sample_interval = sample_interval;
    heap.idle_bytes = idle_bytes;
    heap.look = look;
}
