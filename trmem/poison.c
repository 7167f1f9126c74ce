/* Finds and reports damage to guards and to freed memory. */
#include "trmem/poison.h"

#include "base/options.h"
#include "finding/report.h"
#include "valgrind/annotate.h"

enum {
    FILL_PATTERN = 0xda
};

void (*haft_damage_hook)(haft_site_id site, haft_edge edge);

#ifdef __x86_64__
/* Three times as fast as memcmp, which reads two ranges and stops to test. */
__attribute__((target("avx2"))) static bool is_poison_by_avx2(const char *start, size_t size)
{
    typedef uint64_t vector __attribute__((vector_size(32), may_alias, aligned(1)));
    const vector *const last = (const vector *)(start + size) - 4;
    const vector poison = (vector){0} + HAFT_POISON_WORD;
    vector damage = (*(const vector *)start ^ poison) | (last[0] ^ poison) | (last[1] ^ poison) |
                    (last[2] ^ poison) | (last[3] ^ poison);
    for (const vector *at = (const vector *)((uintptr_t)start & -sizeof *at) + 1; at < last;
         at += 4)
        damage |= (at[0] ^ poison) | (at[1] ^ poison) | (at[2] ^ poison) | (at[3] ^ poison);
    return !(damage[0] | damage[1] | damage[2] | damage[3]);
}
#endif

bool haft_is_long_poison(const char *start, size_t size)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return is_poison_by_avx2(start, size);
#endif
    /* If each byte equals the one a grain further on, all are what the first grain holds. */
    return haft_is_undamaged(haft_damage_at(start)) &&
           memcmp(start, start + HAFT_GRAIN, size - HAFT_GRAIN) == 0;
}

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

/* Repairs one range of @p block, and reports the damage unless @p problem is NULL. */
static bool check_range(const haft_guarded *block, const char *problem, char *start, size_t size,
                        haft_site_id freed, haft_site_id found)
{
    const size_t offset = first_damage(start, size);
    if (offset == size)
        return false;
    if (problem)
        haft_report_misuse(block->scope, problem, block->kind,
                           HAFT_CLUES(haft_clue_at("created", block->created),
                                      haft_clue_at("freed", freed), haft_clue_at("found", found)),
                           "%p: written at offset %td of %zu bytes", (void *)block->start,
                           start + offset - block->start, block->size);
    if (haft_damage_hook)
        haft_damage_hook(block->created, freed                  ? HAFT_EDGE_NONE
                                         : start < block->start ? HAFT_EDGE_START
                                                                : HAFT_EDGE_END);
    memset(start, HAFT_POISON, size);
    return true;
}

bool haft_check_guards(const haft_guarded *live, haft_site_id found)
{
    const bool under =
        check_range(live, "underrun", live->start - live->front, live->front, 0, found);
    return check_range(live, "overrun", live->start + live->size, live->back, 0, found) || under;
}

bool haft_check_poison(const haft_guarded *freed, size_t kept, haft_site_id found)
{
    const bool within = check_range(freed, "write-after-free", freed->start + kept,
                                    freed->size - kept + freed->back, freed->freed, found);
    return check_range(freed, within ? NULL : "write-after-free", freed->start - freed->front,
                       freed->front, freed->freed, found) ||
           within;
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
