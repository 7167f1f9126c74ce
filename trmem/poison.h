/* Poison: the byte that fills the guards around a block or object, and the whole of a freed one.
 * Any other byte found there was written by mistake.
 *
 * Guards and freed memory use the same value, so a free only fills the block's own bytes, and a
 * block that is reused has its guards already. Read as a pointer the value faults, and as a count
 * it is negative. */
#ifndef HAFT_TRMEM_POISON_H
#define HAFT_TRMEM_POISON_H

#include "finding/site/site.h"

#define HAFT_POISON 0xfc
#define HAFT_POISON_WORD UINT64_C(0xfcfcfcfcfcfcfcfc)

HAFT_INLINE bool haft_word_is_poison(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return haft_likely(word == HAFT_POISON_WORD);
}

/* Sixteen bytes at any address, which the processor reads or writes at once. */
typedef uint64_t haft_grain __attribute__((vector_size(16), may_alias, aligned(1)));
#define HAFT_GRAIN sizeof(haft_grain)

/* Above this size, wider vectors are worth a function call. */
#define HAFT_LONG_POISON 128

/* The bits of the grain at @p at that differ from poison. */
HAFT_INLINE haft_grain haft_damage_at(const char *at)
{
    return *(const haft_grain *)at ^ HAFT_POISON_WORD;
}

HAFT_INLINE bool haft_is_undamaged(haft_grain damage)
{
    return (damage[0] | damage[1]) == 0;
}

bool haft_is_long_poison(const char *start, size_t size);

/* Whether all @p size bytes, which are at least two grains, are poison. Fast paths pass false for
 * @p may_call, here and below, since a function that makes no call needs to save no registers. */
HAFT_INLINE bool haft_is_poison(const char *start, size_t size, bool may_call)
{
    if (may_call && size > HAFT_LONG_POISON)
        return haft_is_long_poison(start, size);
    /* Two grains at a time; the last two may overlap the others. */
    const char *const last = start + size - 2 * HAFT_GRAIN;
    haft_grain damage = haft_damage_at(last) | haft_damage_at(last + HAFT_GRAIN);
    for (; start < last; start += 2 * HAFT_GRAIN)
        damage |= haft_damage_at(start) | haft_damage_at(start + HAFT_GRAIN);
    return haft_is_undamaged(damage);
}

/* Fills @p size bytes. Unless they are whole grains, it may also fill part of the grain after them,
 * or for less than a grain of the one before. Those must be guards. */
HAFT_INLINE void haft_poison(char *start, size_t size, bool may_call)
{
    if (may_call && size > HAFT_LONG_POISON) {
        __asm__("" : "+r"(size)); /* gcc would inline a string instruction, slow to start */
        memset(start, HAFT_POISON, size);
        return;
    }
    const haft_grain poison = {HAFT_POISON_WORD, HAFT_POISON_WORD};
    haft_grain *at = (haft_grain *)start, *const last = (haft_grain *)(start + size) - 1;
    for (; at < last; at += 2) {
        at[0] = at[1] = poison;
        __asm__("" : "+r"(at)); /* keeps a few stores from becoming a call of memset */
    }
    *last = poison;
}

typedef enum haft_edge {
    HAFT_EDGE_NONE,
    HAFT_EDGE_START,
    HAFT_EDGE_END,
} haft_edge;

/* If set, is told of damage to something that was created at @p site: beside @p edge, or with none
 * after its free. It may be called under any lock. */
extern HAFT_HIDDEN void (*haft_damage_hook)(haft_site_id site, haft_edge edge);

/* A heap block or a table object, with the guards on both sides of it. */
typedef struct haft_guarded {
    const char *kind;
    char *start;
    size_t size;
    size_t front, back;
    haft_site_id created, freed;
    const haft_scope *scope;
} haft_guarded;

/* Each of these reports the damage that it finds, repairs it so that it is reported once, and
 * returns whether there was any. @p found is the call that looks. They leave what they checked
 * accessible to Valgrind and the sanitizers. */
bool haft_check_guards(const haft_guarded *live, haft_site_id found);

/* The first @p kept bytes are not poisoned. */
bool haft_check_poison(const haft_guarded *freed, size_t kept, haft_site_id found);

/* Makes the guards an error to touch under those tools. */
void haft_forbid_guards(const haft_guarded *block);

/* Applies HAFT_FILL to new memory. */
void haft_fill_new(void *start, size_t size);

#endif
