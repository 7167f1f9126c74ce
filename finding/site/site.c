/* Stored sites. A large program has a million distinct stacks, so they are stored by their parts,
 * which are much fewer.
 *
 *   group:  four return points, the innermost first
 *   site:   four groups, and the site that holds any further frames; or a place
 *   place:  a file, a function and a line. Each chain of sites ends in one, or in 0
 *
 * A site is found by a hash of 64 bits alone, since to compare its groups would be five times the
 * cache misses. Among a million sites, two share a hash in one of 30 million runs.
 *
 * A haft_site with its array of frames is made only when someone asks for it. */
#include "finding/site/site.h"

#include "base/options.h"
#include "base/pages.h"
#include "base/thread.h"

enum {
    GROUP_FRAMES = 4,
    NODE_GROUPS = 4, /* so that a stack of the usual depth is one site */
    NODE_FRAMES = NODE_GROUPS * GROUP_FRAMES
};

typedef struct frame_group {
    const haft_return_point *frames[GROUP_FRAMES]; /* NULL after the last */
} frame_group;

#define IS_PLACE UINT32_MAX

/* debugger/haft-gdb.py reads this too. */
typedef struct site_node {
    uint32_t hash[2];             /* in halves, so that there is no padding */
    uint32_t groups[NODE_GROUPS]; /* 0 after the last; for a place, the first is its number */
    haft_site_id outer;           /* or IS_PLACE */
} site_node;

static haft_intern_table stored_places, stored_groups, stored_sites;
static const haft_site unknown = {.file = "", .function = ""};

/* HAFT_SITE_UNKNOWN reads as the place of number 0. */
HAFT_INLINE site_node node_of(haft_site_id id)
{
    if (id == HAFT_SITE_UNKNOWN)
        return (site_node){.outer = IS_PLACE};
    return *(const site_node *)haft_numbered(&stored_sites, id, sizeof(site_node));
}

static haft_site_id without_stack(haft_site_id id)
{
    for (haft_site_id outer; (outer = node_of(id).outer) != IS_PLACE;)
        id = outer;
    return id;
}

const haft_site *haft_site_place(haft_site_id id)
{
    const uint32_t number = node_of(without_stack(id)).groups[0];
    return number ? haft_numbered(&stored_places, number, sizeof(haft_site)) : &unknown;
}

static haft_site_id store_without_stack(const char *file, int32_t line, const char *function)
{
    const haft_site place = {haft_name_keep(file), haft_name_keep(function), line, 0, NULL};
    const uint32_t number =
        place.file && place.function ? haft_number_of(&stored_places, &place, sizeof place) : 0;
    const site_node node = {{number, IS_PLACE}, {number}, IS_PLACE};
    return number ? haft_entry_add(&stored_sites, &node, sizeof node.hash, sizeof node)
                  : HAFT_SITE_UNKNOWN;
}

/* Two chains, so that the multiplications overlap. */
HAFT_INLINE uint64_t hash_of(haft_stack own, haft_site_id outer)
{
    uint64_t one = haft_hash_word(0, outer), other = own.count;
    for (uint32_t i = 0; i < own.count; i++) {
        const uint64_t next = haft_hash_word(one, (uintptr_t)own.frames[i]);
        one = other;
        other = next;
    }
    return haft_mix(one) + other;
}

/* The site that has up to NODE_FRAMES frames of its own, and then those of @p outer. */
static haft_site_id store_node(haft_stack own, haft_site_id outer)
{
    const uint64_t hash = hash_of(own, outer);
    const haft_site_id known =
        haft_entry_find(&stored_sites, &hash, sizeof hash, sizeof(site_node));
    if (known)
        return known;
    site_node node = {.outer = outer};
    memcpy(node.hash, &hash, sizeof hash);
    for (uint32_t first = 0; first < own.count; first += GROUP_FRAMES) {
        frame_group group;
        for (uint32_t i = 0; i < GROUP_FRAMES; i++)
            group.frames[i] = first + i < own.count ? own.frames[first + i] : NULL;
        node.groups[first / GROUP_FRAMES] = haft_number_of(&stored_groups, &group, sizeof group);
        if (!node.groups[first / GROUP_FRAMES])
            return HAFT_SITE_UNKNOWN;
    }
    return haft_entry_add(&stored_sites, &node, sizeof node.hash, sizeof node);
}

haft_site_id haft_site_called_by(haft_site_id outer, haft_stack stack)
{
    while (stack.count) {
        const uint32_t first = (stack.count - 1) / NODE_FRAMES * NODE_FRAMES;
        outer = store_node((haft_stack){stack.frames + first, stack.count - first}, outer);
        stack.count = outer ? first : 0;
    }
    return outer;
}

haft_site_id haft_site_from_stack(haft_site_id place, haft_stack stack)
{
    return stack.count ? haft_site_called_by(without_stack(place), stack) : HAFT_SITE_UNKNOWN;
}

haft_stack haft_site_stack(haft_site_id id, const haft_return_point *frames[HAFT_STACK_LIMIT])
{
    uint32_t count = 0;
    for (site_node node = node_of(id); node.outer != IS_PLACE; node = node_of(node.outer))
        for (uint32_t i = 0; i < NODE_GROUPS && node.groups[i]; i++) {
            const frame_group *const group =
                haft_numbered(&stored_groups, node.groups[i], sizeof *group);
            for (uint32_t at = 0; at < GROUP_FRAMES && group->frames[at]; at++)
                if (count < HAFT_STACK_LIMIT)
                    frames[count++] = group->frames[at];
        }
    return (haft_stack){frames, count};
}

const haft_site *haft_site_get(haft_site_id id)
{
    static haft_intern_table expanded; /* of links, with a site's number in place of a hash */
    haft_intern_link link = {id, NULL};
    const haft_intern_link *kept =
        haft_entry_lookup(&expanded, &link, sizeof link.hash, sizeof link);
    if (kept)
        return kept->record;
    const haft_return_point *points[HAFT_STACK_LIMIT];
    const uint32_t count = haft_site_stack(id, points).count;
    haft_site *const site =
        count ? haft_pages_keep(sizeof *site + count * sizeof(haft_frame)) : NULL;
    const haft_site *const place = haft_site_place(id);
    if (!site)
        return place;
    haft_frame *const frames = (haft_frame *)(site + 1);
    for (uint32_t i = 0; i < count; i++)
        frames[i] = haft_frame_of(points[i]);
    *site = (haft_site){place->file, place->function, place->line, count, frames};
    link.record = site;
    kept = haft_entry_of(&expanded, &link, sizeof link.hash, sizeof link);
    return kept ? kept->record : place;
}

static bool same_text(const char *given, const char *stored)
{
    return !given || strcmp(given, stored) == 0;
}

static bool holds(const struct haft_site_cache_entry *entry, const char *file, int32_t line,
                  const char *function)
{
    if (entry->file != file || entry->line != line || entry->function != function)
        return false;
    const haft_site *const known = haft_site_place(entry->id);
    return entry->key || (same_text(file, known->file) && same_text(function, known->function));
}

haft_site_id haft_site_cache_refresh(struct haft_site_cache_entry *entry, const char *file,
                                     int32_t line, const char *function)
{
    /* Two busy sites often share an entry, so the one that was there before is kept too. */
    struct haft_site_cache_entry *const displaced = entry + HAFT_SITE_CACHE_PLACES;
    if (holds(entry, file, line, function))
        return entry->id;
    if (displaced->id != HAFT_SITE_UNKNOWN && holds(displaced, file, line, function))
        return displaced->id;
    *displaced = *entry;

    const haft_site_id id = store_without_stack(file, line, function);
    if (id == HAFT_SITE_UNKNOWN)
        return id;
    const bool constant =
        file && haft_module_is_constant(file) && (!function || haft_module_is_constant(function));
    *entry = (struct haft_site_cache_entry){file, function, line, id,
                                            constant ? haft_site_cache_key(file, line) : 0};
    return id;
}

static haft_site_id place_of(const haft_call *call)
{
    static const haft_part part = {.id = HAFT_PART_SITES, .size = sizeof(haft_site_cache)};
    haft_site_cache *const cache = haft_thread_part(&part);
    return cache ? haft_site_cached(cache, call->file, call->line, call->function)
                 : store_without_stack(call->file, call->line, call->function);
}

typedef struct request {
    haft_site_id place;
    const void *first; /* frames before this return address are haft's own */
} request;

static bool is_before_first(const haft_return_point *frame, const void *context)
{
    return frame->address != ((const request *)context)->first;
}

static uintptr_t describe(haft_stack stack, const haft_return_point *direct, const void *context)
{
    const request *const wanted = context;
    (void)direct;
    if (stack.count && is_before_first(stack.frames[0], wanted))
        return HAFT_SITE_UNKNOWN; /* haft's own frames could not be followed */
    return haft_site_from_stack(wanted->place, stack);
}

haft_site_id haft_site_here_slowly(const void *return_address, uintptr_t sp, uintptr_t fp,
                                   haft_site_id place, uint32_t depth)
{
    const haft_stack_query query = {
        .depth = depth, .describe = describe, .context = &(request){place, return_address}};
    return (haft_site_id)haft_stack_resolve(&(haft_caller){return_address, sp, fp},
                                            haft_site_tag(place, depth), &query)
               ?: place;
}

haft_site_id haft_site_of(const haft_call *call)
{
    /* A caller that names no file is still told apart by its module and offset. */
    const uint32_t depth = haft_max(haft_option_value(HAFT_OPTION_STACK_DEPTH), !call->file);
    const haft_site_id place = place_of(call);
    if (depth == 0 || !call->return_address)
        return place;
    haft_site_id id = HAFT_SITE_UNKNOWN;
    if (depth > 1) {
        const haft_caller caller = HAFT_CALLER;
        const uintptr_t tag = haft_site_tag(place, depth) | 2; /* this query skips frames */
        const haft_stack_query query = {.depth = depth,
                                        .skips = is_before_first,
                                        .describe = describe,
                                        .context = &(request){place, call->return_address}};
        id = haft_stack_cached(caller, tag) ?: haft_stack_resolve(&caller, tag, &query);
    }
    return id ?: haft_site_here((haft_caller){.return_address = call->return_address}, place, 1);
}
