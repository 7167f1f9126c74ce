/* Amounts as people read them. */
#include "cli/support/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

typedef struct unit {
    const char *name;
    double size;
} unit;

const char *units_count(arena *from, int64_t count)
{
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    char *const text = arena_new(from, 2 * sizeof digits);
    char *end = text;
    for (int index = 0; index < length; index++) {
        if (index > 0 && (length - index) % 3 == 0 && isdigit((unsigned char)digits[index - 1]))
            *end++ = ',';
        *end++ = digits[index];
    }
    return text;
}

/* @p units rise, and end with one that has no name. */
static const char *in_units(arena *from, double amount, const unit *units)
{
    const double size = MAX(amount, -amount);
    while (units[1].name && size >= units[1].size)
        units++;
    return arena_format(from, size >= 999 * units->size ? "%.0f %s" : "%.3g %s",
                        amount / units->size, units->name);
}

const char *units_bytes(arena *from, int64_t bytes)
{
    static const unit units[] = {{"B", 1},        {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30},
                                 {"TiB", 0x1p40}, {"PiB", 0x1p50}, {NULL, 0}};
    return in_units(from, (double)bytes, units);
}

const char *units_time(arena *from, uint64_t ns)
{
    static const unit units[] = {{"ns", 1},     {"us", 1e3},   {"ms", 1e6}, {"s", 1e9},
                                 {"min", 60e9}, {"h", 3600e9}, {NULL, 0}};
    return in_units(from, (double)ns, units);
}
