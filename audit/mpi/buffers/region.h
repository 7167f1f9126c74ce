/* Regions: the exact bytes that a datatype and a count touch, in a form that does not grow with
 * the count. A region is a range of addresses, and a shape if that range has holes:
 *
 *   no shape   ############
 *   repeat     ###....###....###      one part, `count` times, `stride` apart
 *   list       ##..#####.#....###     `count` parts, by rising start
 *
 * Parts are regions too. Shapes never change, and are shared by reference count.
 *
 * Where memory runs out or an address would overflow, the result is empty. So a region may lack
 * bytes, but never has one too many, and no false report can come of it. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_REGION_H
#define HAFT_AUDIT_MPI_BUFFERS_REGION_H

#include "base/common.h"

/* Beyond every address, and small enough that a few starts and lengths can be summed. */
#define REGION_FARTHEST (INT64_C(1) << 59)

typedef struct region {
    int64_t start;  /* an address; in a datatype or a shape, an offset */
    int64_t length; /* from the first byte to the last; 0 if there is none */
    struct region_shape *shape;
} region;

typedef struct region_part {
    region bytes;  /* the first part starts at 0 */
    int64_t reach; /* the furthest end of this part and those before it */
} region_part;

typedef struct region_shape {
    _Atomic uint64_t references;
    uint64_t fingerprint; /* equal for shapes that were built alike */
    int64_t count;
    int64_t stride; /* positive in a repeat, 0 in a list */
    bool scattered; /* its parts may lie in separate allocations */
    region_part parts[];
} region_shape;

static inline int64_t region_end(region bytes)
{
    return bytes.start + bytes.length;
}

static inline bool region_is_scattered(region bytes)
{
    return bytes.shape && bytes.shape->scattered;
}

static inline uint64_t region_fingerprint(region bytes)
{
    return bytes.shape ? bytes.shape->fingerprint : (uint64_t)bytes.length;
}

/* Part @p index of the `count` in a region that has a shape. It is borrowed. */
static inline region region_part_at(region whole, int64_t index)
{
    const region_shape *shape = whole.shape;
    region part = shape->parts[shape->stride ? 0 : index].bytes;
    part.start += whole.start + index * shape->stride;
    return part;
}

/* Another reference. */
static inline region region_share(region bytes)
{
    if (bytes.shape)
        bytes.shape->references++;
    return bytes;
}

void region_shape_release(region_shape *shape);

static inline void region_release(region bytes)
{
    if (bytes.shape)
        region_shape_release(bytes.shape);
}

/* The next three take over the reference that they are given. */

/* @p bytes, moved by @p steps times @p step. */
region region_move(region bytes, int64_t steps, int64_t step);

/* @p count copies of @p part, the first where it is. @p stride may have any sign. */
region region_repeat(region part, int64_t count, int64_t stride);

/* Collects parts in any order. Starts as {0}. */
typedef struct region_builder {
    region last;
    region *earlier;
    size_t count, capacity;
} region_builder;

void region_add(region_builder *builder, region part);

/* The union of the parts. It ends the builder. */
region region_finish(region_builder *builder);

/* Whether a byte is in both. Gives false after BUFFERS_STEP_LIMIT comparisons of parts. */
bool region_overlaps(region one, region other);

/* Tells whether a send buffer has changed. 0 if any byte cannot be read, and never otherwise. Reads
 * no hole. */
uint64_t region_checksum(const region *bytes);

/* How often the program has mapped memory over whatever was there. */
extern HAFT_HIDDEN _Atomic uint64_t fixed_mapping_count;

/* XXH3 once more, compiled for AVX2, without which it is half as fast as memcpy. */
uint64_t checksum_avx2(const void *start, size_t length);

#endif
