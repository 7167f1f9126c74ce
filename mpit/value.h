/* Values of each type: their sizes, arithmetic on them, and the runtime's storage of them. */
#ifndef HAFT_MPIT_VALUE_H
#define HAFT_MPIT_VALUE_H

#include <haft/mpit.h>

/* One element of a sum or a watermark. Unsigned types of any width are kept in `whole`. */
typedef union haft_number {
    uint64_t whole;
    double real;
} haft_number;

/* Bytes in one element; 0 if @p type is none. */
size_t haft_value_size(haft_mpit_type type);

/* Element @p index of an array of an unsigned type or of doubles. It need not be aligned. */
haft_number haft_value_get(haft_mpit_type type, const void *array, int index);
void haft_value_put(haft_mpit_type type, void *array, int index, haft_number number);

/* Whether @p number lies beyond @p mark in the direction of a watermark class. */
static inline bool haft_value_passes(haft_mpit_type type, haft_mpit_class watermark,
                                     haft_number number, haft_number mark)
{
    if (watermark == HAFT_MPIT_HIGHWATERMARK)
        return type == HAFT_MPIT_DOUBLE ? number.real > mark.real : number.whole > mark.whole;
    return type == HAFT_MPIT_DOUBLE ? number.real < mark.real : number.whole < mark.whole;
}

/* Copy a value from and to storage that the runtime may be using. Text is always terminated, and
 * nothing after its terminator is written. */
void haft_value_load(haft_mpit_type type, int count, const void *storage, void *value);
void haft_value_store(haft_mpit_type type, int count, void *storage, const void *value);

haft_number haft_gauge_level(const haft_mpit_gauge *gauge);

/* Stores the gauge's extreme since the last call for this class, and starts it again from the
 * level. Returns false, having lost nothing, if the extreme is the level. */
bool haft_gauge_collect(haft_mpit_gauge *gauge, haft_mpit_class watermark, haft_number *extreme);

#endif
