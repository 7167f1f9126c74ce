/* Builds regions. Each is simplified as it is built, since the simpler forms are the quick ones to
 * compare and to index: parts that touch are joined, an evenly spaced list becomes a repeat, and
 * nested repeats have the longest stride outermost. */
#include "audit/mpi/buffers/region.h"

#include "audit/mpi/calls/gaps.h"
#include "base/backend.h"

#include <stdlib.h>

static bool multiply(int64_t one, int64_t other, int64_t *product)
{
    return !__builtin_mul_overflow(one, other, product) && *product > -REGION_FARTHEST &&
           *product < REGION_FARTHEST;
}

static region discard(region bytes)
{
    region_release(bytes);
    return (region){0};
}

void region_shape_release(region_shape *shape)
{
    if (--shape->references > 0)
        return;
    for (int64_t i = 0; i < (shape->stride ? 1 : shape->count); i++)
        region_release(shape->parts[i].bytes);
    haft_raw_free(shape);
}

region region_move(region bytes, int64_t steps, int64_t step)
{
    int64_t distance;
    if (!multiply(steps, step, &distance) || llabs(bytes.start + distance) >= REGION_FARTHEST)
        return discard(bytes);
    bytes.start += distance;
    return bytes;
}

/* A repeat of one part, or with a @p stride of 0 a list of @p count sorted ones. */
static region new_shape(const region *parts, int64_t count, int64_t stride, bool scattered)
{
    const int64_t stored = stride ? 1 : count;
    region_shape *shape = haft_raw_alloc(sizeof *shape + (size_t)stored * sizeof *shape->parts);
    if (!shape) {
        audit_note_gap(AUDIT_GAP_NO_MEMORY);
        for (int64_t i = 0; i < stored; i++)
            region_release(parts[i]);
        return (region){0};
    }
    uint64_t fingerprint = haft_mix(haft_mix((uint64_t)count) + (uint64_t)stride);
    int64_t reach = 0;
    for (int64_t i = 0; i < stored; i++) {
        region part = parts[i];
        part.start -= parts[0].start;
        reach = region_end(part) > reach ? region_end(part) : reach;
        shape->parts[i] = (region_part){part, reach};
        fingerprint =
            haft_mix(haft_mix(fingerprint + (uint64_t)part.start) + region_fingerprint(part));
        scattered |= region_is_scattered(part);
    }
    atomic_init(&shape->references, 1);
    shape->fingerprint = fingerprint;
    shape->count = count;
    shape->stride = stride;
    shape->scattered = scattered;
    return (region){parts[0].start, reach + (count - 1) * stride, shape};
}

static region repeat(region part, int64_t count, int64_t stride, bool scattered)
{
    int64_t distance;
    if (count <= 0 || !part.length || !multiply(count - 1, stride, &distance) ||
        part.length >= REGION_FARTHEST)
        return discard(part);
    if (distance == 0)
        return part;
    if (distance < 0)
        return repeat(region_move(part, 1, distance), count, -stride, scattered);
    if (!part.shape && stride <= part.length)
        return (region){part.start, part.length + distance, NULL};

    const region_shape *inner = part.shape;
    if (!inner || !inner->stride || inner->scattered ||
        (stride > inner->stride && stride != inner->count * inner->stride))
        return new_shape(&part, count, stride, scattered);

    region element = region_share(region_part_at(part, 0)), whole;
    if (stride < inner->stride) /* as the columns of a matrix, each one element further */
        whole = repeat(repeat(element, count, stride, scattered), inner->count, inner->stride,
                       scattered);
    else
        whole = repeat(element, inner->count + distance / inner->stride, inner->stride, scattered);
    region_release(part);
    return whole;
}

region region_repeat(region part, int64_t count, int64_t stride)
{
    /* The distance between two allocations can serve as a stride, but not for a third. */
    return repeat(part, count, stride, count == 2);
}

/* Extends @p first by @p next, if that leaves no hole. */
static bool join(region *first, region next)
{
    if (first->shape || next.shape || next.start < first->start || next.start > region_end(*first))
        return false;
    if (region_end(next) > region_end(*first))
        first->length = region_end(next) - first->start;
    return true;
}

static void store_last(region_builder *builder)
{
    if (haft_raw_grow(&builder->earlier, builder->count, &builder->capacity, sizeof(region))) {
        builder->earlier[builder->count++] = builder->last;
    } else {
        audit_note_gap(AUDIT_GAP_NO_MEMORY);
        region_release(builder->last);
    }
}

void region_add(region_builder *builder, region part)
{
    if (!part.length || (builder->last.length && join(&builder->last, part)))
        return;
    if (builder->last.length)
        store_last(builder);
    builder->last = part;
}

static int by_start(const void *one, const void *other)
{
    const int64_t first = ((const region *)one)->start, second = ((const region *)other)->start;
    return (first > second) - (first < second);
}

/* Returns how many parts are left. */
static size_t sort_and_join(region *parts, size_t count)
{
    size_t sorted = 1, kept = 1;
    while (sorted < count && parts[sorted - 1].start <= parts[sorted].start)
        sorted++;
    if (sorted < count)
        qsort(parts, count, sizeof *parts, by_start);
    for (size_t i = 1; i < count; i++)
        if (!join(&parts[kept - 1], parts[i]))
            parts[kept++] = parts[i];
    return kept;
}

static region unite(region *parts, size_t count)
{
    const int64_t stride = count > 1 ? parts[1].start - parts[0].start : 0;
    for (size_t i = 1; i < count; i++)
        if (parts[i].start - parts[i - 1].start != stride ||
            region_fingerprint(parts[i]) != region_fingerprint(parts[0]))
            return new_shape(parts, (int64_t)count, 0, true);
    for (size_t i = 1; i < count; i++)
        region_release(parts[i]);
    return repeat(parts[0], (int64_t)count, stride, true);
}

region region_finish(region_builder *builder)
{
    if (!builder->earlier)
        return builder->last;
    store_last(builder);
    region whole = unite(builder->earlier, sort_and_join(builder->earlier, builder->count));
    haft_raw_free(builder->earlier);
    return whole;
}
