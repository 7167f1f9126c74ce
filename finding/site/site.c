/* Stored sites. A site is identified by its names, its line and its return points. */
#include "finding/site/site.h"

#include "base/options.h"
#include "base/pages.h"
#include "base/thread.h"
#include "finding/site/intern.h"
#include "finding/site/name.h"

typedef struct record {
    haft_site site;
    const haft_return_point *points[];
} record;

typedef struct key {
    const haft_site *place;
    haft_stack stack;
} key;

enum {
    BLOCK = 4096
};

static const haft_site unknown = {.file = "", .function = ""};
static _Atomic(const haft_site **) by_id[HAFT_SITE_LIMIT / BLOCK];
static atomic_bool at_limit;

HAFT_INLINE bool matches(const void *stored, const void *wanted)
{
    const record *const a = stored;
    const key *const b = wanted;
    const uint32_t count = b->stack.count;
    return a->site.file == b->place->file && a->site.function == b->place->function &&
           a->site.line == b->place->line && a->site.frame_count == count &&
           (count == 0 || memcmp(a->points, b->stack.frames, count * sizeof(void *)) == 0);
}

static bool fill(void *storage, const void *wanted, uint32_t id)
{
    at_limit = id >= HAFT_SITE_LIMIT;
    if (!at_limit && !by_id[id / BLOCK])
        by_id[id / BLOCK] = haft_pages_keep(BLOCK * sizeof(haft_site *));
    if (at_limit || !by_id[id / BLOCK])
        return false;

    record *const added = storage;
    const key *const source = wanted;
    static haft_intern_room frames_room; /* apart, since no search reads them */
    const uint32_t count = source->stack.count;
    haft_frame *const frames =
        count ? haft_intern_allocate(&frames_room, count * sizeof *frames) : NULL;
    if (count && !frames)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        const haft_return_point *const point = added->points[i] = source->stack.frames[i];
        const haft_module *const module = point->module;
        frames[i] =
            (haft_frame){module->path, module->build_id, (uintptr_t)point->address - module->bias};
    }
    added->site = *source->place;
    added->site.frame_count = count;
    added->site.frames = frames;
    by_id[id / BLOCK][id % BLOCK] = &added->site;
    return true;
}

static haft_site_id store(const haft_site *place, haft_stack stack)
{
    static haft_intern_type sites = {.matches = matches, .fill = fill};
    const key wanted = {place, stack};
    const uint64_t seed =
        haft_mix((uintptr_t)place->file + (uint32_t)place->line) + (uintptr_t)place->function;
    const uint64_t hash = haft_hash_bytes(seed, stack.frames, stack.count * sizeof(void *));
    const void *found = haft_intern_find(&sites, hash, matches, &wanted);
    if (!found && !at_limit)
        found = haft_intern(&sites, hash, &wanted, sizeof(record) + stack.count * sizeof(void *));
    return found ? haft_intern_id(found) : HAFT_SITE_UNKNOWN;
}

static haft_site_id store_without_stack(const char *file, int32_t line, const char *function)
{
    const haft_site site = {haft_name_keep(file), haft_name_keep(function), line, 0, NULL};
    return site.file && site.function ? store(&site, (haft_stack){0}) : HAFT_SITE_UNKNOWN;
}

static bool same_text(const char *given, const char *stored)
{
    return !given || strcmp(given, stored) == 0;
}

static bool is_constant(const char *text)
{
    return !text || haft_module_is_constant(text);
}

static bool holds(const struct haft_site_cache_entry *entry, const char *file, int32_t line,
                  const char *function)
{
    if (entry->file != file || entry->line != line || entry->function != function)
        return false;
    const haft_site *const known = haft_site_get(entry->id);
    return entry->key || (same_text(file, known->file) && same_text(function, known->function));
}

haft_site_id haft_site_cache_refresh(struct haft_site_cache_entry *entry, const char *file,
                                     int32_t line, const char *function)
{
    /* Two busy sites often share a place, and must not each store the other out. */
    struct haft_site_cache_entry *const displaced = entry + HAFT_SITE_CACHE_PLACES;
    if (holds(entry, file, line, function))
        return entry->id;
    if (displaced->id != HAFT_SITE_UNKNOWN && holds(displaced, file, line, function))
        return displaced->id;
    *displaced = *entry;

    const haft_site_id id = store_without_stack(file, line, function);
    if (id == HAFT_SITE_UNKNOWN)
        return id;
    const bool constant = file && is_constant(file) && is_constant(function);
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

haft_site_id haft_site_from_stack(haft_site_id place, haft_stack stack)
{
    return stack.count ? store(haft_site_get(place), stack) : HAFT_SITE_UNKNOWN;
}

haft_site_id haft_site_with_stack(const haft_call *call, void *const *addresses, uint32_t count)
{
    const haft_return_point *points[HAFT_STACK_LIMIT];
    uint32_t found = 0;
    while (found < haft_min(count, HAFT_STACK_LIMIT) &&
           (points[found] = haft_return_point_at(addresses[found])))
        found++;
    const haft_site_id place = place_of(call);
    return haft_site_from_stack(place, (haft_stack){points, found}) ?: place;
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
    const haft_stack_query query = {depth, NULL, describe, &(request){place, return_address}};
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
        const haft_stack_query query = {depth, is_before_first, describe,
                                        &(request){place, call->return_address}};
        id = haft_stack_cached(caller, tag) ?: haft_stack_resolve(&caller, tag, &query);
    }
    return id ?: haft_site_here((haft_caller){.return_address = call->return_address}, place, 1);
}

const haft_site *haft_site_get(haft_site_id id)
{
    return id == HAFT_SITE_UNKNOWN ? &unknown : by_id[id / BLOCK][id % BLOCK];
}

haft_site_id haft_site_id_of(const haft_site *site)
{
    return site == &unknown ? HAFT_SITE_UNKNOWN : haft_intern_id(site);
}

haft_stack haft_site_stack(haft_site_id id)
{
    const haft_site *const site = haft_site_get(id);
    return (haft_stack){id ? ((const record *)site)->points : NULL, site->frame_count};
}
