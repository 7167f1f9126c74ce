/* Correct loops of the shapes that compilers vectorise with gaps, masks or wide loads, and calls of
 * the C library that read ahead. Each runs on arrays of every small length. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static volatile double total;

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot have them */
#define LOOP(name, type, cells_each, body)                                             \
    __attribute__((noinline)) static void name##_on(type *restrict a, long n, long end) \
    {                                                                                  \
        type sum = 0;                                                                  \
        for (long i = 0; i < n; i++)                                                   \
            body;                                                                      \
        total += sum;                                                                  \
    }                                                                                  \
    static void name(long end)                                                         \
    {                                                                                  \
        type *const a = calloc(end, sizeof *a);                                        \
        name##_on(a, (end + cells_each - 1) / cells_each, end);                        \
        free(a);                                                                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

LOOP(sums, double, 1, sum += a[i])
LOOP(scales, float, 1, a[i] = 2 * a[i] + 1)
LOOP(takes_every_second, float, 2, sum += a[2 * i])
LOOP(takes_every_third, int, 3, sum += a[3 * i])
LOOP(takes_every_fourth, short, 4, sum += a[4 * i])
LOOP(goes_backwards, int, 1, sum += i * a[end - 1 - i])
LOOP(looks_ahead_if_it_may, double, 1, sum += i + 1 < end ? a[i + 1] : 1)
LOOP(looks_back_if_it_may, int, 1, sum += i > 0 ? a[i - 1] : 1)
LOOP(stores_if_it_may, int, 1, if (i + 2 < end) a[i + 2] = 1)
LOOP(searches, char, 1, if (a[i]) break)

static void handles_strings(long size)
{
    char *const text = malloc(size), copy[400];
    memset(text, 'x', size - 1);
    text[size - 1] = 0;
    total += strlen(text) + strnlen(text, 999) + strcspn(text, "yz") + !strrchr(text, 'y');
    total += !memchr(text, 'y', size) + !rawmemchr(text, 0) + !memmem(text, size, "xy", 2);
    total += snprintf(copy, sizeof copy, "%s", text) + !strncmp(text, copy, 999) + atof(text);
    total += !strcat(strncpy(copy, text, 200), text) + !strcasestr(text, "Y") + !strpbrk(text, "yz");
    total += !memmove(copy, text, size) + !memmove(text, text + 1, size - 1);
    free(text);
}

static void handles_wide_strings(long size)
{
    wchar_t *const text = calloc(size, sizeof *text), copy[200];
    wmemset(text, L'x', size - 1);
    total += wcslen(text) + !wcschr(text, L'y') + !wcscmp(wcscpy(copy, text), text);
    free(text);
}

int main(void)
{
    void (*volatile const all[])(long) = {
        sums, scales, takes_every_second, takes_every_third, takes_every_fourth, goes_backwards,
        looks_ahead_if_it_may, looks_back_if_it_may, stores_if_it_may, searches, handles_strings,
        handles_wide_strings};
    for (long size = 1; size < 100; size += size < 20 ? 1 : 3)
        for (size_t i = 0; i < sizeof all / sizeof *all; i++)
            all[i](size);
}
