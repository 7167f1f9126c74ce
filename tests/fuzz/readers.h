/* Each reader of the command behind one signature, for the fuzzer and the cutting test. */
#ifndef HAFT_TESTS_FUZZ_READERS_H
#define HAFT_TESTS_FUZZ_READERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct reading {
    bool complained; /* of a fault, or of a missing end */
    uint64_t count;  /* the findings' summed count; for other files, their entries */
} reading;

/* Reads bytes as a file of @p format, which is "findings", "memcheck", "record", "suppressions" or
 * "baseline", and writes the report in every format. Aborts if one of those is malformed. */
reading read_and_render(const char *format, const void *bytes, size_t size);

#endif
