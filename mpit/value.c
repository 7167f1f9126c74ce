/* Reads and writes the values of the tool interface's variables. The runtime updates its
 * variables without the interface's lock, so each number is moved with one atomic access. All
 * are relaxed and pair with nothing: a number carries no other data.
 *
 * A gauge keeps its extremes since a tool last looked, whatever handles exist. Setting one thus
 * costs the same with no tool as with a thousand sessions, and takes no lock. */
#include "mpit/value.h"

#include <string.h>

/* The runtime's storage has whichever type of this width the variable says. */
typedef uint32_t __attribute__((may_alias)) any32;
typedef uint64_t __attribute__((may_alias)) any64;

enum {
    GAUGE_LEVEL,
    GAUGE_HIGHEST,
    GAUGE_LOWEST
};

size_t haft_value_size(haft_mpit_type type)
{
    static const size_t sizes[] = {
        [HAFT_MPIT_INT] = sizeof(int),
        [HAFT_MPIT_UNSIGNED] = sizeof(unsigned),
        [HAFT_MPIT_UNSIGNED_LONG] = sizeof(unsigned long),
        [HAFT_MPIT_UNSIGNED_LONG_LONG] = sizeof(unsigned long long),
        [HAFT_MPIT_INT64] = sizeof(int64_t),
        [HAFT_MPIT_DOUBLE] = sizeof(double),
        [HAFT_MPIT_TEXT] = 1,
    };
    return (unsigned)type < sizeof sizes / sizeof sizes[0] ? sizes[type] : 0;
}

haft_number haft_value_get(haft_mpit_type type, const void *array, int index)
{
    haft_number number;
    if (haft_value_size(type) == sizeof(uint32_t)) {
        uint32_t narrow;
        memcpy(&narrow, (const char *)array + (size_t)index * sizeof narrow, sizeof narrow);
        number.whole = narrow;
    } else {
        memcpy(&number, (const char *)array + (size_t)index * sizeof number, sizeof number);
    }
    return number;
}

void haft_value_put(haft_mpit_type type, void *array, int index, haft_number number)
{
    if (haft_value_size(type) == sizeof(uint32_t)) {
        const uint32_t narrow = (uint32_t)number.whole;
        memcpy((char *)array + (size_t)index * sizeof narrow, &narrow, sizeof narrow);
    } else {
        memcpy((char *)array + (size_t)index * sizeof number, &number, sizeof number);
    }
}

static void copy_text(char *to, const char *from, int size)
{
    const size_t length = strnlen(from, (size_t)size - 1);
    memmove(to, from, length);
    to[length] = '\0';
}

void haft_value_load(haft_mpit_type type, int count, const void *storage, void *value)
{
    if (type == HAFT_MPIT_TEXT) {
        copy_text(value, storage, count);
        return;
    }
    const bool narrow = haft_value_size(type) == sizeof(uint32_t);
    for (int i = 0; i < count; i++) {
        const haft_number number = {
            narrow ? __atomic_load_n((const any32 *)storage + i, __ATOMIC_RELAXED)
                   : __atomic_load_n((const any64 *)storage + i, __ATOMIC_RELAXED)};
        haft_value_put(type, value, i, number);
    }
}

void haft_value_store(haft_mpit_type type, int count, void *storage, const void *value)
{
    if (type == HAFT_MPIT_TEXT) {
        copy_text(storage, value, count);
        return;
    }
    for (int i = 0; i < count; i++) {
        const uint64_t bits = haft_value_get(type, value, i).whole;
        if (haft_value_size(type) == sizeof(uint32_t))
            __atomic_store_n((any32 *)storage + i, (uint32_t)bits, __ATOMIC_RELAXED);
        else
            __atomic_store_n((any64 *)storage + i, bits, __ATOMIC_RELAXED);
    }
}

haft_number haft_gauge_level(const haft_mpit_gauge *gauge)
{
    return (haft_number){__atomic_load_n(&gauge->opaque[GAUGE_LEVEL], __ATOMIC_RELAXED)};
}

static uint64_t *extreme_of(haft_mpit_gauge *gauge, haft_mpit_class watermark)
{
    return &gauge->opaque[watermark == HAFT_MPIT_HIGHWATERMARK ? GAUGE_HIGHEST : GAUGE_LOWEST];
}

static inline void push_extreme(haft_mpit_gauge *gauge, haft_mpit_type type,
                                haft_mpit_class watermark, haft_number level, haft_number previous)
{
    /* The level that is being left counts too. If it was set just as a tool restarted the extreme
     * from an older one, this is its last chance to be seen. */
    const haft_number further =
        haft_value_passes(type, watermark, previous, level) ? previous : level;
    uint64_t *extreme = extreme_of(gauge, watermark);
    haft_number seen = {__atomic_load_n(extreme, __ATOMIC_RELAXED)};
    while (haft_value_passes(type, watermark, further, seen) &&
           !__atomic_compare_exchange_n(extreme, &seen.whole, further.whole, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED)) {
    }
}

static inline void set_level(haft_mpit_gauge *gauge, haft_mpit_type type, haft_number level)
{
    const haft_number previous = haft_gauge_level(gauge);
    __atomic_store_n(&gauge->opaque[GAUGE_LEVEL], level.whole, __ATOMIC_RELAXED);
    push_extreme(gauge, type, HAFT_MPIT_HIGHWATERMARK, level, previous);
    push_extreme(gauge, type, HAFT_MPIT_LOWWATERMARK, level, previous);
}

void haft_mpit_gauge_set(haft_mpit_gauge *gauge, uint64_t level)
{
    set_level(gauge, HAFT_MPIT_UNSIGNED_LONG_LONG, (haft_number){.whole = level});
}

void haft_mpit_gauge_set_double(haft_mpit_gauge *gauge, double level)
{
    set_level(gauge, HAFT_MPIT_DOUBLE, (haft_number){.real = level});
}

bool haft_gauge_collect(haft_mpit_gauge *gauge, haft_mpit_class watermark, haft_number *extreme)
{
    const haft_number level = haft_gauge_level(gauge);
    extreme->whole =
        __atomic_exchange_n(extreme_of(gauge, watermark), level.whole, __ATOMIC_RELAXED);
    return extreme->whole != level.whole;
}
