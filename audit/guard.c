/* Writes and checks guards. */
#include "audit/guard.h"

#include "finding/report.h"

#include <inttypes.h>
#include <stdio.h>

/* Unlikely in text, small numbers and the upper bytes of doubles. */
#define GUARD_BYTE 0xad

static unsigned char *guard_of(const audit_record *block)
{
    return (unsigned char *)block->value + block->bytes;
}

void audit_guard_set(const audit_record *block)
{
    if (block->bytes)
        memset(guard_of(block), GUARD_BYTE, AUDIT_GUARD_BYTES);
}

void audit_guard_check(audit_record *block, const audit_origin *noticed)
{
    const unsigned char *guard = guard_of(block);
    if (!block->bytes || block->overrun ||
        (guard[0] == GUARD_BYTE && memcmp(guard, guard + 1, AUDIT_GUARD_BYTES - 1) == 0))
        return;
    block->overrun = true;

    size_t reach = AUDIT_GUARD_BYTES;
    while (reach > 1 && guard[reach - 1] == GUARD_BYTE)
        reach--;
    char detail[HAFT_DETAIL_LIMIT];
    snprintf(detail, sizeof detail, "from MPI_Alloc_mem: written %s%zu %s past its %" PRIu64,
             reach == AUDIT_GUARD_BYTES ? "at least " : "", reach, reach == 1 ? "byte" : "bytes",
             block->bytes);
    const haft_clue clues[] = {
        {.role = "created", .site = haft_site_get(block->holder->origin->site)},
        {.role = "noticed", .site = haft_site_get(noticed ? noticed->site : HAFT_SITE_UNKNOWN)},
    };
    haft_report(&(haft_finding){.problem = "overrun",
                                .kind = audit_kinds[AUDIT_MEMORY].name,
                                .detail = detail,
                                .count = 1,
                                .bytes = block->bytes,
                                .clues = clues,
                                .clue_count = noticed ? 2 : 1});
}

static void check_if_live(audit_record *block, void *unused)
{
    (void)unused;
    if (block->state == AUDIT_LIVE)
        audit_guard_check(block, NULL);
}

void audit_guards_check_all(void)
{
    if (!audit_mpi.world_is_open && !audit_mpi.open_sessions)
        return;
    bool locked = audit_ledger_lock(AUDIT_MEMORY);
    audit_ledger_each(AUDIT_MEMORY, check_if_live, NULL);
    audit_ledger_unlock(locked);
}
