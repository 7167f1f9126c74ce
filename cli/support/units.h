/* Times and amounts as people read them in any locale. */
#ifndef HAFT_CLI_SUPPORT_UNITS_H
#define HAFT_CLI_SUPPORT_UNITS_H

#include "cli/support/memory.h"

#include <stdint.h>

#define SECOND_NS UINT64_C(1000000000)

/* "12,345" */
const char *units_count(arena *from, int64_t count);

/* "512 B", "1.5 MiB" */
const char *units_bytes(arena *from, int64_t bytes);

/* "250 ms", "1.5 h" */
const char *units_time(arena *from, uint64_t ns);

#endif
