/* From a fault or a watchpoint's hit to a finding. A store is the same finding that the poison
 * would have given later, with its line as a further clue. */
#include "audit/fault/guards.h"

#include "audit/fault/choice.h"
#include "audit/fault/instruction.h"
#include "audit/fault/signals.h"
#include "audit/fault/watch.h"
#include "audit/memory/context.h"
#include "base/backend.h"
#include "base/pages.h"
#include "base/section.h"
#include "finding/report.h"
#include "trmem/guard_pages.h"
#include "trmem/traced.h"

enum {
    WORD = 8,
    /* Arrays and small blocks have places of their own, so that neither pushes the other out. */
    ARRAY_SIZE = 1024,
    PLACES = 16,
    PLACES_PER_SITE = 2,
    /* Only what the program allocates itself, or through one function such as operator new. */
    WATCHED_DEPTH = 2,
    /* After a load the watch stays for a while, since a store may follow. */
    MOST_LOADS = 4,
};

/* A block whose edges are watched. */
typedef struct watched {
    const char *start; /* inverted, so that it hides no leak; NULL in a free place */
    haft_site_id site;
    audit_watch_id before, after;
    _Atomic uint8_t loads;
} watched;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_TABLES);
static watched places[2][PLACES]; /* by whether the block is an array */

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

static bool take_hit(const audit_watch *watch, const audit_signal *signal)
{
    if (audit_heap_self.busy) /* haft's own access */
        return true;
    watched *const place = watch->context;
    haft_large seen;
    haft_large *const record = haft_large_map_find(watch->start, &seen);
    const haft_block block = haft_large_block(&seen);
    const ptrdiff_t offset = watch->start - block.start;
    const audit_touch touch = audit_touch_of(signal, watch->start);
    const bool stored = touch == AUDIT_TOUCH_STORE;
    /* A compiler may load the whole of the aligned 16 bytes in which a block ends. */
    const bool in_padding = offset >= 0 && (uintptr_t)watch->start % HAFT_MIN_ALIGNMENT;
    if (record && stored)
        report_store(record, &block, offset, audit_watch_site(signal));
    else if (record && (touch == AUDIT_TOUCH_LOAD || (touch == AUDIT_TOUCH_VECTOR && !in_padding)))
        report_load(HAFT_READ_BESIDE, &block, offset, audit_watch_site(signal));
    return !stored && ++place->loads < MOST_LOADS;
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

static audit_watch_id watch_bytes(const char *start, watched *place)
{
    const uintptr_t alignment = (uintptr_t)start & -(uintptr_t)start;
    return audit_watch_add(&(audit_watch){.start = start,
                                          .length = (uint8_t)haft_min(alignment, WORD),
                                          .handler = take_hit,
                                          .context = place});
}

static void clear(watched *place)
{
    audit_watch_remove(place->before);
    audit_watch_remove(place->after);
    *place = (watched){0};
}

/* The site's own place if it has enough of them, else a free one, else each in turn. */
static watched *place_for(const haft_block *block)
{
    static uint32_t turn;
    watched *const all = places[block->size >= ARRAY_SIZE], *unused = NULL;
    uint32_t of_site = 0;
    for (watched *each = all; each < all + PLACES; each++) {
        if (each->start && each->site == block->created && ++of_site == PLACES_PER_SITE)
            return each;
        unused = unused || each->start ? unused : each;
    }
    return unused ?: &all[turn++ % PLACES];
}

static const char *hidden(const char *start)
{
    return (const char *)~(uintptr_t)start;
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
    if (!audit_site_seems_own(block->created, WATCHED_DEPTH))
        return;
    haft_lock_take(&lock);
    watched *const place = place_for(block);
    clear(place);
    place->start = hidden(block->start);
    place->site = block->created;
    if (block->front)
        place->before = watch_bytes(block->start - WORD, place);
    if (block->back)
        place->after = watch_bytes(block->start + block->size, place);
    haft_lock_drop(&lock);
}

/* Comes before a free, whose look at the poison would hit the watches. */
static void unwatch(const haft_block *block)
{
    watched *const all = places[block->size >= ARRAY_SIZE];
    haft_lock_take(&lock);
    for (watched *each = all; each < all + PLACES; each++)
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
