/* A pattern only fits a text that contains each stretch between its wildcards. So a rule is filed
 * under one short piece of such a stretch, the one that has the fewest rules so far, and a text is
 * looked up by all of its pieces. Letter case is ignored, which can only add candidates. */
#include "cli/report/pattern_index.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#define PIECE_LIMIT sizeof(uint64_t)

typedef struct bucket {
    rule_chain *first;
    rule_chain *last;
    size_t count;
} bucket;

/* Text has no zero byte, so pieces of different sizes differ. */
static uint64_t piece_at(const char *text, size_t size)
{
    uint64_t piece = 0;
    for (size_t index = 0; index < size; index++)
        piece = piece << 8 | (uint8_t)tolower((unsigned char)text[index]);
    return piece;
}

typedef struct choice {
    uint64_t piece;
    size_t size;
    size_t rules;
} choice;

static void consider(const pattern_index *index, const char *stretch, size_t length, choice *best)
{
    const size_t size = MIN(length, PIECE_LIMIT);
    for (size_t start = 0; size && start + size <= length; start++) {
        const uint64_t piece = piece_at(stretch + start, size);
        const bucket *known = map_find(&index->buckets, &piece, sizeof piece);
        const size_t rules = known ? known->count : 0;
        if (rules < best->rules || (rules == best->rules && size > best->size))
            *best = (choice){piece, size, rules};
    }
}

void pattern_index_add(pattern_index *index, size_t number, const text_list *patterns)
{
    /* A rule of nothing but wildcards gets the empty piece, which every text has. */
    choice best = {.rules = SIZE_MAX};
    FOR_EACH (pattern, *patterns) {
        for (const char *at = pattern; *at; at += strspn(at, "*?")) {
            const size_t length = strcspn(at, "*?");
            consider(index, at, length, &best);
            at += length;
        }
    }
    index->piece_sizes |= 1U << best.size;
    bucket *into =
        map_record(index->memory, &index->buckets, &best.piece, sizeof best.piece, sizeof *into);
    rule_chain *link = arena_copy(index->memory, &(rule_chain){number, NULL}, sizeof *link);
    *(into->count++ ? &into->last->next : &into->first) = link;
    into->last = link;
}

const rule_chain *const *pattern_index_find(pattern_index *index, const char *text)
{
    const size_t length = strlen(text);
    void **slot = map_slot(index->memory, &index->results, text, length);
    if (*slot)
        return *slot;
    ARRAY(const rule_chain *) chains = {0};
    for (size_t size = 0; size <= PIECE_LIMIT && size <= length; size++) {
        const size_t starts = !(index->piece_sizes >> size & 1) ? 0 : size ? length - size + 1 : 1;
        for (size_t start = 0; start < starts; start++) {
            const uint64_t piece = piece_at(text + start, size);
            const bucket *found = map_find(&index->buckets, &piece, sizeof piece);
            if (found)
                ARRAY_ADD(index->memory, chains, found->first);
        }
    }
    ARRAY_ADD(index->memory, chains, NULL);
    return *slot = chains.items;
}
