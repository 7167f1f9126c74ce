/* Long runs of bytes are hashed where they lie, with xxHash's XXH3. Short ones are first gathered,
 * since a hash of each would cost more than the copy. */
#include "audit/mpi/buffers/region.h"

#include "audit/mpi/buffers/readable.h"
#include "valgrind/annotate.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* XXH3 uses vector instructions only beyond this length. */
#define SHORT_RUN 240

typedef struct gathering {
    uint64_t sum;
    uintptr_t readable_page;
    size_t used;
    char bytes[2048];
} gathering;

static uint64_t hash(const void *start, size_t length)
{
#ifdef __x86_64__
    if (length > SHORT_RUN && __builtin_cpu_supports("avx2"))
        return checksum_avx2(start, length);
#endif
    return XXH3_64bits(start, length);
}

static void add_hash(gathering *state, const void *start, size_t length)
{
    state->sum = haft_mix(state->sum + hash(start, length));
}

static inline bool add_run(gathering *state, uintptr_t start, size_t length)
{
    const uintptr_t last_page = (start + length - 1) >> READABLE_PAGE_BITS;
    if ((start >> READABLE_PAGE_BITS != state->readable_page ||
         last_page != state->readable_page) &&
        !memory_is_readable(start, length))
        return false;
    state->readable_page = last_page;

    if (length > SHORT_RUN) {
        add_hash(state, (const void *)start, length);
        return true;
    }
    if (state->used + length > sizeof state->bytes) {
        add_hash(state, state->bytes, state->used);
        state->used = 0;
    }
    /* With a constant length the copy is one move. */
    if (length == sizeof(double))
        memcpy(state->bytes + state->used, (const void *)start, sizeof(double));
    else if (length == sizeof(float))
        memcpy(state->bytes + state->used, (const void *)start, sizeof(float));
    else
        memmove(state->bytes + state->used, (const void *)start, length);
    state->used += length;
    return true;
}

static bool add_parts(gathering *state, region whole)
{
    for (int64_t i = 0; i < whole.shape->count; i++) {
        const region part = region_part_at(whole, i);
        if (!(part.shape ? add_parts(state, part)
                         : add_run(state, (uintptr_t)part.start, (size_t)part.length)))
            return false;
    }
    return true;
}

__attribute__((noinline)) static uint64_t checksum_of_parts(region whole)
{
    gathering state;
    state.sum = state.used = 0;
    state.readable_page = UINTPTR_MAX;
    if (!add_parts(&state, whole))
        return 0;
    add_hash(&state, state.bytes, state.used);
    return state.sum | 1;
}

uint64_t region_checksum(const region *bytes)
{
    uint64_t sum = 0;
    if (bytes->shape)
        sum = checksum_of_parts(*bytes);
    else if (memory_is_readable((uintptr_t)bytes->start, (size_t)bytes->length))
        sum = hash((const void *)bytes->start, (size_t)bytes->length) | 1;
    /* Padding may be sent unwritten, and Memcheck would blame the comparison. */
    haft_tool_allow(&sum, sizeof sum);
    return sum;
}
