/* Writing that cannot hurt the host. */
#ifndef HAFT_BASE_OUTPUT_H
#define HAFT_BASE_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>

/* Writes all of @p data, or returns false with errno set. A closed pipe or a limit on file size
 * raises no signal, and the thread cannot be cancelled meanwhile. */
bool haft_write_all(int fd, const void *data, size_t size);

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
