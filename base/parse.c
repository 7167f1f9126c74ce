/* The parsers of option values. */
#include "base/parse.h"

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

haft_span haft_span_trimmed(const char *text, size_t length)
{
    while (length > 0 && is_space(*text))
        text++, length--;
    while (length > 0 && is_space(text[length - 1]))
        length--;
    return (haft_span){text, length};
}

static haft_span after(haft_span text, size_t count)
{
    return haft_span_trimmed(text.start + count, text.length - count);
}

static bool spans_match(haft_span a, haft_span b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (lower(a.start[i]) != lower(b.start[i]))
            return false;
    return true;
}

bool haft_span_is(haft_span text, const char *word)
{
    return spans_match(text, (haft_span){word, strlen(word)});
}

bool haft_parse_switch(haft_span text, uint64_t *value)
{
    static const char *const words[][2] = {{"0", "1"},    {"no", "yes"},     {"n", "y"},
                                           {"off", "on"}, {"false", "true"}, {"disable", "enable"}};
    for (size_t row = 0; row < HAFT_COUNT_OF(words); row++)
        for (uint64_t on = 0; on < 2; on++)
            if (haft_span_is(text, words[row][on])) {
                *value = on;
                return true;
            }
    return false;
}

/* Reads the digits that @p text starts with. False if there are none, or too many. */
static bool take_digits(haft_span *text, uint64_t *value)
{
    size_t count = 0;
    for (*value = 0; count < text->length && is_digit(text->start[count]); count++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, text->start[count] - '0', value))
            return false;
    *text = after(*text, count);
    return count > 0;
}

bool haft_parse_number(haft_span text, uint64_t largest, uint64_t *value)
{
    static const char units[] = {'k', 'm', 'g', 't'};
    uint64_t number;
    if (!take_digits(&text, &number))
        return false;
    const char *const unit = text.length ? memchr(units, lower(*text.start), sizeof units) : NULL;
    if (unit) {
        if (__builtin_mul_overflow(number, UINT64_C(1) << 10 * (unit - units + 1), &number))
            return false;
        text = after(text, 1);
    }
    if (number > largest ||
        !(text.length == 0 || haft_span_is(text, "b") || (unit && haft_span_is(text, "ib"))))
        return false;
    *value = number;
    return true;
}

bool haft_parse_rate(haft_span text, uint64_t *value)
{
    enum {
        LARGEST_EXPONENT = 30
    };
    double rate = 0, scale = 1;
    bool seen_digit = false, seen_point = false;
    size_t count = 0;
    for (; count < text.length; count++) {
        const char c = text.start[count];
        if (c == '.' && !seen_point) {
            seen_point = true;
        } else if (is_digit(c)) {
            seen_digit = true;
            scale /= seen_point ? 10 : 1;
            rate = seen_point ? rate + scale * (c - '0') : rate * 10 + (c - '0');
        } else {
            break;
        }
    }
    text = after(text, count);

    uint64_t exponent = 0;
    if (haft_span_is(text, "%")) {
        exponent = 2;
    } else if (text.length > 2 && lower(text.start[0]) == 'e' && text.start[1] == '-') {
        text = after(text, 2);
        if (!take_digits(&text, &exponent) || text.length || exponent > LARGEST_EXPONENT)
            return false;
    } else if (text.length) {
        return false;
    }
    while (exponent-- > 0)
        rate /= 10;
    if (!seen_digit || rate > 1)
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
