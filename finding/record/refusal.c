/* A refusal lies in the header of the findings file, which needs no further memory. */
#include "finding/record/refusal.h"

#include "base/lock.h"
#include "finding/record/store.h"
#include "finding/record/vitals.h"

/* Handling a refusal often takes memory too. For this long, smaller ones are its consequences. */
#define CONSEQUENCES_NS UINT64_C(5000000000)

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_HEAP);

static bool displaces(const haft_refusal *kept, uint64_t bytes, bool is_reservation, uint64_t ns)
{
    if (!kept->bytes)
        return true;
    if (is_reservation != (kept->type == HAFT_REFUSED_RESERVATION))
        return !is_reservation;
    return kept->type == HAFT_REFUSED_AND_REPLACED || bytes > kept->bytes ||
           ns > kept->ns + CONSEQUENCES_NS;
}

/* As haft_refusal has it. A program may be refused at one place again and again. */
static uint32_t saved_site(const haft_refusal *kept, haft_site_id site)
{
    static haft_site_id latest;
    if (kept->site && site == latest)
        return kept->site;
    latest = site;
    uint32_t number;
    return site != HAFT_SITE_UNKNOWN && haft_store_site(site, &number) ? number + 1 : 0;
}

void haft_refusal_note(uint64_t bytes, const char *kind, haft_site_id site, bool is_reservation)
{
    haft_store_start *const start = (haft_store_start *)haft_store_header_get(!is_reservation);
    if (!start)
        return;
    haft_vitals_sample_self(0);
    haft_lock_take(&lock);
    haft_refusal *const kept = &start->refusal;
    const uint64_t ns = haft_vitals_elapsed_ns(start);
    if (displaces(kept, bytes, is_reservation, ns)) {
        kept->bytes = 0;
        kept->ns = ns;
        kept->address_space = start->vitals.address_space;
        kept->data = start->vitals.data;
        kept->site = saved_site(kept, site);
        kept->type = is_reservation ? HAFT_REFUSED_RESERVATION : HAFT_REFUSED_MEMORY;
        strncpy(kept->kind, kind, sizeof kept->kind - 1);
        kept->bytes = bytes;
    }
    haft_lock_drop(&lock);
    haft_store_flush();
}

void haft_refusal_replace(void)
{
    haft_store_start *const start = (haft_store_start *)haft_store_header_get(false);
    if (start &&
        atomic_compare_exchange_strong(&start->refusal.type, &(uint32_t){HAFT_REFUSED_MEMORY},
                                       HAFT_REFUSED_AND_REPLACED))
        haft_store_flush();
}

void haft_refusal_withdraw(const char *kind)
{
    haft_store_start *const start = (haft_store_start *)haft_store_header_get(false);
    if (!start || !start->refusal.bytes)
        return;
    haft_lock_take(&lock);
    if (strcmp(start->refusal.kind, kind) == 0)
        start->refusal.bytes = 0;
    haft_lock_drop(&lock);
    haft_store_flush();
}
