/* Users' text on its way out, for the library and the command alike. File names, symbols and labels
 * may hold any bytes, and must stay text in a terminal or a log. */
#ifndef HAFT_BASE_TEXT_H
#define HAFT_BASE_TEXT_H

#include <stddef.h>
#include <stdint.h>

/* The length of the well-formed UTF-8 character at @p text, or 0. */
size_t haft_utf8_length(const char *text);

/* The same, but also 0 for a character that could drive a terminal, break a line or reorder the
 * text around it. Such a character, like an invalid byte, is shown byte by byte as \xNN. */
size_t haft_text_plain_length(const char *text);

/* Escapes @p text in that way, in place, and returns it. What exceeds @p size bytes is cut off. */
char *haft_text_escape(char *text, size_t size);

static inline const char *haft_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* A message to standard error, of one or more lines. The first starts with "haft" and the rank,
 * and all are escaped in that way. It needs no heap and little stack, and any lock may be held.
 * One thread at a time is between begin and end. */
void haft_message_begin(void);
__attribute__((format(printf, 1, 2))) void haft_message_line(const char *format, ...);
void haft_message_end(void);

/* A message of one line. */
#define haft_print_line(...) \
    (haft_message_begin(), haft_message_line(__VA_ARGS__), haft_message_end())

#endif
