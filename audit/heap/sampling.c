/* Each thread has its own random numbers, from a seed that the kernel gave the process. */
#include "audit/heap/sampling.h"

#include "audit/heap/state.h"

#include <sys/auxv.h>
#include <unistd.h>

static uint64_t draw(uint64_t bound)
{
    return haft_mix(audit_heap_self.random += UINT64_C(0x9e3779b97f4a7c15)) % bound;
}

static bool holds_a_point(size_t bytes)
{
    audit_heap_thread *const self = &audit_heap_self;
    if (!self->random) {
        memcpy(&self->random, (const void *)getauxval(AT_RANDOM), sizeof self->random);
        self->random = haft_mix(self->random + (uint64_t)gettid()) | 1;
        /* A thread starts at a random place between two points, more likely in a long gap. */
        uint64_t gap;
        do
            gap = AUDIT_ALWAYS_SAMPLED + draw(AUDIT_SAMPLE_INTERVAL);
        while (draw(AUDIT_ALWAYS_SAMPLED + AUDIT_SAMPLE_INTERVAL) >= gap);
        self->until_sample = 1 + draw(gap);
    }
    const bool taken = bytes >= self->until_sample;
    while (bytes >= self->until_sample)
        self->until_sample += AUDIT_ALWAYS_SAMPLED + draw(AUDIT_SAMPLE_INTERVAL + 1);
    self->until_sample -= bytes;
    return taken;
}

bool audit_sample_new(size_t size)
{
    return size >= audit_heap.always_traced || holds_a_point(size);
}

bool audit_sample_grown(size_t untraced_size, size_t size)
{
    if (size >= audit_heap.always_traced)
        return true;
    /* The chance of the added bytes, given that the others had no point. */
    return size > untraced_size && holds_a_point((size - untraced_size) * AUDIT_SAMPLE_INTERVAL /
                                                 (AUDIT_SAMPLE_INTERVAL - untraced_size));
}

bool audit_sample_again(size_t traced_size, size_t size)
{
    return size >= audit_heap.always_traced || size >= traced_size ||
           draw(traced_size < AUDIT_ALWAYS_SAMPLED ? traced_size : AUDIT_SAMPLE_INTERVAL) < size;
}

haft_amount audit_sample_weight(size_t size)
{
    if (size >= audit_heap.always_traced)
        return (haft_amount){(int64_t)size, 1};
    return (haft_amount){AUDIT_SAMPLE_INTERVAL,
                         (int64_t)((AUDIT_SAMPLE_INTERVAL + size / 2) / haft_max(size, 1))};
}
