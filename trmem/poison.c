/* Finds and reports damage to guards and to freed memory. */
#include "trmem/poison.h"

#include "base/common.h"
#include "base/options.h"
#include "finding/report.h"
#include "valgrind/annotate.h"

enum {
    FILL_PATTERN = 0xda
};

/* The offset of the first byte that is not poison, or @p size. */
static size_t first_damage(const char *start, size_t size)
{
    haft_tool_allow(start, size);
    const unsigned char *const bytes = (const unsigned char *)start;
    if (size >= 2 * HAFT_GRAIN ? haft_is_poison(start, size, true)
                               : size == HAFT_GRAIN && haft_is_undamaged(haft_damage_at(start)))
        return size;
    size_t offset = 0;
    while (offset < size && bytes[offset] == HAFT_POISON)
        offset++;
    return offset;
}

static bool check_guard(const haft_guarded *block, const char *problem, char *guard, size_t size,
                        haft_site_id found)
{
    const size_t offset = first_damage(guard, size);
    if (offset == size)
        return false;
    haft_report_misuse(
        block->scope, problem, block->kind,
        HAFT_CLUES(haft_clue_at("created", block->created), haft_clue_at("found", found)),
        "%p: written at offset %td of %zu bytes", (void *)block->start,
        guard + offset - block->start, block->size);
    memset(guard, HAFT_POISON, size);
    return true;
}

bool haft_check_guards(const haft_guarded *live, haft_site_id found)
{
    const bool under = check_guard(live, "underrun", live->start - live->front, live->front, found);
    const bool over = check_guard(live, "overrun", live->start + live->size, live->back, found);
    return under || over;
}

static bool check_freed_range(const haft_guarded *block, char *start, size_t size, bool reported,
                              haft_site_id found)
{
    const size_t offset = first_damage(start, size);
    if (offset == size)
        return reported;
    if (!reported)
        haft_report_misuse(block->scope, "write-after-free", block->kind,
                           HAFT_CLUES(haft_clue_at("created", block->created),
                                      haft_clue_at("freed", block->freed),
                                      haft_clue_at("found", found)),
                           "%p: written at offset %td of %zu bytes", (void *)block->start,
                           start + offset - block->start, block->size);
    memset(start, HAFT_POISON, size);
    return true;
}

bool haft_check_poison(const haft_guarded *freed, size_t kept, haft_site_id found)
{
    const bool within = check_freed_range(freed, freed->start + kept,
                                          freed->size - kept + freed->back, false, found);
    return check_freed_range(freed, freed->start - freed->front, freed->front, within, found);
}

void haft_forbid_guards(const haft_guarded *block)
{
    haft_tool_forbid(block->start - block->front, block->front);
    haft_tool_forbid(block->start + block->size, block->back);
}

void haft_fill_new(void *start, size_t size)
{
    const uint64_t fill = haft_option_value(HAFT_OPTION_FILL);
    if (fill == HAFT_FILL_NONE)
        return;
    memset(start, fill == HAFT_FILL_ZERO ? 0 : FILL_PATTERN, size);
    if (fill == HAFT_FILL_PATTERN)
        haft_tool_allow_unwritten(start, size);
}
