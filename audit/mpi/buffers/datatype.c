/* Works out which bytes a datatype touches. MPI_Type_get_contents gives the arguments of its
 * constructor, and each constructor is a few operations on regions. Extents are asked of MPI, so
 * padding and bounds need no rules here. That takes many calls, so each layout is kept in the
 * datatype's record. */
#include "audit/mpi/buffers/handlers.h"

/* A constructor's arguments. Its ints, addresses and large counts follow each other in `numbers`.
 * Except for the two kinds of array, that is the same order with and without large counts. */
typedef struct contents {
    int combiner;
    bool large;
    int64_t *numbers;
    int64_t type_count;
    char *types;
} contents;

typedef struct decoding {
    int depth;
    int64_t types_left;
} decoding;

static type_layout decode(audit_word type, decoding *progress);

static bool read_contents(audit_word type, const int64_t sizes[4], contents *made)
{
    const int64_t number_count = sizes[0] + sizes[1] + sizes[2];
    int64_t *numbers = haft_raw_alloc((size_t)(number_count + sizes[3] + sizes[0]) * 8);
    if (!numbers) {
        audit_note_gap(AUDIT_GAP_NO_MEMORY);
        return false;
    }
    int64_t *addresses = numbers + sizes[0];
    made->types = (char *)(numbers + number_count);
    int *ints = (int *)(numbers + number_count + sizes[3]);
    const int code =
        audit_mpi.Type_get_envelope_c
            ? audit_mpi.Type_get_contents_c(type, sizes[0], sizes[1], sizes[2], sizes[3], ints,
                                            addresses, addresses + sizes[1], made->types)
            : audit_mpi.Type_get_contents(type, (int)sizes[0], (int)sizes[1], (int)sizes[3], ints,
                                          addresses, made->types);
    for (int64_t i = 0; i < sizes[0]; i++)
        numbers[i] = ints[i];
    made->numbers = numbers;
    made->large = sizes[2] > 0;
    made->type_count = sizes[3];
    if (code != AUDIT_SUCCESS)
        haft_raw_free(numbers);
    return code == AUDIT_SUCCESS;
}

static audit_word type_at(const contents *made, int64_t index)
{
    return audit_handle_at(AUDIT_DATATYPE, made->types, index);
}

/* Only the pairs for MPI_MINLOC can have a hole, and then before their int. */
static region predefined_bytes(audit_word type)
{
    int size = 0;
    int64_t start = 0, length = 0;
    audit_mpi.Type_size(type, &size);
    audit_mpi.Type_get_true_extent(type, &start, &length);
    if (size >= length || size <= (int64_t)sizeof(int))
        return (region){start, size > 0 ? size : 0, NULL};
    region_builder pair = {0};
    region_add(&pair, (region){start, size - (int64_t)sizeof(int), NULL});
    region_add(&pair, (region){start + length - (int64_t)sizeof(int), sizeof(int), NULL});
    return region_finish(&pair);
}

static region block_of(type_layout element, int64_t length)
{
    return region_repeat(region_share(element.bytes), length, element.extent);
}

/* The struct and the indexed types: a count, the lengths of the blocks, and their displacements. */
static region listed_bytes(const contents *made, decoding *progress)
{
    const int combiner = made->combiner;
    const bool one_length = combiner == audit_abi.COMBINER_INDEXED_BLOCK ||
                            combiner == audit_abi.COMBINER_HINDEXED_BLOCK;
    const bool in_elements =
        combiner == audit_abi.COMBINER_INDEXED || combiner == audit_abi.COMBINER_INDEXED_BLOCK;
    const int64_t count = made->numbers[0], *lengths = made->numbers + 1;
    const int64_t *places = lengths + (one_length ? 1 : count);
    region_builder blocks = {0};
    type_layout element = {0};
    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || (i < made->type_count && type_at(made, i) != type_at(made, i - 1))) {
            region_release(element.bytes);
            element = decode(type_at(made, i), progress);
        }
        region_add(&blocks, region_move(block_of(element, lengths[one_length ? 0 : i]), places[i],
                                        in_elements ? element.extent : 1));
    }
    region_release(element.bytes);
    return region_finish(&blocks);
}

/* Takes the dimensions from the one that varies fastest. */
static int64_t dimension_at(int64_t step, int64_t dimensions, int64_t order)
{
    return order == audit_abi.ORDER_C ? dimensions - 1 - step : step;
}

static region subarray_bytes(const contents *made, type_layout element)
{
    const int64_t dimensions = made->numbers[0], *sizes = made->numbers + (made->large ? 2 : 1);
    const int64_t *lengths = sizes + dimensions, *starts = lengths + dimensions;
    const int64_t order = made->large ? made->numbers[1] : starts[dimensions];
    region bytes = region_share(element.bytes);
    int64_t stride = element.extent;
    for (int64_t step = 0; step < dimensions; step++) {
        const int64_t i = dimension_at(step, dimensions, order);
        bytes = region_move(region_repeat(bytes, lengths[i], stride), starts[i], stride);
        stride *= sizes[i];
    }
    return bytes;
}

/* Of @p size copies of @p slice, those that process @p place of @p processes gets when they are
 * dealt in blocks. The last block may be short. */
static region dealt_bytes(region slice, int64_t stride, int64_t size, int64_t block, int64_t place,
                          int64_t processes)
{
    const int64_t first = place * block, round = processes * block;
    const int64_t whole = size < first + block ? 0 : (size - first - block) / round + 1;
    const int64_t last = first + whole * round;
    region_builder dealt = {0};
    region blocks = region_repeat(region_share(slice), block, stride);
    region_add(&dealt, region_move(region_repeat(blocks, whole, round * stride), first, stride));
    region_add(&dealt, region_move(region_repeat(slice, size - last, stride), last, stride));
    return region_finish(&dealt);
}

static region darray_bytes(const contents *made, type_layout element)
{
    const int64_t rank = made->numbers[1], dimensions = made->numbers[2];
    const int64_t *ways = made->numbers + 3 + (made->large ? 0 : dimensions);
    const int64_t *blocks = ways + dimensions, *grid = blocks + dimensions,
                  order = grid[dimensions];
    const int64_t *sizes = made->large ? grid + dimensions + 1 : made->numbers + 3;
    region bytes = region_share(element.bytes);
    int64_t stride = element.extent;
    for (int64_t step = 0; step < dimensions; step++) {
        const int64_t i = dimension_at(step, dimensions, order);
        int64_t place = rank, block = blocks[i];
        /* The grid of processes is always in C's order. */
        for (int64_t later = dimensions - 1; later > i; later--)
            place /= grid[later];
        if (ways[i] == audit_abi.DISTRIBUTE_NONE || block == audit_abi.DISTRIBUTE_DFLT_DARG)
            block = ways[i] == audit_abi.DISTRIBUTE_CYCLIC ? 1 : (sizes[i] + grid[i] - 1) / grid[i];
        bytes =
            dealt_bytes(bytes, stride, sizes[i], block > 0 ? block : 1, place % grid[i], grid[i]);
        stride *= sizes[i];
    }
    return bytes;
}

/* For the constructors that have no list of blocks. */
static region derived_bytes(const contents *made, type_layout element)
{
    const int combiner = made->combiner;
    const int64_t *numbers = made->numbers;
    if (combiner == audit_abi.COMBINER_DUP || combiner == audit_abi.COMBINER_RESIZED)
        return region_share(element.bytes);
    if (combiner == audit_abi.COMBINER_CONTIGUOUS)
        return block_of(element, numbers[0]);
    if (combiner == audit_abi.COMBINER_VECTOR)
        return region_repeat(block_of(element, numbers[1]), numbers[0],
                             numbers[2] * element.extent);
    if (combiner == audit_abi.COMBINER_HVECTOR)
        return region_repeat(block_of(element, numbers[1]), numbers[0], numbers[2]);
    if (combiner == audit_abi.COMBINER_SUBARRAY)
        return subarray_bytes(made, element);
    if (combiner == audit_abi.COMBINER_DARRAY)
        return darray_bytes(made, element);
    audit_note_gap(AUDIT_GAP_UNKNOWN_TYPE);
    return (region){0};
}

static type_layout decode(audit_word type, decoding *progress)
{
    type_layout layout = {0};
    int64_t sizes[4] = {0}, lower;
    contents made = {.combiner = audit_type_envelope(type, sizes)};
    if (audit_mpi.Type_get_extent(type, &lower, &layout.extent) != AUDIT_SUCCESS)
        return layout;
    if (audit_type_parts(type) < 0)
        return (type_layout){predefined_bytes(type), layout.extent, true};
    if (progress->depth >= BUFFERS_DEPTH_LIMIT || --progress->types_left < 0) {
        audit_note_gap(AUDIT_GAP_TOO_DEEP);
        return layout;
    }
    if (!read_contents(type, sizes, &made))
        return layout;

    progress->depth++;
    if (made.combiner == audit_abi.COMBINER_STRUCT || made.combiner == audit_abi.COMBINER_INDEXED ||
        made.combiner == audit_abi.COMBINER_INDEXED_BLOCK ||
        made.combiner == audit_abi.COMBINER_HINDEXED ||
        made.combiner == audit_abi.COMBINER_HINDEXED_BLOCK) {
        layout.bytes = listed_bytes(&made, progress);
    } else if (made.type_count == 1) {
        const type_layout element = decode(type_at(&made, 0), progress);
        layout.bytes = derived_bytes(&made, element);
        region_release(element.bytes);
    }
    progress->depth--;
    for (int64_t i = 0; i < made.type_count; i++)
        if (audit_type_parts(type_at(&made, i)) >= 0)
            audit_mpi.Type_free(made.types + (size_t)i * audit_handle_size(AUDIT_DATATYPE));
    haft_raw_free(made.numbers);
    return layout;
}

_Atomic uint64_t datatype_plain[256];

type_layout datatype_layout(audit_word type)
{
    const int64_t size = datatype_plain_size(type);
    if (size)
        return (type_layout){{0, size, NULL}, size, true};

    bool locked = audit_ledger_lock(AUDIT_DATATYPE);
    audit_record *record = audit_ledger_find(AUDIT_DATATYPE, type);
    const bool is_settled =
        record && (record->layout || audit_record_is_stale(record, &(audit_history){0}));
    type_layout layout = record && record->layout ? *record->layout : (type_layout){0};
    region_share(layout.bytes);
    audit_ledger_unlock(locked);
    if (is_settled || !type || type == audit_kinds[AUDIT_DATATYPE].null)
        return layout;

    layout = decode(type, &(decoding){.types_left = BUFFERS_TYPE_LIMIT});
    if (layout.predefined && !layout.bytes.shape && layout.bytes.length == layout.extent &&
        layout.extent <= UINT8_MAX)
        haft_poke(datatype_plain_place(type), type << 8 | (uint64_t)layout.extent);
    locked = audit_ledger_lock(AUDIT_DATATYPE);
    record = audit_ledger_find(AUDIT_DATATYPE, type);
    if (record && record->state == AUDIT_LIVE && !record->layout &&
        (record->layout = haft_raw_alloc(sizeof layout)))
        *record->layout =
            (type_layout){region_share(layout.bytes), layout.extent, layout.predefined};
    audit_ledger_unlock(locked);
    return layout;
}

void audit_buffers_drop_layout(audit_record *datatype)
{
    region_release(datatype->layout->bytes);
    haft_raw_free(datatype->layout);
    datatype->layout = NULL;
}
