/* Writing that cannot hurt the host. */
#ifndef HAFT_BASE_OUTPUT_H
#define HAFT_BASE_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>

/* Writes all of @p data, or returns false with errno set. A closed pipe or a limit on file size
 * raises no signal, and the thread cannot be cancelled meanwhile. */
bool haft_write_all(int fd, const void *data, size_t size);

#endif
