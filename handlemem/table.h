/* A table, its pages and its slots. state.h explains how threads share them.
 *
 * A table's own memory is never unmapped, so a pointer to a destroyed one is refused, not a fault.
 */
#ifndef HAFT_HANDLEMEM_TABLE_H
#define HAFT_HANDLEMEM_TABLE_H

#include "base/lock.h"
#include "finding/site/site.h"
#include "handlemem/state.h"
#include "trmem/regions.h"

/* What tracing knows of a slot. Findings read it while other threads go on. */
typedef struct haft_history {
    haft_state state; /* first, so that a cache entry leads to its history */
    char *object;     /* NULL unless the paths in fast.c may serve the slot */
    _Atomic uint64_t number;
    _Atomic haft_site_id created, freed; /* of the live object; freed if it is only retained */
    _Atomic haft_handle last_handle;     /* the object before it */
    _Atomic haft_site_id last_created, last_freed;
    bool poisoned;
    bool retained;                    /* the live object has been, so it may have tallies */
    struct haft_retain_site *tallies; /* under the table's lock */
} haft_history;

/* An audit may read a site that another thread stored only a moment ago. Release here pairs with
 * acquire below, so that the site's record is there when its number is. */
static inline void haft_history_note(_Atomic haft_site_id *field, haft_site_id site)
{
    atomic_store_explicit(field, site, memory_order_release);
}

static inline haft_site_id haft_history_site(const _Atomic haft_site_id *field)
{
    return atomic_load_explicit(field, memory_order_acquire);
}

/* The sets of a page's slots that are in the pool. A slot that has used its last generation rests
 * before its handles come again: first in the resting set of the present period, of which there are
 * two in turn. */
enum {
    HAFT_SET_FREE,
    HAFT_SET_RESTED,
    HAFT_SET_RESTING,
    HAFT_SET_COUNT = HAFT_SET_RESTING + 2
};

/* A slot's epoch, and whether a reference was taken in it; see reference.c. */
#define HAFT_EPOCH_BITS 24
#define HAFT_EPOCH_MASK ((UINT32_C(1) << HAFT_EPOCH_BITS) - 1)
#define HAFT_EPOCH_TAKEN (UINT32_C(1) << 31)

/* Stands for a slot in the table's view, if the pages pass their memory on; see pool.c. */
typedef struct haft_cell {
    haft_state state;
    _Atomic uint64_t object;
} haft_cell;

/* The caller's direct objects are a page too, outside the directory. */
typedef struct haft_page {
    _Atomic(char *) objects; /* changes while a lent or movable page has no slot out */
    char *states;
    size_t object_stride, state_stride;
    haft_history *histories;            /* NULL without tracing */
    _Atomic(_Atomic uint32_t *) epochs; /* NULL until a reference is taken */
    bool *made;                         /* for each slot, if they are made once */
    uint32_t first_slot, slot_count;
    /* In the first page of a run of neighbouring ones. */
    size_t run_size;
    struct haft_page *older_run;
    _Atomic(struct haft_page *) tenant; /* has the memory that this page began with */

    /* The rest is under the table's lock. */
    uint32_t out; /* slots that are live, or in a cache or on their way to the pool */
    bool wrapped; /* some slot has been through all its generations */
    bool trimmed;
    bool idle;      /* counted in idle_bytes */
    bool was_wiped; /* by a trim, so that a slot which looks unused may not be */
    void *mapping;  /* that starts here, if the table has no single range */
    struct haft_page *next[HAFT_SET_COUNT];
    struct haft_page *next_shelved;
    struct haft_page *previous_idle, *next_idle;
    uint32_t counts[HAFT_SET_COUNT];
    uint64_t bits[]; /* one bitmap for each set */
} haft_page;

typedef struct haft_slot_place {
    haft_page *page; /* NULL if there is no such slot */
    uint32_t index;
} haft_slot_place;

/* What is fixed when a table is created. */
typedef struct haft_layout {
    haft_table_params params; /* with the defaults filled in, and a stored name */
    haft_handle prefix;       /* the class and kind of indirect handles */
    uint32_t payload_mask, slot_mask;
    uint32_t slot_bits, page_shift, set_words;
    uint32_t slot_count;  /* indirect ones */
    uint32_t generations; /* of each slot, before its handles repeat */
    size_t stride, page_size;
    size_t object_offset; /* in its slot */
    size_t state_offset;  /* from its object */
    uint32_t cache_capacity, batch, outbox_capacity, quarantine_length;
    uint32_t largest_cache, most_growth; /* in slots: of one cache, and of all together */
    uint32_t rest_allocations; /* a slot whose generation has wrapped rests at least this long */
    bool lent;                 /* the pages are the caller's */
    bool made_once;            /* with slot_init or slot_fini */
    bool costly;               /* either of those; see costly.h */
    bool traced;
    bool annotated; /* for Valgrind or a sanitizer */
    bool logged;
    bool filled;
    bool checked;      /* with red zones: for tracing and the tools */
    bool movable;      /* it is to have cells, if it gets an address range */
    bool states_apart; /* in the page's record, and not beside their objects */
    bool shared;       /* every free is a compare-and-swap, and no cache owns objects */
    bool out_of_line;  /* every allocation goes through the library */
} haft_layout;

/* An allocation fetches a lent page without the lock, and then tries again. */
typedef struct haft_page_errand {
    void *brought;
    bool needed, refused;
} haft_page_errand;

enum {
    HAFT_KIND_COUNT = 16,
    HAFT_TOP_SITES = 5
};

struct haft_table {
    haft_table_view view;
    haft_builtin_view builtins;
    uint64_t unmatched[4]; /* the states of a view in which nothing matches */
    haft_layout layout;
    atomic_bool open;
    uint32_t id;
    _Atomic(haft_page *) *directory;
    _Atomic uint32_t page_count;
    haft_page *direct;
    _Atomic(haft_page *) newest_run;
    uint32_t cache_count;
    uint32_t first_epoch; /* above that of every reference to an earlier table in this place */

    _Alignas(128) haft_lock lock;
    uint32_t reclaimers;     /* threads that are emptying all caches; none is armed meanwhile */
    haft_regions lent_pages; /* each numbered by its first slot; under the lock */
    /* Under the lock, and cleared when the table is destroyed. */
    struct haft_central {
        char *range; /* NULL if pages are mapped separately */
        size_t range_size, committed;
        char *room; /* mapped for further pages */
        size_t room_size;
        uint32_t trimmed_pages;
        haft_page
            *idle; /* the resident pages that only wait for their slots to rest, newest first */
        size_t idle_bytes;
        uint32_t growth; /* of all caches, in slots */
        struct haft_carryover *carryover;
        uint32_t fresh; /* the first slot that was never handed to a cache */
        uint32_t direct_issued;
        haft_page *sets[HAFT_SET_COUNT]; /* the pages with members */
        uint32_t rest_phase;             /* which resting set is being filled */
        uint64_t rest_began;             /* in allocations */
        uint32_t epochs_end;

        /* Of a costly table. Its trimmed pages are in no set's list, since using one may fail. */
        haft_page *shelved;
        uint32_t trims;           /* under way, with pages that are not yet shelved */
        haft_page_errand *errand; /* of the allocation that holds the lock */

        struct haft_cache *caches;
        int64_t out;          /* slots that are live, or in caches */
        int64_t held;         /* those in caches, as each last reported */
        uint64_t allocations; /* as last reported */
        uint64_t peak;
        uint64_t inherited; /* objects that were live when this process was forked */

        haft_clue top_sites[HAFT_TOP_SITES]; /* of a full table, and when they were counted */
        uint32_t top_site_count;
        uint64_t top_sites_counted;
    } central;

    /* What threads without a cache see instead; always empty and full. */
    _Alignas(128) haft_cache_view no_cache;
    char rest_of_no_cache[128 - sizeof(haft_cache_view)];
};

static inline haft_state *haft_place_state(haft_slot_place place)
{
    return (haft_state *)(place.page->states + place.index * place.page->state_stride);
}

static inline char *haft_place_object(haft_slot_place place)
{
    return haft_peek(&place.page->objects) + place.index * place.page->object_stride;
}

/* Otherwise its objects are in the caller's memory, with no red zones, poison or annotations. */
static inline bool haft_page_is_own(const haft_table *table, const haft_page *page)
{
    return page != table->direct && !table->layout.lent;
}

/* The slot of an indirect handle that the table issued, or of any word with its slot bits. */
static inline haft_slot_place haft_place_of_word(const haft_table *table, uint64_t word)
{
    const uint32_t slot = (uint32_t)word & table->layout.slot_mask;
    /* Relaxed: whoever has such a word has already seen the page. */
    return (haft_slot_place){haft_peek(&table->directory[slot >> table->layout.page_shift]),
                             slot & ((1U << table->layout.page_shift) - 1)};
}

/* Otherwise it matches nothing, and slots are found through the directory. */
static inline bool haft_view_is_whole(const haft_table_view *view)
{
    return view->slot_mask != 1;
}

/* haft_state_of, for a loop that keeps a copy of the view in registers. */
static inline haft_state *haft_view_state(const haft_table_view *view, haft_handle handle)
{
    return (haft_state *)(view->states + (handle & view->slot_mask) * view->stride);
}

/* The state of the slot that haft_place_of_word finds. */
static inline haft_state *haft_state_of_word(const haft_table *table, uint64_t word)
{
    return haft_likely(haft_view_is_whole(&table->view))
               ? haft_view_state(&table->view, (haft_handle)word)
               : haft_place_state(haft_place_of_word(table, word));
}

static inline uint32_t haft_handle_payload(haft_handle handle)
{
    return handle & ((1U << HAFT_PAYLOAD_BITS) - 1);
}

/* The slot of a direct or indirect handle that the table issued. */
static inline haft_slot_place haft_place_of_issued(const haft_table *table, haft_handle handle)
{
    if (haft_likely(haft_handle_storage(handle) == HAFT_STORAGE_INDIRECT))
        return haft_place_of_word(table, handle);
    return (haft_slot_place){table->direct, haft_handle_payload(handle)};
}

/* The slot that any value would name if it were a live handle. */
HAFT_INLINE haft_slot_place haft_place_of(const haft_table *table, haft_handle handle)
{
    const haft_layout *const layout = &table->layout;
    if (haft_likely(haft_handle_storage(handle) == HAFT_STORAGE_INDIRECT)) {
        if ((handle & layout->slot_mask) >> layout->page_shift < atomic_load(&table->page_count))
            return haft_place_of_word(table, handle);
    } else if (haft_handle_storage(handle) == HAFT_STORAGE_DIRECT &&
               haft_handle_payload(handle) < layout->params.direct_count) {
        return (haft_slot_place){table->direct, haft_handle_payload(handle)};
    }
    return (haft_slot_place){0};
}

/* The page after @p page, or with NULL the first; the direct one comes before the others. */
static inline haft_page *haft_page_after(const haft_table *table, const haft_page *page)
{
    if (!page && table->direct)
        return table->direct;
    const uint32_t number =
        page && page != table->direct ? (page->first_slot >> table->layout.page_shift) + 1 : 0;
    return number < atomic_load(&table->page_count) ? haft_peek(&table->directory[number]) : NULL;
}

#define HAFT_EACH_PAGE(page, table) \
    for (haft_page * (page) = NULL; ((page) = haft_page_after(table, page));)
#define HAFT_EACH_PLACE(place, of) \
    for (haft_slot_place(place) = {(of), 0}; (place).index < (of)->slot_count; (place).index++)

/* The table, open or not, at a place in the list of tables; NULL if none was ever there. */
haft_table *haft_table_numbered(uint32_t id);

/* How much memory may stay resident only because its slots rest, or caches have grown. */
#define HAFT_IDLE_BYTES_LIMIT ((size_t)10 << 20)

/* Bytes of red zone on each side of an object in a checked table. */
#define HAFT_RED_ZONE ((size_t)16)

/* Larger traced objects are checked and poisoned with the C library's functions. */
#define HAFT_SHORT_OBJECT ((size_t)512)

/* layout.c: from a table's parameters to its handle bits, strides and batch sizes. */
haft_status haft_layout_plan(const haft_table_params *given, haft_layout *layout);

#endif
