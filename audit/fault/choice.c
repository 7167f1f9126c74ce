/* Guard pages cost time, memory and mappings, and each has a budget. The costs in time are those
 * of a model and are not measured, so that a short program gets the same guards in every run. No
 * lock is taken: a race only changes which block is chosen. */
#include "audit/fault/choice.h"

#include "audit/fault/own_code.h"
#include "audit/memory/context.h"
#include "base/io.h"
#include "base/launcher.h"
#include "base/options.h"
#include "base/pages.h"

/* Nanoseconds, as measured in a virtual machine, where they are highest. */
enum {
    BLOCK_COST = 20000,
    /* Each survey of resident memory reads a live block's mappings. Its free gives this back. */
    LIVE_COST = 60000,
    PAGE_COST = 2500, /* a fault, which malloc would have saved by reusing memory */
    REFUSAL_COST = 300,

    /* The budget starts full, and recovers by a hundredth of the time that passes. */
    FULL = 28000000,
    RECOVERY = 100,
    /* Above this, every block of the program's own is guarded, and a round may end. */
    PLENTY = FULL / 4 * 3,
    /* Below this, only the first blocks from its own sites are. */
    SCARCE = FULL / 8 * 5,
    /* Below this, only the first arrays are, so that a set-up's small blocks leave them some. */
    FOR_ARRAYS = FULL / 2,
    /* Libraries get an eighth of it, in a budget of their own. */
    LIBRARY_SHARE = 8,

    CLOCK_INTERVAL = 100000,
};

enum {
    FIRST_BLOCKS = 4,
    OWN_DEPTH = 5, /* enough for strdup, or the growth of a std::string */
    /* Only what the program allocates itself, or through one function such as operator new. */
    WATCHED_DEPTH = 2,
    MOST_UNTIL_CLOCK = 4096,
    /* The rest of a page is little beside a block of this many. */
    LARGE_PAGES = 16,
    /* glibc maps a block of this size afresh, so its faults are no further cost. */
    ALWAYS_MAPPED = 32 << 20,
    /* For live blocks. The small ones take a page each, and the others only mappings. */
    SMALL_BYTES_LIMIT = 6 << 20,
    LARGE_LIMIT = 2048,
};

typedef struct site_state {
    _Atomic uint16_t live;
    _Atomic uint8_t guarded;   /* up to FIRST_BLOCKS */
    _Atomic uint8_t next_edge; /* a haft_edge; none at first */
    atomic_bool has_freed, keeps_edge, found_no_room, is_library;
} site_state;

typedef struct budget {
    _Atomic int64_t left;
    int64_t share; /* its costs count this many times */
} budget;

struct audit_turns audit_turns = {.round = 1};
HAFT_THREAD_LOCAL int32_t audit_until_clock;

static site_state sites[AUDIT_CHOICE_SITES];
static budget own_time = {FULL, 1}, library_time = {FULL, LIBRARY_SHARE};
static _Atomic uint32_t live_blocks[2]; /* small and large */

static bool is_large(size_t size)
{
    return size >= LARGE_PAGES * haft_page_size();
}

static void recover(budget *time, uint64_t elapsed)
{
    const int64_t left = haft_peek(&time->left) + (int64_t)(elapsed / RECOVERY);
    haft_poke(&time->left, left < FULL ? left : FULL);
}

/* A thread that allocates seldom looks each time, and a busy one ever more rarely. */
static void look_at_clock(void)
{
    static HAFT_THREAD_LOCAL uint16_t stride;
    static _Atomic uint64_t last_look;
    const uint64_t now = haft_nanoseconds(CLOCK_MONOTONIC);
    uint64_t before = haft_peek(&last_look);
    const bool is_early = now < before + CLOCK_INTERVAL;
    stride = (uint16_t)(is_early ? haft_min(2U * stride + 1, MOST_UNTIL_CLOCK) : stride / 2U);
    /* At random, so that a site's turn does not always fall on the same one of its blocks. */
    audit_until_clock = (int32_t)(haft_mix(now) % (stride + 1U));
    if (is_early || !atomic_compare_exchange_strong(&last_look, &before, now))
        return;
    recover(&own_time, now - before);
    recover(&library_time, now - before);
    if (haft_peek(&own_time.left) >= PLENTY)
        haft_poke(&audit_turns.round, (uint8_t)(haft_peek(&audit_turns.round) % UINT8_MAX + 1));
}

bool audit_block_deserves_watches(const haft_block *block)
{
    const audit_taker taker = audit_taker_at(block->created, WATCHED_DEPTH);
    return taker == AUDIT_TAKER_OWN_CODE ||
           (taker == AUDIT_TAKER_OWN_SCRIPT && block->size >= AUDIT_ARRAY_SIZE &&
            audit_has_own_code());
}

bool audit_site_is_new(haft_site_id site)
{
    const site_state *const state = &sites[site % AUDIT_CHOICE_SITES];
    return haft_peek(&state->guarded) <= 1 && !haft_peek(&state->has_freed);
}

bool audit_site_is_passing(haft_site_id site)
{
    const site_state *const state = &sites[site % AUDIT_CHOICE_SITES];
    return haft_peek(&state->has_freed) && !haft_peek(&state->keeps_edge);
}

/* Blocks that stay must not use up the room of those that come and go. So the whole limit is only
 * for a site that frees its blocks, and less is for any other. One that comes back in a later round
 * may use it for one block, to show that it does. */
static bool has_room(site_state *site, size_t size, bool is_own)
{
    const uint32_t live = haft_peek(&site->live);
    const uint64_t limit = is_large(size) ? LARGE_LIMIT : SMALL_BYTES_LIMIT / haft_page_size();
    const bool may_free = haft_peek(&site->has_freed) || (!live && haft_peek(&site->found_no_room));
    const uint64_t quarters = !is_own ? 1 : live >= FIRST_BLOCKS ? 2 : may_free ? 4 : 3;
    if (haft_peek(&live_blocks[is_large(size)]) < limit * quarters / 4)
        return is_own || live < FIRST_BLOCKS;
    haft_poke(&site->found_no_room, true);
    return false;
}

/* A site's blocks take turns at their two ends, and odd ranks begin at the other one. */
static haft_edge take_edge(site_state *site)
{
    const haft_edge first = haft_rank() > 0 && haft_rank() % 2 ? HAFT_EDGE_START : HAFT_EDGE_END;
    const haft_edge edge = haft_peek(&site->next_edge) ?: first;
    const haft_edge other = edge == HAFT_EDGE_END ? HAFT_EDGE_START : HAFT_EDGE_END;
    haft_poke(&site->next_edge, (uint8_t)(haft_peek(&site->keeps_edge) ? edge : other));
    return edge;
}

haft_edge audit_choose_edge(haft_site_id id, size_t size)
{
    if (audit_until_clock-- <= 0)
        look_at_clock();
    if ((audit_choice_is_served(id) && size < ALWAYS_MAPPED) || !size)
        return HAFT_EDGE_NONE;

    site_state *const site = &sites[id % AUDIT_CHOICE_SITES];
    const audit_taker taker = audit_taker_at(id, OWN_DEPTH);
    /* Of a script's blocks, only the arrays are handed to code that can overrun them. */
    const bool is_own = is_large(size) || taker == AUDIT_TAKER_OWN_CODE ||
                        (taker == AUDIT_TAKER_OWN_SCRIPT && size >= AUDIT_ARRAY_SIZE);
    budget *const time = is_own ? &own_time : &library_time;
    const uint8_t guarded = haft_peek(&site->guarded);
    const bool is_first = guarded < (is_own ? FIRST_BLOCKS : 1);
    const int64_t left = haft_peek(&time->left);
    const int64_t reserve = !is_first ? SCARCE : size < AUDIT_ARRAY_SIZE ? FOR_ARRAYS : 0;
    const bool is_exempt = size >= ALWAYS_MAPPED || (is_first && is_large(size));
    const bool chosen = haft_option_value(HAFT_OPTION_CHECK_ACCESSES) &&
                        (is_exempt || left > reserve) && has_room(site, size, is_own);

    if (chosen) {
        time->left -= (BLOCK_COST + LIVE_COST) * time->share;
        haft_poke(&site->is_library, !is_own);
        haft_poke(&site->guarded, (uint8_t)haft_min(guarded + 1U, FIRST_BLOCKS));
    } else if (haft_peek(&own_time.left) > FOR_ARRAYS) {
        own_time.left -= REFUSAL_COST; /* which makes rounds longer where there are many sites */
    }
    /* A site whose block was damaged need not wait for its turn. Without guard pages, its next
     * mistake might be blamed on a neighbour. */
    const bool goes_on =
        guarded + 1 < FIRST_BLOCKS || left >= PLENTY || haft_peek(&site->keeps_edge);
    if (!chosen || !is_own || !goes_on)
        haft_poke(&audit_turns.served_in[id % AUDIT_CHOICE_SITES], haft_peek(&audit_turns.round));
    return chosen ? take_edge(site) : HAFT_EDGE_NONE;
}

void audit_choice_taken(const haft_block *block)
{
    sites[block->created % AUDIT_CHOICE_SITES].live++;
    live_blocks[is_large(block->size)]++;
}

void audit_choice_freed(const haft_block *block)
{
    site_state *const site = &sites[block->created % AUDIT_CHOICE_SITES];
    site->live--;
    live_blocks[is_large(block->size)]--;
    budget *const time = haft_peek(&site->is_library) ? &library_time : &own_time;
    time->left += LIVE_COST * time->share;
    /* A site's first block would have had its pages faulted in anyway. */
    if (atomic_exchange(&site->has_freed, true) && block->size < ALWAYS_MAPPED)
        own_time.left -= (int64_t)(block->size / haft_page_size()) * PAGE_COST;
}

void audit_choice_suspect(haft_site_id id, haft_edge edge)
{
    site_state *const site = &sites[id % AUDIT_CHOICE_SITES];
    if (atomic_exchange(&site->keeps_edge, true))
        return;
    if (edge)
        haft_poke(&site->next_edge, (uint8_t)edge);
    haft_poke(&site->guarded, 0);
    haft_poke(&audit_turns.served_in[id % AUDIT_CHOICE_SITES], 0);
}
