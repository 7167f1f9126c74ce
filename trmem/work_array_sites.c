/* Counts what each site frees, until it is known to be busy. */
#include "trmem/work_array_sites.h"

#include "trmem/large_map.h"
#include "valgrind/annotate.h"

enum {
    /* A site has work arrays once it has freed this much. One in so many is still held in full. */
    BUSY_KIB = 32 << 10,
    FULL_TURN = 64,
};

/* Sites that share a place take it from each other, and so are checked in full. */
typedef struct site_traffic {
    _Atomic haft_site_id site;
    _Atomic uint32_t kibibytes;
} site_traffic;

static site_traffic *traffic_of(haft_site_id site)
{
    static site_traffic traffic[4096];
    return &traffic[site % HAFT_COUNT_OF(traffic)];
}

static uint32_t kibibytes_freed(haft_site_id site)
{
    const site_traffic *const row = traffic_of(site);
    return haft_peek(&row->site) == site ? haft_peek(&row->kibibytes) : 0;
}

bool haft_site_has_work_arrays(haft_site_id site)
{
    return kibibytes_freed(site) >= BUSY_KIB;
}

bool haft_is_work_array(haft_site_id created, size_t size, uint64_t number)
{
    /* By a hash, so that a loop over a few arrays does not give every turn to one of them. */
    return haft_site_has_work_arrays(created) && size > HAFT_WORK_ARRAY_LEAST &&
           haft_mix(number) % FULL_TURN != 0;
}

bool haft_work_array_note_free(haft_site_id created, size_t size, uint64_t number)
{
    const uint32_t before = kibibytes_freed(created);
    if (before >= BUSY_KIB)
        return haft_is_work_array(created, size, number);
    if (haft_large_host.stands_in && !haft_large_host.cover && !haft_tool_watches_memory()) {
        haft_poke(&traffic_of(created)->site, created);
        haft_poke(&traffic_of(created)->kibibytes, before + (uint32_t)(size >> 10));
    }
    return false;
}
