/* The shared totals, and the threads' tallies that feed them.
 *
 * Each figure is kept in private memory and copied to the file when it changes. So a total needs no
 * record until it holds something, and a forked child can start a file of its own. */
#include "finding/record/totals.h"

#include "base/budget.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/pages.h"
#include "base/thread.h"
#include "finding/record/schedule.h"
#include "finding/record/store.h"
#include "finding/record/vitals.h"

#include <errno.h>
#include <time.h>

enum {
    /* A thread keeps back at most this share of the peak, within these bounds. That is also the
     * most by which it can make the peak wrong. */
    SLACK_SHARE = 128,
    LEAST_SLACK = 1 << 10,
    MOST_SLACK = 1 << 20,
    /* A thread whose heap is level takes steps too, each time that it has allocated so much. The
     * amount starts afresh after a step or a deep fall, and doubles until the next. */
    LEAST_TURNOVER = 64 << 10,
    MOST_TURNOVER = 4 << 20,
    /* A thread of a whole heap changes the totals directly this often before it gets entries of its
     * own, so that a thousand quiet threads cost little memory. */
    DIRECT_CHANGES = 256,
};

/* A large program has hundreds of thousands, so they are kept small. */
typedef struct total {
    haft_total_key key;
    uint32_t number;       /* in the file, or 0 */
    uint32_t next_of_site; /* an index, or 0 */
    haft_total_record figures;
    int64_t remembered_bytes;
    haft_amount inherited; /* in a forked child: what it may free without having allocated it */
    haft_total_record *saved;
    haft_history_record *history;
    struct total *next_large; /* NULL until it has held HAFT_HISTORY_LEAST_BYTES */
} total;

typedef struct thread_tally {
    haft_tally tally;
    uint32_t direct_changes, used_count, whole_turnover;
    uint16_t used[HAFT_PENDING_PLACES / 2];          /* places of entries */
    haft_pending_entry unsaved[HAFT_PENDING_PLACES]; /* the entries, while there is no file */
} thread_tally;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_HEAP);

/* The lock guards their figures. Sites are numbered as they appear, so the totals of recent ones
 * are found in the processor's cache, which they would not be by a hash. */
static haft_intern_table totals, first_of_site;
static total end_of_large, *first_large = &end_of_large;

static total *total_at(uint32_t index)
{
    return haft_numbered(&totals, index, sizeof(total));
}

static struct {
    bool whole_heap;
    uint64_t sample_interval;
    int64_t idle_bytes;
    haft_totals_look *look;
    int64_t untouched_bytes; /* which the program may fill without another call */
    int64_t inherited_bytes; /* in all totals */
    _Atomic int64_t below_peak;
} heap;

typedef struct account {
    haft_amount live;
    int64_t peak_bytes;
    uint64_t peak_number;
    haft_heap_record *saved; /* NULL while it has no record */
} account;

static account accounts[HAFT_ACCOUNT_LIMIT] = {{.peak_number = 1}}, *const host = accounts;
static uint16_t account_count = 1;
static _Atomic uint32_t busy_tallies; /* that have entries of their own */

/* What belongs to the file; a forked child starts without it. */
static struct {
    bool open;
    int64_t inherited_bytes;
    uint32_t total_count;
    uint64_t origin_ns; /* the monotonic clock when the file was started */
    haft_schedule schedule;
    _Atomic uint64_t step_due_ns;
} file;

/* A reader in another process may load the word at any moment. */
#define PUBLISH(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)

static total *find_total(haft_total_key key)
{
    _Atomic uint32_t *const first = haft_entry_if_made(&first_of_site, key.site, sizeof *first);
    for (uint32_t index = first ? *first : 0; index; index = total_at(index)->next_of_site)
        if (memcmp(&total_at(index)->key, &key, sizeof key) == 0)
            return total_at(index);
    return NULL;
}

/* Adds it if it is new. Needs the lock. NULL without memory. */
static total *total_of(haft_total_key key)
{
    total *found = find_total(key);
    _Atomic uint32_t *const first =
        found ? NULL : haft_entry_make(&first_of_site, key.site, sizeof *first);
    const uint32_t index = totals.count + 1;
    if (first && (found = haft_entry_make(&totals, index, sizeof *found))) {
        *found = (total){.key = key, .next_of_site = *first};
        haft_poke(&totals.count, index);
        /* Release: pairs with the load in find_total. */
        atomic_store_explicit(first, index, memory_order_release);
    }
    return found;
}

static haft_total_key hosts(const char *kind, haft_site_id site)
{
    return (haft_total_key){.kind = kind, .site = site};
}

static void save(total *each)
{
    if (each->saved || !file.open)
        return;
    haft_total_record record = each->figures;
    record.account = each->key.account;
    record.flags = each->key.flags;
    if (haft_store_site(each->key.site, &record.site))
        each->saved = haft_store_append(HAFT_RECORD_TOTAL, &record, sizeof record, each->key.kind);
    if (each->saved)
        PUBLISH(each->number, ++file.total_count);
}

/* @p value, but from 0 to @p most. */
static int64_t between(int64_t value, int64_t most)
{
    return value <= 0 || most <= 0 ? 0 : value < most ? value : most;
}

/* The part of @p change that is not a free of blocks from before a fork. */
static haft_amount without_inherited(total *each, haft_amount change)
{
    const haft_amount live = each->figures.live;
    const haft_amount taken = {between(-(live.bytes + change.bytes), each->inherited.bytes),
                               between(-(live.blocks + change.blocks), each->inherited.blocks)};
    each->inherited.bytes -= taken.bytes;
    each->inherited.blocks -= taken.blocks;
    heap.inherited_bytes -= taken.bytes;
    return (haft_amount){change.bytes + taken.bytes, change.blocks + taken.blocks};
}

static void change_total(total *each, haft_amount change, int64_t untouched_bytes)
{
    if (each->inherited.bytes || each->inherited.blocks)
        change = without_inherited(each, change);
    haft_total_record *const figures = &each->figures;
    account *const sum = &accounts[each->key.account];
    figures->at_peak = haft_total_at_peak(figures, sum->peak_number);
    figures->peak_number = sum->peak_number;
    figures->live.bytes += change.bytes;
    figures->live.blocks += change.blocks;
    figures->untouched_bytes += untouched_bytes;
    heap.untouched_bytes += untouched_bytes;
    sum->live.bytes += change.bytes;
    sum->live.blocks += change.blocks;
    if (figures->live.bytes >= HAFT_HISTORY_LEAST_BYTES && !each->next_large) {
        each->next_large = first_large;
        first_large = each;
    }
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
    return haft_max(haft_nanoseconds(CLOCK_MONOTONIC) - file.origin_ns, 1);
}

static void open_file(void)
{
    const bool create =
        heap.whole_heap &&
        host->live.bytes + heap.untouched_bytes - file.inherited_bytes >= heap.idle_bytes;
    const haft_store_header *const header = haft_store_header_get(create);
    if (!header)
        return;
    file.open = true;
    file.origin_ns =
        haft_nanoseconds(CLOCK_MONOTONIC) - (haft_nanoseconds(CLOCK_REALTIME) - header->started_ns);
    if (heap.whole_heap)
        host->saved = haft_store_append(HAFT_RECORD_HEAP, NULL, sizeof *host->saved, NULL);
    if (host->saved)
        PUBLISH(host->saved->sample_interval, heap.sample_interval);
    for (uint32_t index = 1; index <= totals.count; index++)
        if (total_at(index)->figures.peak_number)
            save(total_at(index));
}

/* Ends a series of changes. Only here can an account reach a peak. */
static void publish(account *sum)
{
    const bool new_peak = sum->live.bytes > sum->peak_bytes;
    if (new_peak) {
        sum->peak_bytes = sum->live.bytes;
        sum->peak_number++;
    }
    if (sum == host) {
        haft_poke(&heap.below_peak, sum->peak_bytes - sum->live.bytes);
        haft_poke(&haft_own_resident()->heap_bound,
                  sum->live.bytes + heap.untouched_bytes + heap.inherited_bytes);
    }
    if (!file.open)
        open_file();
    if (!sum->saved)
        return;
    if (new_peak)
        PUBLISH(sum->saved->peak_ns, file_time());
    PUBLISH(sum->saved->peak_bytes, sum->peak_bytes);
    PUBLISH(sum->saved->peak_number, sum->peak_number);
    PUBLISH(sum->saved->live.bytes, sum->live.bytes);
    PUBLISH(sum->saved->live.blocks, sum->live.blocks);
}

static void record_step(total *each, uint64_t place)
{
    if (!each->history && each->saved && each->figures.live.bytes >= HAFT_HISTORY_LEAST_BYTES)
        each->history =
            haft_store_append(HAFT_RECORD_HISTORY, &(haft_history_record){.total = each->number},
                              sizeof *each->history, NULL);
    if (each->history)
        PUBLISH(each->history->live_bytes[place], each->figures.live.bytes);
}

static void take_step(uint64_t resident_bytes)
{
    const uint64_t place = haft_schedule_place(&file.schedule), now = file_time();
    const uint64_t began = haft_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    for (const account *sum = accounts; sum < accounts + account_count; sum++)
        if (sum->saved)
            PUBLISH(sum->saved->steps[place].time_ns, 0);
    for (total *each = first_large; each != &end_of_large; each = each->next_large)
        if (accounts[each->key.account].saved)
            record_step(each, place);
    for (const account *sum = accounts; sum < accounts + account_count; sum++) {
        if (!sum->saved)
            continue;
        PUBLISH(sum->saved->steps[place].live_bytes, sum->live.bytes);
        PUBLISH(sum->saved->steps[place].resident_bytes, resident_bytes);
        PUBLISH(sum->saved->resident_bytes, resident_bytes);
        PUBLISH(sum->saved->steps[place].time_ns, now);
    }
    haft_store_flush();
    /* With many totals a step is slow, and may take only its share of the time. That is processor
     * time: a thread that was descheduled here must not stop the history for long. */
    const uint64_t cost = haft_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - began;
    const uint64_t pause =
        haft_max(haft_schedule_advance(&file.schedule, now), HAFT_BUDGET_SHARE * cost);
    haft_poke(&file.step_due_ns, file.origin_ns + now + pause);
}

static bool step_is_due(void)
{
    return haft_nanoseconds(CLOCK_MONOTONIC) >= haft_peek(&file.step_due_ns);
}

static void step(bool even_if_early)
{
    if (heap.look)
        heap.look(false);
    const uint64_t resident_bytes = haft_vitals_survey_self(HAFT_SURVEY_ROUTINE);
    haft_lock_take(&lock);
    if ((host->saved || account_count > 1) && (even_if_early || step_is_due()))
        take_step(resident_bytes);
    haft_lock_drop(&lock);
}

void haft_totals_step_if_due(void)
{
    if (step_is_due())
        step(false);
}

static void add_entries(thread_tally *own)
{
    for (uint32_t i = 0; i < own->used_count; i++) {
        haft_pending_entry *const entry = &own->tally.entries[own->used[i]];
        const haft_pending_entry was = *entry;
        PUBLISH(entry->total, 0);
        *entry = (haft_pending_entry){0};
        total *const changed =
            was.change.bytes || was.change.blocks
                ? total_of(hosts((const char *)(uintptr_t)was.writer_kind, was.writer_site))
                : NULL;
        if (changed)
            change_total(changed, was.change, 0);
    }
    own->used_count = 0;
}

static bool changes_directly(const thread_tally *own)
{
    return heap.whole_heap && own->direct_changes < DIRECT_CHANGES;
}

/* How many more bytes a thread may hold before it must tell the totals. The only thread that counts
 * can make no peak until it has passed the last one, so its work arrays come and go for free. */
static int64_t room_of_tally(void)
{
    /* Without a peak to find, the entries in the file say it all. */
    if (!heap.whole_heap)
        return INT64_MAX / 4;
    const uint64_t slack = haft_max((uint64_t)host->peak_bytes / SLACK_SHARE, LEAST_SLACK);
    const int64_t unused = host->peak_bytes - host->live.bytes - heap.untouched_bytes;
    return (int64_t)haft_min(slack + (busy_tallies == 1 && unused > 0 ? (uint64_t)unused : 0),
                             MOST_SLACK);
}

/* For a tally whose entries have just been added. */
static void renew_room(haft_tally *tally)
{
    tally->room = room_of_tally();
    tally->most_room = 2 * tally->room;
}

static thread_tally *own_tally_if_any(void)
{
    return haft_this_thread ? atomic_load(&haft_this_thread->parts[HAFT_PART_TOTALS]) : NULL;
}

void haft_tally_flush(haft_tally *tally)
{
    thread_tally *const own = (thread_tally *)tally;
    const int saved_errno = errno;
    const bool has_fallen = tally->room > tally->most_room / 2;
    if (heap.whole_heap && has_fallen)
        heap.look(true);
    haft_lock_take(&lock);
    add_entries(own);
    publish(host);
    if (file.open && tally->entries == own->unsaved && !changes_directly(own)) {
        haft_pending_record *const record =
            haft_store_append(HAFT_RECORD_PENDING, NULL, sizeof *record, NULL);
        tally->entries = record ? record->entries : own->unsaved;
    }
    renew_room(tally);
    const bool has_history = host->saved;
    haft_lock_drop(&lock);
    const bool is_due = has_history && step_is_due();
    const bool is_far_below = has_fallen && tally->room == MOST_SLACK;
    const uint64_t turnover = is_due || is_far_below ? 0 : UINT64_C(2) * own->whole_turnover;
    own->whole_turnover = (uint32_t)haft_min(haft_max(turnover, LEAST_TURNOVER), MOST_TURNOVER);
    tally->turnover = heap.whole_heap ? own->whole_turnover : INT64_MAX;
    if (is_due)
        step(false);
    errno = saved_errno;
}

/* The entry of a kind and site, by linear probing. */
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

    /* Most stacks of a whole heap hold nothing for long, and get a total only when a flush finds
     * that they do. A sample stands for too much to be lost in a kill. */
    total *found = find_total(hosts(kind, site));
    if ((!heap.whole_heap || heap.sample_interval) &&
        !(found && __atomic_load_n(&found->number, __ATOMIC_RELAXED))) {
        const int saved_errno = errno;
        haft_lock_take(&lock);
        if ((found = total_of(hosts(kind, site))))
            save(found);
        haft_lock_drop(&lock);
        errno = saved_errno;
    }
    own->used[own->used_count++] = (uint16_t)place;
    entries[place].writer_kind = (uintptr_t)kind;
    entries[place].writer_site = site;
    PUBLISH(entries[place].total, found ? __atomic_load_n(&found->number, __ATOMIC_RELAXED) : 0);
    return &entries[place];
}

void haft_tally_change(haft_tally *tally, const char *kind, haft_site_id site, haft_amount change)
{
    thread_tally *const own = (thread_tally *)tally;
    if (changes_directly(own)) {
        busy_tallies += ++own->direct_changes == DIRECT_CHANGES;
        if (change.bytes < 0)
            heap.look(true);
        haft_totals_change(kind, site, change, 0);
        if (!changes_directly(own) || step_is_due())
            haft_tally_flush(tally);
        return;
    }
    /* The file may have been created since. */
    if (!heap.whole_heap && tally->entries == own->unsaved && haft_store_header_get(false))
        haft_tally_flush(tally);
    haft_pending_entry *const entry = entry_of(own, kind, site);
    entry->change.bytes += change.bytes;
    entry->change.blocks += change.blocks;
    haft_tally_note_room(tally, change.bytes);
}

void haft_totals_change(const char *kind, haft_site_id site, haft_amount change,
                        int64_t untouched_bytes)
{
    haft_totals_change_in(hosts(kind, site), change, untouched_bytes);
}

void haft_totals_change_in(haft_total_key key, haft_amount change, int64_t untouched_bytes)
{
    const int saved_errno = errno;
    haft_lock_take(&lock);
    total *const found = key.account < account_count ? total_of(key) : NULL;
    if (found) {
        /* A rise uses up the distance to the peak, which the thread's tally may have as room. */
        const bool rises = heap.whole_heap && !key.account && change.bytes + untouched_bytes > 0;
        thread_tally *const own = rises ? own_tally_if_any() : NULL;
        const bool is_busy = own && !changes_directly(own);
        if (is_busy)
            add_entries(own);
        change_total(found, change, untouched_bytes);
        publish(&accounts[key.account]);
        if (is_busy)
            renew_room(&own->tally);
    }
    haft_lock_drop(&lock);
    errno = saved_errno;
}

size_t haft_totals_largest(uint16_t number, haft_holder *holders, size_t limit)
{
    size_t count = 0;
    haft_lock_take(&lock);
    for (uint32_t index = 1; index <= totals.count; index++) {
        const haft_holder each = {total_at(index)->key, total_at(index)->figures.live};
        if (each.key.account != number || each.live.bytes <= 0)
            continue;
        size_t place = count < limit ? count++ : limit;
        for (; place > 0 && holders[place - 1].live.bytes < each.live.bytes; place--)
            if (place < limit)
                holders[place] = holders[place - 1];
        if (place < limit)
            holders[place] = each;
    }
    haft_lock_drop(&lock);
    return count;
}

void haft_totals_renew_peak(uint16_t number)
{
    account *const sum = &accounts[number];
    haft_lock_take(&lock);
    /* Only the host's figures are estimates. */
    if (sum->peak_bytes - sum->live.bytes <= (number ? 0 : sum->peak_bytes / SLACK_SHARE)) {
        sum->peak_number++;
        publish(sum);
    }
    haft_lock_drop(&lock);
}

uint32_t haft_totals_saved_site(haft_total_key key)
{
    haft_lock_take(&lock);
    const total *const found = find_total(key);
    const uint32_t number = found && found->saved ? found->saved->site + 1 : 0;
    haft_lock_drop(&lock);
    return number;
}

int64_t haft_totals_below_peak(void)
{
    return haft_peek(&heap.below_peak);
}

void haft_totals_remember(void)
{
    haft_lock_take(&lock);
    for (uint32_t index = 1; index <= totals.count; index++)
        total_at(index)->remembered_bytes = total_at(index)->figures.live.bytes;
    haft_lock_drop(&lock);
}

int64_t haft_totals_remembered(const char *kind, haft_site_id site)
{
    const total *const found = find_total(hosts(kind, site));
    return found ? found->remembered_bytes : 0;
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
    thread_tally *const own = own_tally_if_any();
    if (own && own->tally.entries != own->unsaved)
        memcpy(own->unsaved, own->tally.entries, sizeof own->unsaved);
}

/* A child shares the pages of its parent's heap, so those blocks count only for the parent. */
static void set_inherited_aside(total *each)
{
    haft_total_record *const figures = &each->figures;
    if (!figures->live.blocks && !figures->live.bytes && !figures->at_peak.bytes)
        return;
    each->inherited.bytes += figures->live.bytes;
    each->inherited.blocks += figures->live.blocks;
    heap.inherited_bytes += figures->live.bytes;
    *figures = (haft_total_record){.untouched_bytes = figures->untouched_bytes};
}

static void forget_file_in_child(void)
{
    if (heap.whole_heap)
        *host = (account){.peak_number = host->peak_number + 1};
    file = (__typeof__(file)){.inherited_bytes = host->live.bytes + heap.untouched_bytes};
    host->saved = NULL;
    haft_poke(&heap.below_peak, host->peak_bytes - host->live.bytes);
    account_count = 1;
    for (uint32_t index = 1; index <= totals.count; index++) {
        total *const each = total_at(index);
        if (each->key.account)
            each->figures = (haft_total_record){0};
        else if (heap.whole_heap)
            set_inherited_aside(each);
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

static haft_fork_hooks hooks = {
    .rank = HAFT_RANK_HEAP, .before = keep_own_entries, .in_child = forget_file_in_child};

uint16_t haft_totals_open_account(haft_heap_record *saved)
{
    haft_fork_watch(&hooks);
    haft_lock_take(&lock);
    const uint16_t number = account_count++;
    accounts[number] = (account){.peak_number = 1, .saved = saved};
    publish(&accounts[number]);
    haft_lock_drop(&lock);
    return number;
}

static void flush_at_thread_end(haft_thread *thread, void *part)
{
    if (thread == haft_this_thread && heap.whole_heap)
        haft_tally_flush(part);
}

haft_tally *haft_tally_self(void)
{
    static const haft_part part = {HAFT_PART_TOTALS, sizeof(thread_tally), flush_at_thread_end};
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
    heap.sample_interval = sample_interval;
    heap.idle_bytes = idle_bytes;
    heap.look = look;
}
