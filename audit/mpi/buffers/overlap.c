/* Whether two regions share a byte. Two repeats of one stride, such as the columns or faces of a
 * grid, take a few steps however long they are. Otherwise one region is taken apart, as far as it
 * lies within the other's range, and an answer that took long is remembered. */
#include "audit/mpi/buffers/region.h"
#include "audit/mpi/calls/gaps.h"

#define ANSWERS 16384

/* Each holds a hash of two shapes and their distance, with the answer in its lowest bit. */
static _Atomic uint64_t answers[ANSWERS];

/* The least index, not below @p least, with `index * stride > bound`. */
static int64_t first_beyond(int64_t bound, int64_t stride, int64_t least)
{
    const int64_t index = bound / stride + (bound >= 0 || bound % stride == 0);
    return index > least ? index : least;
}

/* No part of @p whole before this one ends after @p address. */
static int64_t first_part_reaching(region whole, int64_t address)
{
    const region_shape *shape = whole.shape;
    const int64_t offset = address - whole.start;
    if (shape->stride)
        return first_beyond(offset - shape->parts[0].reach, shape->stride, 0);
    int64_t low = 0, high = shape->count;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (shape->parts[middle].reach > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool overlaps(region one, region other, int64_t *steps_left);

/* Tries the parts of @p whole from number @p first on. */
static bool any_part_overlaps(region whole, int64_t first, region other, int64_t *steps_left)
{
    for (int64_t i = first; *steps_left > 0 && i < whole.shape->count; i++) {
        const region part = region_part_at(whole, i);
        if (part.start >= region_end(other))
            break;
        if (overlaps(part, other, steps_left))
            return true;
    }
    return false;
}

/* The mean distance between parts. Taking the coarser region apart gives fewer to try. */
static int64_t coarseness(region bytes)
{
    return bytes.shape->stride ? bytes.shape->stride : bytes.length / bytes.shape->count;
}

static bool overlaps(region one, region other, int64_t *steps_left)
{
    --*steps_left;
    if (one.start >= region_end(other) || other.start >= region_end(one))
        return false;
    if (!one.shape && !other.shape)
        return true;
    if (one.shape && other.shape && one.shape->stride && one.shape->stride == other.shape->stride) {
        /* Whether part i of one meets part j of the other depends only on i - j. */
        const region fixed = region_part_at(other, 0);
        const int64_t shift = first_beyond(fixed.start - region_end(region_part_at(one, 0)),
                                           one.shape->stride, 1 - other.shape->count);
        return any_part_overlaps(one, shift, fixed, steps_left);
    }
    const bool takes_one_apart = !other.shape || (one.shape && coarseness(one) > coarseness(other));
    const region whole = takes_one_apart ? one : other, rest = takes_one_apart ? other : one;
    return any_part_overlaps(whole, first_part_reaching(whole, rest.start), rest, steps_left);
}

bool region_overlaps(region one, region other)
{
    if (!one.length || !other.length || one.start >= region_end(other) ||
        other.start >= region_end(one))
        return false;
    if (!one.shape && !other.shape)
        return true;

    uint64_t question = (uint64_t)(one.start - other.start);
    question = haft_mix(haft_mix(question) + region_fingerprint(one));
    question = haft_mix(question + region_fingerprint(other)) | 1;
    _Atomic uint64_t *place = &answers[(question >> 1) % ANSWERS];
    const uint64_t known = haft_peek(place);
    if ((known | 1) == question)
        return known & 1;

    int64_t steps_left = BUFFERS_STEP_LIMIT;
    const bool answer = overlaps(one, other, &steps_left);
    if (steps_left <= 0)
        audit_note_gap(AUDIT_GAP_TOO_INTRICATE);
    /* Quick answers would only push slow ones out. */
    if (BUFFERS_STEP_LIMIT - steps_left > 16)
        haft_poke(place, question - !answer);
    return answer;
}
