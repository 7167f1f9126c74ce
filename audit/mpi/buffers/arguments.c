/* From a call's arguments to the bytes of its buffers. An argument that the standard calls
 * insignificant in this process may hold anything, and is never read: first the condition is
 * decided, and a type is looked at only if its count is not 0. */
#include "audit/mpi/buffers/starts.h"

#include "audit/mpi/buffers/datatype.h"
#include "audit/mpi/objects/uses.h"
#include "base/backend.h"

/* This process in the call's communicator. */
typedef struct membership {
    audit_word comm;
    int rank, size, peers;
    bool inter;
    int *neighbours; /* for a neighbourhood collective, the ranks of the peers */
} membership;

static bool join_communicator(const audit_call *call, membership *member)
{
    int inter = 0;
    member->comm = audit_usable_handle(call, AUDIT_COMM);
    if (!member->comm || audit_mpi.Comm_test_inter(member->comm, &inter) != AUDIT_SUCCESS)
        return false;
    audit_mpi.Comm_rank(member->comm, &member->rank);
    audit_mpi.Comm_size(member->comm, &member->size);
    member->peers = member->size;
    member->inter = inter;
    if (inter)
        audit_mpi.Comm_remote_size(member->comm, &member->peers);
    return true;
}

/* Makes the neighbours the peers, and returns whether any is a process. */
static bool find_neighbours(membership *member, bool targets)
{
    const audit_word comm = member->comm;
    int topology = audit_abi.UNDEFINED;
    const int sources = audit_count_neighbours(comm, false);
    const int all = sources + audit_count_neighbours(comm, true);
    /* Sources, targets, and the weights of each. */
    int *ranks = member->neighbours = haft_raw_alloc((size_t)(2 * all + 1) * sizeof *ranks);
    if (!ranks)
        return false;
    member->peers = targets ? all - sources : sources;
    audit_mpi.Topo_test(comm, &topology);
    for (int i = 0; topology == audit_abi.CART && i < sources; i += 2)
        audit_mpi.Cart_shift(comm, i / 2, 1, &ranks[i], &ranks[i + 1]);
    if (topology == audit_abi.DIST_GRAPH) {
        audit_mpi.Dist_graph_neighbors(comm, sources, ranks, ranks + all, all - sources,
                                       ranks + sources, ranks + all + sources);
        memmove(ranks, ranks + (targets ? sources : 0), (size_t)member->peers * sizeof *ranks);
    }
    for (int i = 0; i < member->peers; i++)
        if (ranks[i] != audit_abi.PROC_NULL)
            return true;
    return false;
}

static bool counts_here(const audit_call *call, buffer_parameter parameter, membership *member)
{
    const audit_word deciding = call->arguments[parameter.deciding];
    const int rank = (int)deciding;
    if ((parameter.condition >= WHEN_ROOT || parameter.form >= FORM_PER_PEER) &&
        !join_communicator(call, member))
        return false;

    switch ((buffer_condition)parameter.condition) {
    case WHEN_ALWAYS:
        return true;
    case WHEN_PEER:
        return rank != audit_abi.PROC_NULL;
    case WHEN_MESSAGE:
        return deciding && audit_handle_load(AUDIT_MESSAGE, (const void *)deciding) !=
                               audit_abi.MESSAGE_NO_PROC;
    case WHEN_OPERATING:
        return rank != audit_abi.PROC_NULL && audit_first_handle(call, AUDIT_OP) != audit_abi.NO_OP;
    case WHEN_ROOT:
        return rank == (member->inter ? audit_abi.ROOT : member->rank);
    case WHEN_CONTRIBUTOR:
        return rank >= 0;
    case WHEN_BESIDE_ROOT:
        return rank >= 0 && (member->inter || rank != member->rank);
    case WHEN_NOT_FIRST:
        return member->rank > 0;
    case WHEN_NEIGHBOUR:
        return find_neighbours(member, parameter.access == BUFFER_READ);
    }
    return false;
}

/* @p count elements of @p type, the first @p skipped of them from the buffer's start. */
static region elements(audit_word type, int64_t count, int64_t skipped)
{
    if (count <= 0)
        return (region){0};
    const type_layout layout = datatype_layout(audit_handle_from(AUDIT_DATATYPE, type));
    const region bytes = region_repeat(layout.bytes, count, layout.extent);
    return skipped ? region_move(bytes, skipped, layout.extent) : bytes;
}

/* The forms with a block for each peer. */
static region blocks_of_peers(const audit_call *call, buffer_parameter parameter,
                              const membership *member, int64_t count)
{
    const bool large = call->entry->plan->large_counts;
    const audit_word counts = call->arguments[parameter.count];
    const audit_word places = call->arguments[parameter.count + 1];
    const audit_word type = call->arguments[parameter.type];
    region_builder blocks = {0};
    if (!counts || !places || !type)
        return (region){0};
    for (int64_t i = 0; i < member->peers; i++) {
        if (member->neighbours && member->neighbours[i] == audit_abi.PROC_NULL)
            continue;
        if (parameter.form == FORM_PER_PEER) {
            region_add(&blocks, elements(type, count, i * count));
        } else if (parameter.form == FORM_VARYING) {
            region_add(&blocks, elements(type, audit_number_at(counts, i, large),
                                         audit_number_at(places, i, large)));
        } else {
            const audit_word own = audit_handle_at(AUDIT_DATATYPE, (const void *)type, i);
            const region block = elements(own, audit_number_at(counts, i, large), 0);
            region_add(
                &blocks,
                region_move(block, audit_number_at(places, i, large || member->neighbours), 1));
        }
    }
    return region_finish(&blocks);
}

/* As offsets from the buffer's address. */
static region bytes_of(const audit_call *call, buffer_parameter parameter, const membership *member)
{
    const bool large = call->entry->plan->large_counts;
    const audit_word given = call->arguments[parameter.count];
    const audit_word type = call->arguments[parameter.type];
    int64_t count = audit_count_argument(call, parameter.count);

    switch ((buffer_form)parameter.form) {
    case FORM_PLAIN:
        break;
    case FORM_ONE:
        count = 1;
        break;
    case FORM_BYTES:
        return region_repeat((region){0, 1, NULL}, count, 1);
    case FORM_MANY_BYTES:
        return region_repeat((region){0, 1, NULL}, (int64_t)given, 1);
    case FORM_PARTITIONED:
        count = (int64_t)(given * (audit_word)(int)call->arguments[parameter.count - 1]);
        break;
    case FORM_PER_PEER:
        if (member->neighbours)
            return blocks_of_peers(call, parameter, member, count);
        count *= member->peers;
        break;
    case FORM_VARYING:
    case FORM_TYPED:
        return blocks_of_peers(call, parameter, member, 0);
    case FORM_PER_MEMBER:
        count *= member->size;
        break;
    case FORM_SUM_OF_GROUP:
        count = 0;
        for (int i = 0; given && i < member->size; i++)
            count += audit_number_at(given, i, large);
        break;
    case FORM_OWN_OF_GROUP:
        count = given ? audit_number_at(given, member->rank, large) : 0;
        break;
    }
    return elements(type, count, 0);
}

static void divide(const audit_call *call, buffer_parameter parameter, buffer_set *set)
{
    const audit_word type = call->arguments[parameter.type];
    const int64_t count = (int64_t)call->arguments[parameter.count];
    const region second = elements(type, count, count), first = elements(type, count, 0);
    set->partitions = (int)call->arguments[parameter.count - 1];
    set->step = second.start - first.start;
    set->partition = region_move(first, (int64_t)call->arguments[parameter.address], 1);
    region_release(second);
}

/* Stores the buffer's bytes; or leaves them empty, if it does not count. */
__attribute__((noinline)) static void find_bytes(const audit_call *call, buffer_parameter parameter,
                                                 region *bytes)
{
    const audit_word address = call->arguments[parameter.address];
    membership member = {0};
    *bytes = (region){0};
    const buffer_parameter *first = call->entry->buffer_row;
    if (parameter.whole_in_place && call->arguments[first->address] == audit_abi.IN_PLACE)
        parameter.form = first->form;
    if (address != audit_abi.IN_PLACE && counts_here(call, parameter, &member))
        *bytes = region_move(bytes_of(call, parameter, &member), (int64_t)address, 1);
    if (member.neighbours)
        haft_raw_free(member.neighbours);
}

/* The same for a message of a plain type, which is the usual case. Returns false for any other. */
static inline bool find_plain_bytes(const audit_call *call, const buffer_parameter *parameter,
                                    region *bytes)
{
    const audit_word *arguments = call->arguments;
    if (parameter->form != FORM_PLAIN || parameter->condition != WHEN_PEER ||
        call->entry->plan->large_counts ||
        (int)arguments[parameter->deciding] == audit_abi.PROC_NULL)
        return false;
    bytes->start = (int64_t)arguments[parameter->address];
    bytes->length =
        (int)arguments[parameter->count] *
        datatype_plain_size(audit_handle_from(AUDIT_DATATYPE, arguments[parameter->type]));
    bytes->shape = NULL;
    return bytes->length > 0 && bytes->start < REGION_FARTHEST;
}

void buffers_of_call(const audit_call *call, buffer_set *set)
{
    const buffer_parameter *parameters = call->entry->buffer_row;
    set->count = 0;
    set->partitions = 0;
    set->partition.shape = NULL;
    for (size_t i = 0; i < BUFFERS_PER_CALL && parameters[i].access; i++) {
        buffer_use *use = &set->uses[set->count];
        if (!find_plain_bytes(call, &parameters[i], &use->bytes))
            find_bytes(call, parameters[i], &use->bytes);
        /* No memory is in the first page: that is a null pointer, MPI_BUFFER_AUTOMATIC, or a
         * window over all addresses. */
        if (!use->bytes.length || use->bytes.start < 4096) {
            region_release(use->bytes);
            continue;
        }
        use->access = parameters[i].access;
        use->site = use->prepared = HAFT_SITE_UNKNOWN;
        set->parameters[set->count++] = &parameters[i];
        if (parameters[i].form == FORM_PARTITIONED)
            divide(call, parameters[i], set);
    }
}
