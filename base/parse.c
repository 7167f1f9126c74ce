/* The parsers of option values. */
#include "base/parse.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>

/* The C library has this one ready, and allocates nothing for it. */
#define C_LOCALE newlocale(LC_ALL_MASK, "C", NULL)

haft_span haft_span_trimmed(const char *text, size_t length)
{
    while (length > 0 && isspace_l((unsigned char)*text, C_LOCALE))
        text++, length--;
    while (length > 0 && isspace_l((unsigned char)text[length - 1], C_LOCALE))
        length--;
    return (haft_span){text, length};
}

static haft_span after(haft_span text, size_t count)
{
    return haft_span_trimmed(text.start + count, text.length - count);
}

static bool spans_match(haft_span a, haft_span b)
{
    return a.length == b.length && strncasecmp_l(a.start, b.start, a.length, C_LOCALE) == 0;
}

bool haft_span_is(haft_span text, const char *word)
{
    return spans_match(text, (haft_span){word, strlen(word)});
}

bool haft_parse_switch(haft_span text, uint64_t *value)
{
    if (!haft_parse_choice(text, "0 1, no yes, n y, off on, false true, disable enable", value))
        return false;
    *value %= 2;
    return true;
}

bool haft_parse_number(haft_span text, uint64_t largest, uint64_t *value)
{
    static const char units[] = {'k', 'm', 'g', 't'};
    uint64_t number = 0;
    size_t count = 0;
    for (; count < text.length && isdigit((unsigned char)text.start[count]); count++)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, text.start[count] - '0', &number))
            return false;
    text = after(text, count);
    const char *const unit =
        text.length ? memchr(units, tolower_l((unsigned char)*text.start, C_LOCALE), sizeof units)
                    : NULL;
    if (unit) {
        if (__builtin_mul_overflow(number, UINT64_C(1) << 10 * (unit - units + 1), &number))
            return false;
        text = after(text, 1);
    }
    if (count == 0 || number > largest ||
        !(text.length == 0 || haft_span_is(text, "b") || (unit && haft_span_is(text, "ib"))))
        return false;
    *value = number;
    return true;
}

bool haft_parse_rate(haft_span text, uint64_t *value)
{
    const bool is_percent = text.length && text.start[text.length - 1] == '%';
    text = haft_span_trimmed(text.start, text.length - is_percent);
    char number[64] = "", *end;
    memcpy(number, text.start, haft_min(text.length, sizeof number - 1));
    /* strtod alone would also take hexadecimal, "inf" and "nan". */
    if (strspn(number, is_percent ? "0123456789." : "0123456789.eE-") != text.length)
        return false;
    const int saved_errno = errno;
    const double rate = strtod_l(number, &end, C_LOCALE) / (is_percent ? 100 : 1);
    errno = saved_errno;
    if (end == number || *end || rate > 1 || (rate != 0 && rate < 1e-30))
        return false;
    *value = (uint64_t)(rate * 0x1p32);
    return true;
}

bool haft_parse_choice(haft_span text, const char *choices, uint64_t *value)
{
    for (uint64_t position = 0; *choices; choices += strspn(choices, ", ")) {
        const haft_span word = {choices, strcspn(choices, ", ")};
        choices += word.length;
        if (haft_span_is(word, "or"))
            continue;
        if (spans_match(text, word)) {
            *value = position;
            return true;
        }
        position++;
    }
    return false;
}

bool haft_parse_list(haft_span text, uint64_t largest, const char *name, uint64_t *value)
{
    bool found = false;
    while (text.length > 0) {
        const char *const comma = memchr(text.start, ',', text.length);
        const size_t length = comma ? (size_t)(comma - text.start) : text.length;
        const haft_span entry = haft_span_trimmed(text.start, length);
        text = after(text, comma ? length + 1 : length);
        if (entry.length == 0)
            continue;

        const char *const equals = memchr(entry.start, '=', entry.length);
        if (!equals || equals == entry.start)
            return false;
        const size_t key_length = (size_t)(equals - entry.start);
        uint64_t number;
        if (!haft_parse_number(after(entry, key_length + 1), largest, &number))
            return false;
        if (name && haft_span_is(haft_span_trimmed(entry.start, key_length), name)) {
            *value = number;
            found = true;
        }
    }
    return found || !name;
}
