/* Keeps the generations of a destroyed table's slots for the next table. The records are mapped,
 * not from the heap, so that a clean program ends with no heap in use. */
#include "handlemem/carryover.h"

#include "base/pages.h"

/* Values that take more get a mapping of their own. */
enum {
    SMALL_SIZE = 512
};

static haft_carryover *records[HAFT_KIND_COUNT];
static uint32_t started[HAFT_KIND_COUNT];

/* The record's number within its kind, reversed into the top bits: tables that share a kind start
 * as far apart as they can, so that the handles of one seldom resolve in another. */
static uint32_t spread_start(uint32_t number, uint32_t generations)
{
    uint32_t start = 0;
    for (uint32_t bit = generations / 2; bit; bit /= 2, number /= 2)
        start |= number % 2 * bit;
    return start;
}

haft_carryover *haft_carryover_take(const haft_layout *layout)
{
    const uint32_t kind = layout->params.kind;
    const uint32_t generations = layout->generations;
    haft_carryover *found = NULL, **link = &records[kind];
    for (haft_carryover *each; (each = *link); link = &each->next) {
        if (each->taken || each->slot_bits != layout->slot_bits || each->generations != generations)
            continue;
        if (!found || (found->name != layout->params.name && each->name == layout->params.name))
            found = each;
    }
    if (!found && (found = *link = haft_pages_keep(sizeof *found)))
        *found = (haft_carryover){.slot_bits = layout->slot_bits,
                                  .generations = generations,
                                  .first = spread_start(started[kind]++, generations)};
    if (found) {
        found->name = layout->params.name;
        found->taken = true;
    }
    return found;
}

bool haft_carryover_grow(haft_carryover *carryover, uint32_t count)
{
    const size_t needed = (size_t)count * (haft_carryover_is_wide(carryover) ? 4 : 1);
    if (needed > carryover->size) {
        const size_t size = haft_round_up(haft_max(needed, 2 * carryover->size), SMALL_SIZE);
        void *const values = size == SMALL_SIZE ? haft_pages_keep(size) : haft_pages_map(size, 0);
        if (!values)
            return false;
        if (carryover->size)
            memcpy(values, carryover->values, carryover->size);
        if (carryover->size > SMALL_SIZE)
            haft_pages_unmap(carryover->values, carryover->size);
        carryover->values = values;
        carryover->size = size;
    }
    while (carryover->count < count)
        haft_carryover_set(carryover, carryover->count++, carryover->first);
    return true;
}

void haft_carryover_set(haft_carryover *carryover, uint32_t slot, uint32_t value)
{
    if (haft_carryover_is_wide(carryover))
        ((uint32_t *)carryover->values)[slot] = value;
    else
        ((uint8_t *)carryover->values)[slot] = (uint8_t)value;
    if (value >= carryover->generations)
        carryover->resting[value - carryover->generations] = true;
}

void haft_carryover_wake(haft_carryover *carryover, uint32_t phase)
{
    for (uint32_t slot = 0; carryover->resting[phase] && slot < carryover->count; slot++)
        if (haft_carryover_generation(carryover, slot) == carryover->generations + phase)
            haft_carryover_set(carryover, slot, 0);
    carryover->resting[phase] = false;
}
