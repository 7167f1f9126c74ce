/* Guard bytes after the blocks of MPI_Alloc_mem, which show an overrun. None go before a block,
 * where they would spoil the alignment that the program asked MPI for. */
#include "audit/mpi/objects/ledger.h"
#include "finding/report.h"
#include "valgrind/annotate.h"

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
    if (!block->bytes)
        return;
    memset(guard_of(block), GUARD_BYTE, AUDIT_GUARD_BYTES);
    haft_tool_forbid(guard_of(block), AUDIT_GUARD_BYTES);
}

void audit_block_forbid(const audit_record *block)
{
    haft_tool_forbid((void *)block->value, block->bytes);
}

void audit_block_allow(const audit_record *block)
{
    if (block->bytes)
        haft_tool_allow_unwritten((void *)block->value, block->bytes + AUDIT_GUARD_BYTES);
}

/* How far past its end the block was written, as far as its guard shows. */
static size_t reach_of_damage(const audit_record *block)
{
    unsigned char guard[AUDIT_GUARD_BYTES];
    haft_tool_allow(guard_of(block), sizeof guard);
    memcpy(guard, guard_of(block), sizeof guard);
    haft_tool_forbid(guard_of(block), sizeof guard);
    if (guard[0] == GUARD_BYTE && memcmp(guard, guard + 1, sizeof guard - 1) == 0)
        return 0;
    size_t reach = sizeof guard;
    while (reach > 1 && guard[reach - 1] == GUARD_BYTE)
        reach--;
    return reach;
}

void audit_guard_check(audit_record *block, const audit_origin *noticed)
{
    size_t reach = block->bytes && !block->overrun ? reach_of_damage(block) : 0;
    if (!reach)
        return;
    block->overrun = true;

    char detail[HAFT_DETAIL_LIMIT];
    snprintf(detail, sizeof detail, "from MPI_Alloc_mem: written %s%zu %s past its %" PRIu64,
             reach == AUDIT_GUARD_BYTES ? "at least " : "", reach, reach == 1 ? "byte" : "bytes",
             block->bytes);
    const haft_clue clues[] = {
        {.role = "created", .site = haft_site_get(block->counter->site)},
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
    if (!audit_mpi_is_open())
        return;
    bool locked = audit_ledger_lock(AUDIT_MEMORY);
    audit_ledger_each(AUDIT_MEMORY, check_if_live, NULL);
    audit_ledger_unlock(locked);
}
