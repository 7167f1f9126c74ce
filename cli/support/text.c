/* Text is judged as UTF-8, and amounts are written, without regard to the locale. So a report
 * reads the same in a batch job as on a desktop. */
#include "cli/support/text.h"

#include "cli/support/status.h"

#include <ctype.h>
#include <inttypes.h>

/* @p plain_length gives 0 for a byte that must be escaped. */
static const char *escaped(arena *from, const char *text, size_t (*plain_length)(const char *))
{
    const char *plain_end = text;
    for (size_t length; *plain_end && (length = plain_length(plain_end));)
        plain_end += length;
    if (!*plain_end)
        return text;
    char *copy = arena_new(from, strlen("\\xNN") * strlen(text) + 1);
    for (char *end = copy; *text;) {
        const size_t length = plain_length(text);
        end = length ? mempcpy(end, text, length)
                     : end + sprintf(end, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
    return copy;
}

const char *text_as_utf8(arena *from, const char *text)
{
    return escaped(from, text, haft_utf8_length);
}

const char *text_printable(arena *from, const char *text)
{
    return escaped(from, text, haft_text_plain_length);
}

void text_add_range(arena *memory, text_buffer *ranges, int64_t first, int64_t last)
{
    char range[48];
    const int length = sprintf(range, "%s%" PRId64, ranges->count ? "," : "", first);
    if (last > first)
        sprintf(range + length, "-%" PRId64, last);
    for (const char *letter = range; *letter; letter++)
        ARRAY_ADD(memory, *ranges, *letter);
}

/* Not fnmatch, for which the brackets and backslashes in C++ names would be syntax. */
static bool matches(const char *pattern, const char *text, bool any_case)
{
    const char *after_star = NULL;
    const char *resume = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = text;
        } else if (*pattern == '?' || *pattern == *text ||
                   (any_case &&
                    tolower((unsigned char)*pattern) == tolower((unsigned char)*text))) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++resume;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

bool text_matches(const char *pattern, const char *text)
{
    return matches(pattern, text, false);
}

bool text_matches_any_case(const char *pattern, const char *text)
{
    return matches(pattern, text, true);
}

bool text_ends_with(const char *text, const char *end)
{
    const size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

uint64_t text_hash(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t index = 0; index < size; index++)
        hash = (hash ^ ((const unsigned char *)bytes)[index]) * UINT64_C(0x100000001b3);
    return hash;
}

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

void complain(const char *format, ...)
{
    arena scratch = {0};
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "haft: %s\n",
            text_printable(&scratch, arena_format_list(&scratch, format, arguments)));
    fflush(stderr);
    va_end(arguments);
    arena_free(&scratch);
}

void refuse(const char *format, ...)
{
    static arena memory;
    va_list arguments;
    va_start(arguments, format);
    complain("%s; see haft --help", arena_format_list(&memory, format, arguments));
    va_end(arguments);
    exit(failure_status);
}
