/* libFuzzer's entry for the reader that FUZZ_FORMAT names. */
#include "tests/fuzz/readers.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *format = getenv("FUZZ_FORMAT");
    read_and_render(format ? format : "findings", bytes, size);
    return 0;
}
