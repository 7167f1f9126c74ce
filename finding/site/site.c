/* Stored sites. A site is identified by its names, its line and its return addresses; the addresses
 * are turned into modules and offsets once, when the site is new and its code still loaded. */
#include "finding/site/site.h"

#include "base/options.h"
#include "base/pages.h"
#include "base/thread.h"
#include "finding/site/intern.h"
#include "finding/site/module.h"
#include "finding/site/name.h"
#include "finding/site/stack.h"

#include <errno.h>

typedef struct record {
    haft_site site;
    void *const *addresses;
    haft_frame frames[]; /* the addresses follow */
} record;

typedef struct key {
    haft_site site;
    void *const *addresses;
} key;

enum {
    SHELF = 4096
};

static const haft_site unknown = {.file = "", .function = ""};
static _Atomic(const haft_site **) shelves[HAFT_SITE_LIMIT / SHELF];
static const haft_part cache_part = {.id = HAFT_PART_SITES, .size = sizeof(haft_site_cache)};

static bool matches(const void *stored, const void *wanted)
{
    const record *const a = stored;
    const key *const b = wanted;
    const uint32_t count = b->site.frame_count;
    return a->site.file == b->site.file && a->site.function == b->site.function &&
           a->site.line == b->site.line && a->site.frame_count == count &&
           (count == 0 || memcmp(a->addresses, b->addresses, count * sizeof(void *)) == 0) &&
           (!b->site.frames || memcmp(a->frames, b->site.frames, count * sizeof(haft_frame)) == 0);
}

static bool fill(void *storage, const void *wanted, uint32_t id)
{
    if (id >= HAFT_SITE_LIMIT)
        return false;
    if (!shelves[id / SHELF])
        shelves[id / SHELF] = haft_pages_keep(SHELF * sizeof(haft_site *));
    if (!shelves[id / SHELF])
        return false;

    record *const added = storage;
    const key *const source = wanted;
    const uint32_t count = source->site.frame_count;
    void **const addresses = (void **)&added->frames[count];
    for (uint32_t i = 0; i < count; i++) {
        added->frames[i] = source->site.frames[i];
        addresses[i] = source->addresses[i];
    }
    added->site = source->site;
    added->site.frames = added->frames;
    added->addresses = addresses;
    shelves[id / SHELF][id % SHELF] = &added->site;
    return true;
}

static haft_intern_type sites = {.matches = matches, .fill = fill};

static haft_site_id store(key wanted)
{
    static atomic_bool at_limit;
    const uint32_t count = wanted.site.frame_count;
    const uint64_t seed = haft_mix((uintptr_t)wanted.site.file + (uint32_t)wanted.site.line) +
                          (uintptr_t)wanted.site.function;
    const uint64_t hash = haft_hash_bytes(seed, wanted.addresses, count * sizeof(void *));
    const void *found = haft_intern_find(&sites, hash, &wanted);
    if (found)
        return haft_intern_id(found);
    if (atomic_load(&at_limit))
        return HAFT_SITE_UNKNOWN;

    const int saved_errno = errno;
    haft_frame frames[HAFT_STACK_LIMIT];
    haft_module_locate(wanted.addresses, count, frames);
    wanted.site.frames = frames;
    found = haft_intern(&sites, hash, &wanted,
                        sizeof(record) + count * (sizeof(haft_frame) + sizeof(void *)));
    errno = saved_errno;
    const haft_site_id id = found ? haft_intern_id(found) : HAFT_SITE_UNKNOWN;
    if (id == HAFT_SITE_LIMIT - 1)
        atomic_store(&at_limit, true);
    return id;
}

static haft_site_id store_without_stack(const char *file, int32_t line, const char *function)
{
    const haft_site site = {haft_name_keep(file), haft_name_keep(function), line, 0, NULL};
    return site.file && site.function ? store((key){.site = site}) : HAFT_SITE_UNKNOWN;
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
    return entry->constant ||
           (same_text(file, known->file) && same_text(function, known->function));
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
    if (id != HAFT_SITE_UNKNOWN)
        *entry = (struct haft_site_cache_entry){file, function, line, id,
                                                file && is_constant(file) && is_constant(function)};
    return id;
}

haft_site_id haft_site_relocated(haft_site_id id)
{
    const haft_site *const site = haft_site_get(id);
    if (site->frame_count == 0)
        return id;
    haft_frame frames[HAFT_STACK_LIMIT];
    key wanted = {*site, ((const record *)site)->addresses};
    haft_module_locate(wanted.addresses, site->frame_count, frames);
    wanted.site.frames = frames;
    const haft_site_id relocated = store(wanted);
    return relocated != HAFT_SITE_UNKNOWN ? relocated : id;
}

haft_site_id haft_site_with_stack(const haft_call *call, void *const *addresses, uint32_t count)
{
    haft_site_cache *const cache = haft_thread_part(&cache_part);
    const haft_site_id id = cache ? haft_site_cached(cache, call->file, call->line, call->function)
                                  : store_without_stack(call->file, call->line, call->function);
    if (count == 0)
        return id;
    key wanted = {*haft_site_get(id), addresses};
    wanted.site.frames = NULL; /* the addresses alone decide */
    wanted.site.frame_count = (uint32_t)haft_min(count, HAFT_STACK_LIMIT);
    const haft_site_id with_stack = store(wanted);
    return with_stack != HAFT_SITE_UNKNOWN ? with_stack : id;
}

haft_site_id haft_site_of(const haft_call *call)
{
    void *addresses[HAFT_STACK_LIMIT];
    /* A caller that names no file is still told apart by its module and offset. */
    const uint64_t depth = haft_max(haft_option_value(HAFT_OPTION_STACK_DEPTH), !call->file);
    const uint32_t count =
        depth && call->return_address
            ? haft_stack_capture(call->return_address, addresses, (uint32_t)depth)
            : 0;
    return haft_site_with_stack(call, count ? addresses : NULL, count);
}

const haft_site *haft_site_get(haft_site_id id)
{
    return id == HAFT_SITE_UNKNOWN ? &unknown : shelves[id / SHELF][id % SHELF];
}

haft_site_id haft_site_id_of(const haft_site *site)
{
    return site == &unknown ? HAFT_SITE_UNKNOWN : haft_intern_id(site);
}
