/* From a fault or a watchpoint's hit to a finding. A store is the same finding that the poison
 * would have given later, with its line as a further clue. */
#include "audit/fault/guards.h"

#include "audit/fault/choice.h"
#include "audit/fault/instruction.h"
#include "audit/fault/signals.h"
#include "audit/fault/stacks.h"
#include "audit/fault/watch.h"
#include "audit/memory/context.h"
#include "base/backend.h"
#include "base/pages.h"
#include "base/section.h"
#include "finding/report.h"
#include "trmem/guard_pages.h"
#include "trmem/traced.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    WORD = 8,
    /* Arrays and small blocks have places of their own, so that neither pushes the other out. */
    PLACES = 64,
    PLACES_PER_SITE = 2,
    /* The newest watches go first, so blocks that come and go would take every turn. They get this
     * many places, with one watch each. Their sites' guard pages alternate between the edges. */
    PASSING_PLACES = 2,
    /* After a load the watch stays for a while, since a store may follow. */
    MOST_LOADS = 4,
    /* Hits by the C library's reading ahead only cost time. */
    MOST_HARMLESS = 128,
    POISON_LIMIT = 4096, /* on one side: the rest of a page */
};

/* A block whose edges are watched. */
typedef struct watched {
    const char *start; /* inverted, so that it hides no leak; NULL in a free place */
    haft_site_id site;
    size_t size;
    uint32_t front, back;
    audit_watch_id before, after, roaming;
    uint32_t loads, harmless, moves;
} watched;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_TABLES);
static watched places[2 * PLACES + PASSING_PLACES]; /* of small blocks, arrays and passing ones */

static void (*save_modules_of)(haft_site_id site);

static void report_store(haft_large *record, const haft_block *block, ptrdiff_t offset,
                         haft_site_id store)
{
    const bool is_live = record->state == HAFT_LARGE_LIVE;
    record->front_was_reported |= is_live && offset < 0;
    record->back_was_reported |= is_live && offset >= 0;
    haft_report_misuse(
        NULL,
        !is_live     ? "write-after-free"
        : offset < 0 ? "underrun"
                     : "overrun",
        HAFT_BLOCK_KIND,
        HAFT_CLUES(haft_clue_at("created", block->created), haft_clue_at("freed", block->freed),
                   haft_clue_at(HAFT_ROLE_WRITTEN, store)),
        "%p: written at offset %td of %zu bytes", (void *)block->start, offset, block->size);
}

static void report_load(const char *problem, const haft_block *block, ptrdiff_t offset,
                        haft_site_id load)
{
    save_modules_of(load);
    save_modules_of(block->created);
    haft_report_misuse(NULL, problem, HAFT_BLOCK_KIND,
                       HAFT_CLUES(haft_clue_at("read", load), haft_clue_at("freed", block->freed),
                                  haft_clue_at("created", block->created)),
                       "%p: read at offset %td of %zu %sbytes", (void *)block->start, offset,
                       block->size, block->freed ? "freed " : "");
}

static bool take_fault(const audit_signal *signal)
{
    const char *const address = signal->info->si_addr;
    const audit_access access = audit_signal_access(signal);
    /* The lookup takes locks, one of which a busy thread may hold. */
    if (signal->info->si_code != SEGV_ACCERR || access == AUDIT_ACCESS_JUMP ||
        (audit_heap_self.busy && haft_locks_held))
        return false;
    haft_large seen;
    haft_large *const record = haft_large_map_find(address, &seen);
    if (!record || !seen.edge || seen.state == HAFT_LARGE_GONE)
        return false;
    const haft_block block = haft_large_block(&seen);
    const ptrdiff_t offset = address - block.start;
    /* Only the program can have protected a live block's own pages. */
    if (seen.state == HAFT_LARGE_LIVE && (size_t)offset + block.front < seen.allocated)
        return false;

    const bool entered = audit_heap_enter();
    const bool opened = haft_guard_pages_open(&seen, address, access == AUDIT_ACCESS_WRITE);
    if (opened && entered && access == AUDIT_ACCESS_WRITE)
        report_store(record, &block, offset, audit_signal_site(signal));
    else if (opened && entered)
        report_load(HAFT_READ, &block, offset, audit_signal_site(signal));
    if (entered)
        audit_heap_leave();
    return opened;
}

/* The record of the block whose closed pages @p bytes from @p start reach, or NULL. */
static haft_large *reached_by(const char *start, size_t bytes, haft_large *seen)
{
    haft_large *const record = bytes ? haft_large_map_find(start, seen) : NULL;
    if (!record || !seen->edge || seen->state == HAFT_LARGE_GONE)
        return NULL;
    const size_t into = (size_t)(start - (haft_large_start(seen) - seen->lead));
    const bool stays_within = into < seen->allocated && bytes <= seen->allocated - into;
    return seen->state == HAFT_LARGE_LIVE && stays_within ? NULL : record;
}

/* The first of a transfer's bytes that the program does not own. */
static const char *first_stray(const audit_transfer *transfer, const haft_large *seen)
{
    const char *const start = haft_large_start(seen);
    return seen->state == HAFT_LARGE_LIVE && (size_t)(transfer->start - start) < seen->size
               ? start + seen->size
               : transfer->start;
}

bool audit_guards_open_for(const audit_transfer *transfer)
{
    const int saved_errno = errno;
    if (!audit_heap_enter())
        return false;
    haft_large seen;
    bool opened = reached_by(transfer->start, transfer->bytes, &seen);
    if (opened) {
        const char *const base = haft_large_start(&seen) - seen.lead;
        opened = haft_guard_pages_open(
            &seen, transfer->start < base ? transfer->start : base + seen.allocated,
            transfer->stores);
    }
    audit_heap_leave();
    errno = saved_errno;
    return opened;
}

void audit_guards_transferred(const audit_transfer *transfer, size_t done, haft_caller caller)
{
    const int saved_errno = errno;
    if (!audit_heap_enter())
        return;
    haft_large seen;
    haft_large *const record = reached_by(transfer->start, done, &seen);
    if (record) {
        const haft_block block = haft_large_block(&seen);
        const ptrdiff_t offset = first_stray(transfer, &seen) - block.start;
        if (transfer->stores)
            report_store(record, &block, offset, audit_allocation_site(caller));
        else
            report_load(HAFT_READ, &block, offset, audit_allocation_site(caller));
    } else if (reached_by(transfer->start, transfer->bytes, &seen)) {
        haft_guard_pages_shut(&seen);
    }
    audit_heap_leave();
    errno = saved_errno;
}

/* Whether an aligned load took bytes of the block along with the watched ones. */
static bool loads_part_of(const haft_block *block, const audit_signal *signal,
                          const char *watched_at)
{
    const size_t width = audit_aligned_width_of(signal, watched_at);
    const char *const first = watched_at - (uintptr_t)watched_at % width;
    return first < block->start + block->size && first + width > block->start;
}

static bool take_hit(const audit_watch *watch, const audit_signal *signal)
{
    if (audit_heap_self.busy) /* haft's own access */
        return true;
    watched *const place = watch->context;
    haft_large seen;
    haft_large *const record = haft_large_map_find(watch->start, &seen);
    if (!record)
        return false;
    const haft_block block = haft_large_block(&seen);
    const ptrdiff_t offset = watch->start - block.start;
    const audit_touch touch = audit_touch_of(signal, watch->start);
    if (touch == AUDIT_TOUCH_STORE) {
        report_store(record, &block, offset, audit_watch_site(signal));
        return false;
    }
    if (touch == AUDIT_TOUCH_DOUBTFUL || loads_part_of(&block, signal, watch->start))
        return ++place->harmless < MOST_HARMLESS;
    report_load(HAFT_READ_BESIDE, &block, offset, audit_watch_site(signal));
    return ++place->loads < MOST_LOADS;
}

void audit_guards_start(void (*save_modules)(haft_site_id site))
{
    save_modules_of = save_modules;
    haft_damage_hook = audit_choice_suspect;
    audit_signals_claim(SIGSEGV, take_fault);
}

static haft_edge edge_for(haft_site_id site, size_t size)
{
    if (!save_modules_of || !audit_signals_handled)
        return HAFT_EDGE_NONE;
    /* What MPI takes for itself, the program never sees. */
    const bool is_mpis = audit_heap_self.call.find_site && site == audit_heap_self.call.site;
    return is_mpis ? HAFT_EDGE_NONE : audit_choose_edge(site, size);
}

static const char *hidden(const char *start)
{
    return (const char *)~(uintptr_t)start;
}

static uint8_t longest_at(const char *start)
{
    return (uint8_t)haft_min((uintptr_t)start & -(uintptr_t)start, WORD);
}

/* A byte of that poison which has been written, or NULL. The kernel makes the copy, since that hits
 * no watchpoint, and the program may have protected the page. */
static const char *find_damage(const char *poison, size_t size)
{
    static char copy[POISON_LIMIT]; /* watches move one at a time */
    if (size <= WORD)               /* another watch has these */
        return NULL;
    size = haft_min(size, sizeof copy);
    const int saved_errno = errno;
    const ssize_t copied = process_vm_readv(getpid(), &(struct iovec){copy, size}, 1,
                                            &(struct iovec){(void *)poison, size}, 1, 0);
    errno = saved_errno;
    if (copied >= 2 * (ssize_t)HAFT_GRAIN && haft_is_poison(copy, (size_t)copied, true))
        return NULL;
    for (ssize_t i = 0; i < copied; i++)
        if (copy[i] != (char)HAFT_POISON)
            return poison + i;
    return NULL;
}

/* A wrong row need not touch the bytes right beside the block, and may end short of the gap. So one
 * more watch tries the rest of the poison: a byte that has been written, since the store will
 * likely come again, or else any, and nearer ones more often. */
static void roam(audit_watch *watch)
{
    watched *const place = watch->context;
    const uint64_t chance = haft_mix(++place->moves);
    const bool goes_before = place->front && (place->back < 2 || chance % 3);
    const uint64_t room = goes_before ? place->front : place->back;
    const uint64_t reach = haft_min(haft_min(room, place->size + WORD), 16U << (chance >> 8) % 10);
    const uint64_t distance = (chance >> 16) % reach;
    const char *const start = hidden(place->start);
    const char *const damaged = find_damage(start + place->size, place->back)
                                    ?: find_damage(start - place->front, place->front);
    if (damaged) {
        watch->start = damaged;
        watch->length = 1;
        return;
    }
    watch->start =
        goes_before ? start - haft_round_up(distance + 1, WORD) : start + place->size + distance;
    /* The whole word, if none of it is the block's. */
    if (distance >= (uintptr_t)watch->start % WORD)
        watch->start -= (uintptr_t)watch->start % WORD;
    watch->length = longest_at(watch->start);
}

static audit_watch_id watch_bytes(const char *start, watched *place)
{
    return audit_watch_add(
        &(audit_watch){start, longest_at(start), .handler = take_hit, .context = place});
}

static void clear(watched *place)
{
    audit_watch_remove(place->before);
    audit_watch_remove(place->after);
    audit_watch_remove(place->roaming);
    *place = (watched){0};
}

/* The site's own place if it has enough of them, else a free one, else any. NULL if the
 * block is to do without. */
static watched *place_for(const haft_block *block, bool is_passing)
{
    static uint32_t turn;
    const size_t group = is_passing ? 2 : block->size >= AUDIT_ARRAY_SIZE;
    const uint32_t count = is_passing ? PASSING_PLACES : PLACES;
    watched *const all = &places[group * PLACES], *unused = NULL;
    uint32_t of_site = 0;
    for (watched *each = all; each < all + count; each++) {
        if (each->start && each->site == block->created && ++of_site == PLACES_PER_SITE)
            return each;
        unused = unused || each->start ? unused : each;
    }
    /* Not every time, or only the last blocks of each step would keep their places. */
    if (!unused && is_passing && haft_mix(turn++) % 2)
        return NULL;
    return unused ?: &all[haft_mix(turn++) % count];
}

static void record_refusal(void)
{
    static atomic_bool recorded;
    if (!atomic_exchange(&recorded, true) && !audit_heap.is_helper)
        haft_store_unchecked(
            HAFT_GAP_PARTIAL, "reads beside some blocks and after their free",
            "the system allowed no more mappings or address space for guard pages");
}

/* For a new block that was to get guard pages. */
static void add(const haft_block *block)
{
    if (!block->edge) {
        record_refusal();
        return;
    }
    audit_choice_taken(block);
    if (!audit_block_deserves_watches(block))
        return;
    haft_lock_take(&lock);
    const bool is_passing = audit_site_is_passing(block->created);
    watched *const place = place_for(block, is_passing);
    if (place) {
        clear(place);
        if (block->size >= AUDIT_ARRAY_SIZE && audit_site_is_new(block->created))
            audit_watch_prolong();
        *place = (watched){.start = hidden(block->start),
                           .site = block->created,
                           .size = block->size,
                           .front = block->front,
                           .back = block->back};
        if (block->front && !(is_passing && block->back))
            place->before = watch_bytes(block->start - WORD, place);
        if (block->back)
            place->after = watch_bytes(block->start + block->size, place);
        if (!is_passing && (block->front || block->back))
            place->roaming = audit_watch_add(
                &(audit_watch){.handler = take_hit, .move = roam, .context = place});
    }
    haft_lock_drop(&lock);
}

/* Comes before a free, whose look at the poison would hit the watches. */
static void unwatch(const haft_block *block)
{
    haft_lock_take(&lock);
    for (watched *each = places; each < places + HAFT_COUNT_OF(places); each++)
        if (each->start == hidden(block->start))
            clear(each);
    haft_lock_drop(&lock);
}

bool audit_guards_allocate(haft_block *block, size_t alignment, bool zeroed)
{
    const haft_edge wanted = block->edge =
        alignment <= haft_page_size() ? edge_for(block->created, block->size) : HAFT_EDGE_NONE;
    if (!haft_block_allocate(block, alignment, zeroed))
        return false;
    if (wanted)
        add(block);
    return true;
}

haft_block_state audit_guards_free(const haft_block *old, haft_site_id site, haft_block *block)
{
    audit_stack_memory_goes(old->start, old->size);
    if (old->edge)
        unwatch(old);
    const haft_block_state state = haft_block_free(old->start, site, block);
    if (state == HAFT_BLOCK_LIVE && block->edge)
        audit_choice_freed(block);
    return state;
}

bool audit_guards_resize(const haft_block *old, haft_block *block)
{
    const haft_edge wanted = block->edge = haft_large_is_better_resized(old, block->size)
                                               ? HAFT_EDGE_NONE
                                               : edge_for(block->created, block->size);
    if (old->edge)
        unwatch(old);
    if (!haft_block_resize(old, block))
        return false;
    if (old->edge)
        audit_choice_freed(old);
    if (wanted)
        add(block);
    return true;
}
