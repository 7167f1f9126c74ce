/* The rare cases of small blocks: an empty bin, a full one, damage, and racing frees. */
#include "trmem/small.h"

#include "base/options.h"
#include "base/pages.h"
#include "finding/misuse.h"

/* The ring is counted in slots, so that the fast path need not add up bytes. This many bytes of
 * HAFT_QUARANTINE for each is twice the largest slot. */
enum {
    BYTES_PER_PLACE = 2048,
    BATCH_BYTES = 16 << 10
};

static size_t batch_of(size_t size_class)
{
    return haft_min(BATCH_BYTES / HAFT_SLAB_GRAIN / (size_class + 1), (HAFT_BIN_CAPACITY + 1) / 2);
}

void haft_small_start(haft_small_cache *cache, uint32_t id)
{
    const size_t length = haft_option_value(HAFT_OPTION_QUARANTINE) / BYTES_PER_PLACE;
    haft_slot *const ring = length ? haft_pages_keep(length * sizeof *ring) : NULL;
    cache->id = id;
    cache->oldest = cache->ring = ring ? ring : &cache->least_ring;
    cache->ring_end = cache->ring + (ring ? length : 1);
}

static void refill(haft_small_cache *cache, size_t size_class)
{
    haft_bin *const bin = &cache->bins[size_class];
    haft_slot taken[HAFT_BIN_CAPACITY];
    /* Reversed, so that new slots are used in rising order. */
    for (size_t i = haft_slab_take(size_class, cache->id, taken, batch_of(size_class)); i-- > 0;)
        bin->slots[bin->count++] = taken[i];
}

char *haft_small_allocate(haft_small_cache *cache, const haft_block *wanted)
{
    const size_t size_class = haft_size_class(wanted->size);
    haft_bin *const bin = &cache->bins[size_class];
    if (bin->count == 0)
        refill(cache, size_class);
    if (bin->count == 0)
        return NULL;
    const haft_slot next = bin->slots[bin->count - 1];
    if (!haft_small_poison_intact(next.block, size_class))
        haft_slot_check(next, wanted->created);
    return haft_small_take(bin, wanted->size, wanted->mem_class, wanted->created, wanted->number);
}

static void make_way(haft_small_cache *cache)
{
    const haft_slot_record *const oldest = cache->oldest->record;
    if (oldest->state != HAFT_SLOT_CACHED || oldest->holder != cache->id) {
        const haft_site_id freed =
            oldest->state == HAFT_SLOT_LIVE ? HAFT_SITE_UNKNOWN : oldest->freed;
        haft_report_misuse(&(haft_misuse){"double-free",
                                          HAFT_BLOCK_KIND,
                                          {{"freed", freed}, {"created", oldest->created}}},
                           "%p: two threads freed it at once", (void *)cache->oldest->block);
        *cache->oldest = (haft_slot){0};
        return;
    }
    const size_t size_class = haft_size_class(oldest->size);
    haft_bin *const bin = &cache->bins[size_class];
    bin->count = HAFT_BIN_CAPACITY / 2;
    haft_slab_give(size_class, &bin->slots[bin->count], HAFT_BIN_CAPACITY - bin->count);
}

void haft_small_free(haft_small_cache *cache, haft_slot slot, haft_site_id site)
{
    if (!haft_small_guards_intact(slot.block, slot.record->size))
        haft_slot_check(slot, site);
    if (!haft_small_can_put(cache))
        make_way(cache);
    haft_small_put(cache, slot, site);
}
