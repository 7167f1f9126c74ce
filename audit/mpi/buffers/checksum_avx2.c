/* The one file that is compiled with -mavx2. */
#include "audit/mpi/buffers/region.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t checksum_avx2(const void *start, size_t length)
{
    return XXH3_64bits(start, length);
}
