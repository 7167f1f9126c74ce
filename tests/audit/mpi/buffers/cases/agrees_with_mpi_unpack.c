/* For seeded random datatypes, haft takes exactly those bytes as touched that MPI_Unpack writes.
 * While a receive of the type is pending, every byte in and around it is read by itself. Each that
 * MPI_Unpack wrote must be an overlap, which the total proves, and no other may be.
 * RUN: --buffers  RANKS: 1  SETTING: HAFT_PRINT=0 */
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROOM = 1 << 13,
    TOUCHED = 200000,
};

/* Intel MPI puts the blocks of a cyclic dimension elsewhere than the standard says, unless they
 * are of one element. */
static int longest_cyclic_block = 3;

static int between(int least, int most)
{
    static uint64_t state = 18;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return least + (int)((state >> 33) % (uint64_t)(most - least + 1));
}

/* Calls a constructor, half of the time in its large-count form. @p arguments is a macro that
 * writes each array of counts as ARRAY(name). */
#define NARROW(name) name
#define WIDE(name) wide_##name
#if MPI_VERSION >= 4
#define MAKE(function, arguments) \
    (between(0, 1) ? function(arguments(NARROW), &made) : function##_c(arguments(WIDE), &made))
#else
#define MAKE(function, arguments) function(arguments(NARROW), &made)
#endif

static void free_if_derived(MPI_Datatype type, int depth)
{
    if (depth > 0)
        MPI_Type_free(&type);
}

static MPI_Datatype random_type(int depth)
{
    const MPI_Datatype named[] = {MPI_CHAR,   MPI_SHORT,     MPI_INT,
                                  MPI_DOUBLE, MPI_SHORT_INT, MPI_DOUBLE_INT};
    if (depth == 0)
        return named[between(0, 5)];

    MPI_Datatype old = random_type(depth - 1), made, types[3];
    const int count = between(1, 3), length = between(1, 3), stride = between(-7, 7);
    const int order = between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int lengths[3], places[3], sizes[3], starts[3], ways[3], blocks[3], grid[3], processes = 1;
    MPI_Aint offsets[3];
    MPI_Count wide_lengths[3], wide_places[3], wide_sizes[3], wide_starts[3], wide_offsets[3];
    for (int i = 0; i < 3; i++) {
        wide_lengths[i] = lengths[i] = between(1, 3);
        wide_places[i] = places[i] = between(-9, 9);
        wide_offsets[i] = offsets[i] = 8 * between(-20, 20);
        wide_starts[i] = starts[i] = between(0, 2);
        wide_sizes[i] = sizes[i] = starts[i] + lengths[i] + between(0, 3);
        ways[i] = (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK,
                          MPI_DISTRIBUTE_CYCLIC}[between(0, 2)];
        grid[i] = ways[i] == MPI_DISTRIBUTE_NONE ? 1 : between(1, 3);
        blocks[i] = between(0, 1)                     ? MPI_DISTRIBUTE_DFLT_DARG
                    : ways[i] == MPI_DISTRIBUTE_BLOCK ? sizes[i] / grid[i] + 1
                                                      : between(1, longest_cyclic_block);
        processes *= i < count ? grid[i] : 1;
        types[i] = between(0, 1) ? old : named[between(0, 5)];
    }
    const int rank = between(0, processes - 1);
    (void)wide_lengths, (void)wide_places, (void)wide_sizes, (void)wide_starts, (void)wide_offsets;

#define CONTIGUOUS(ARRAY) count, old
#define VECTOR(ARRAY) count, length, stride == -1 ? -2 : stride, old
#define HVECTOR(ARRAY) count, length, offsets[0], old
#define INDEXED(ARRAY) count, ARRAY(lengths), ARRAY(places), old
#define HINDEXED(ARRAY) count, ARRAY(lengths), ARRAY(offsets), old
#define INDEXED_BLOCK(ARRAY) count, length, ARRAY(places), old
#define HINDEXED_BLOCK(ARRAY) count, length, ARRAY(offsets), old
#define STRUCT(ARRAY) count, ARRAY(lengths), ARRAY(offsets), types
#define SUBARRAY(ARRAY) count, ARRAY(sizes), ARRAY(lengths), ARRAY(starts), order, old
#define DARRAY(ARRAY) processes, rank, count, ARRAY(sizes), ways, blocks, grid, order, old
#define RESIZED(ARRAY) old, offsets[0], 8 * count * length
    int size;
    MPI_Type_size(old, &size); /* Open MPI makes no array of an empty type */
    switch (size ? between(0, 11) : 0) {
    case 0: MAKE(MPI_Type_contiguous, CONTIGUOUS); break;
    case 1: MAKE(MPI_Type_vector, VECTOR); break;
    case 2: MAKE(MPI_Type_create_hvector, HVECTOR); break;
    case 3: MAKE(MPI_Type_indexed, INDEXED); break;
    case 4: MAKE(MPI_Type_create_hindexed, HINDEXED); break;
    case 5: MAKE(MPI_Type_create_indexed_block, INDEXED_BLOCK); break;
    case 6: MAKE(MPI_Type_create_hindexed_block, HINDEXED_BLOCK); break;
    case 7: MAKE(MPI_Type_create_struct, STRUCT); break;
    case 8: MAKE(MPI_Type_create_subarray, SUBARRAY); break;
    case 9: MAKE(MPI_Type_create_darray, DARRAY); break;
    case 10: MAKE(MPI_Type_create_resized, RESIZED); break;
    default: MPI_Type_dup(old, &made);
    }
    free_if_derived(old, depth - 1);
    return made;
}

/* Reads at most @p left touched bytes, and returns how many. */
static int compare(MPI_Datatype type, int count, int left)
{
    static char memory[ROOM], ones[ROOM];
    MPI_Aint lower, extent, first, span;
    int size, position = 0, touched = 0;
    MPI_Type_size(type, &size);
    MPI_Type_get_extent(type, &lower, &extent);
    MPI_Type_get_true_extent(type, &first, &span);
    const MPI_Aint reach = labs(first) + span + (count - 1) * labs(extent) + 8;
    if (size == 0 || size * count > 600 || reach > ROOM / 2)
        return 0;

    char *middle = memory + ROOM / 2, byte;
    memset(memory, 0, ROOM);
    memset(ones, 1, ROOM);
    MPI_Unpack(ones, size * count, &position, middle, count, type, MPI_COMM_SELF);
    MPI_Request request;
    MPI_Irecv(middle, count, type, 0, 0, MPI_COMM_SELF, &request);
    for (const char *at = middle - reach; at < middle + reach && touched < left; at++) {
        position = 0;
        touched += *at;
        if (*at) /* NOLINT(bugprone-branch-clone): the line tells them apart */
            MPI_Pack(at, 1, MPI_BYTE, &byte, 1, &position, MPI_COMM_SELF); /* EXPECT: overlap buffer x 200000 */
        else
            MPI_Pack(at, 1, MPI_BYTE, &byte, 1, &position, MPI_COMM_SELF);
    }
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return touched;
}

int main(int argc, char **argv)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Init(&argc, &argv);
    MPI_Get_library_version(library, &(int){0});
    if (strstr(library, "Intel(R) MPI"))
        longest_cyclic_block = 1;
    for (int left = TOUCHED; left > 0;) {
        MPI_Datatype type = random_type(between(1, 4));
        MPI_Type_commit(&type);
        left -= compare(type, between(1, 3), left);
        MPI_Type_free(&type);
    }
    return MPI_Finalize();
}
