/* What a destroyed table leaves to the next of its kind and size: where each slot's generations
 * stood. The new table goes on from there, so a stale handle stays refused as if the old one had
 * never ended. A trimmed page leaves its generations here too. A record belongs to one table at a
 * time, and lasts as long as the process. */
#ifndef HAFT_HANDLEMEM_CARRYOVER_H
#define HAFT_HANDLEMEM_CARRYOVER_H

#include "handlemem/table.h"

typedef struct haft_carryover {
    const char *name; /* of its last table */
    uint32_t slot_bits, generations;
    uint32_t first; /* the generation of a slot that has never been used */
    bool taken;
    bool wrapped;    /* some slot has been through all its generations */
    bool resting[2]; /* some slot is in that resting set */
    uint32_t rest_phase;
    uint64_t rested_for; /* allocations since that phase began */
    uint32_t count;      /* slots with a value */
    size_t size;
    void *values;
    struct haft_carryover *next;
} haft_carryover;

/* A record for a new table, or NULL without memory. Call it with the list of tables locked. */
haft_carryover *haft_carryover_take(const haft_layout *layout);

/* A byte holds a slot's value where it can: tables with more generations have few slots. */
static inline bool haft_carryover_is_wide(const haft_carryover *carryover)
{
    return carryover->generations > 128;
}

/* The next generation of @p slot; or, if it rests, the number of generations plus its phase. */
static inline uint32_t haft_carryover_generation(const haft_carryover *carryover, uint32_t slot)
{
    if (haft_likely(slot >= carryover->count))
        return carryover->first;
    return haft_carryover_is_wide(carryover) ? ((const uint32_t *)carryover->values)[slot]
                                             : ((const uint8_t *)carryover->values)[slot];
}

/* Makes room to set the values of the first @p count slots. False without memory. */
bool haft_carryover_grow(haft_carryover *carryover, uint32_t count);
void haft_carryover_set(haft_carryover *carryover, uint32_t slot, uint32_t value);

/* Ends the rest of the slots in that phase. */
void haft_carryover_wake(haft_carryover *carryover, uint32_t phase);

#endif
