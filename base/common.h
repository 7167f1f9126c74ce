/* Small things that every folder uses. */
#ifndef HAFT_BASE_COMMON_H
#define HAFT_BASE_COMMON_H

#include <haft/base.h>

#include <stdatomic.h>
#include <string.h>

#define HAFT_COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* All libraries that a process opens share about 1,700 bytes of this kind, so keep it scarce. */
#define HAFT_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* For a variable that fast paths in other files read: it saves them a load of its address. */
#define HAFT_HIDDEN __attribute__((visibility("hidden")))

/* For the rare cases of a fast path, which would otherwise cost it registers. */
#define HAFT_RARE __attribute__((noinline, cold))

/* For values that order nothing else: counters, hints, and whatever a lock or a barrier orders. */
#define haft_peek(atomic) atomic_load_explicit(atomic, memory_order_relaxed)
#define haft_poke(atomic, value) atomic_store_explicit(atomic, value, memory_order_relaxed)

/* The bits of a pointer that are its address. The others may hold a tag or a signature. */
#define HAFT_ADDRESS_BITS ((UINT64_C(1) << 48) - 1)

static inline uint64_t haft_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t haft_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* @p step is a power of two. */
static inline size_t haft_round_up(size_t value, size_t step)
{
    return (value + step - 1) & ~(step - 1);
}

static inline bool haft_is_power_of_two(size_t value)
{
    return value != 0 && (value & (value - 1)) == 0;
}

/* Every bit of the result depends on every bit of @p value. The constants are SplitMix64's. */
static inline uint64_t haft_mix(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

/* One step of a hash. It mixes only the high bits well. */
static inline uint64_t haft_hash_word(uint64_t hash, uint64_t word)
{
    return ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint64_t haft_hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    const char *next = bytes;
    uint64_t hash = seed + size, word;
    for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = haft_hash_word(hash, word);
    }
    word = 0;
    if (size)
        memcpy(&word, next, size);
    return haft_mix(hash ^ word);
}

#endif
