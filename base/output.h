/* haft's messages on standard error. */
#ifndef HAFT_BASE_OUTPUT_H
#define HAFT_BASE_OUTPUT_H

/* A message to standard error, of one or more lines. The first starts with "haft" and the rank,
 * and all are escaped as text.h says. It needs no heap and little stack, and any lock may be held.
 * One thread at a time is between begin and end. */
void haft_message_begin(void);
__attribute__((format(printf, 1, 2))) void haft_message_line(const char *format, ...);
void haft_message_end(void);

/* A message of one line. */
#define haft_print_line(...) \
    (haft_message_begin(), haft_message_line(__VA_ARGS__), haft_message_end())

#endif
