/* Finds the bytes of a call's buffers from its arguments. An argument that the standard calls
 * insignificant in this process may hold anything, and is never read. So each buffer's condition is
 * decided first, and a datatype is looked at only if its count is not 0. */
#include "audit/mpi/buffers/handlers.h"

/* This process in the call's communicator. */
typedef struct membership {
    audit_word comm;
    audit_membership in;
    int *neighbours; /* for a neighbourhood collective, the ranks of the peers */
} membership;

/* Makes the neighbours the peers, and returns whether any is a process. */
static bool find_neighbours(membership *member, bool targets)
{
    const audit_word comm = member->comm;
    int topology = audit_abi.UNDEFINED;
    const int sources = audit_count_neighbours(comm, false);
    const int all = sources + audit_count_neighbours(comm, true);
    /* Sources, targets, and the weights of each. */
    int *ranks = member->neighbours = haft_raw_alloc((size_t)(2 * all + 1) * sizeof *ranks);
    if (!ranks) {
        audit_note_gap(AUDIT_GAP_NO_MEMORY);
        return false;
    }
    member->in.peers = targets ? all - sources : sources;
    audit_mpi.Topo_test(comm, &topology);
    for (int i = 0; topology == audit_abi.CART && i < sources; i += 2)
        audit_mpi.Cart_shift(comm, i / 2, 1, &ranks[i], &ranks[i + 1]);
    if (topology == audit_abi.DIST_GRAPH) {
        audit_mpi.Dist_graph_neighbors(comm, sources, ranks, ranks + all, all - sources,
                                       ranks + sources, ranks + all + sources);
        memmove(ranks, ranks + (targets ? sources : 0), (size_t)member->in.peers * sizeof *ranks);
    }
    for (int i = 0; i < member->in.peers; i++)
        if (ranks[i] != audit_abi.PROC_NULL)
            return true;
    return false;
}

static bool counts_here(const audit_call *call, buffer_parameter parameter, membership *member)
{
    const audit_word deciding = call->arguments[parameter.deciding];
    const int rank = (int)deciding;
    if (parameter.condition >= WHEN_ROOT || parameter.form >= FORM_PER_PEER) {
        member->comm = audit_usable_handle(call, AUDIT_COMM);
        if (!audit_membership_in(member->comm, &member->in))
            return false;
    }

    switch ((audit_condition)parameter.condition) {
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
        return rank == (member->in.inter ? audit_abi.ROOT : member->in.rank);
    case WHEN_CONTRIBUTOR:
        return rank >= 0;
    case WHEN_BESIDE_ROOT:
        return rank >= 0 && (member->in.inter || rank != member->in.rank);
    case WHEN_NOT_FIRST:
        return member->in.rank > 0;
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

/* The block of peer @p i, in the forms that have one for each. */
static region block_of_peer(const audit_call *call, buffer_parameter parameter, int64_t i)
{
    const audit_plan *plan = call->entry->plan;
    const audit_word counts = call->arguments[parameter.count];
    const audit_word places = call->arguments[parameter.count + 1];
    const audit_word type = call->arguments[parameter.type];
    if (!counts || !places || !type)
        return (region){0};
    if (parameter.form == FORM_PER_PEER) {
        const int64_t count = audit_count_argument(call, parameter.count);
        return elements(type, count, i * count);
    }
    const int64_t count = audit_number_at(counts, i, plan->large_counts);
    if (parameter.form == FORM_VARYING)
        return elements(type, count, audit_number_at(places, i, plan->large_counts));
    const bool wide = plan->large_counts || plan->traits & AUDIT_NEIGHBOURS;
    return region_move(elements(audit_handle_at(AUDIT_DATATYPE, (const void *)type, i), count, 0),
                       audit_number_at(places, i, wide), 1);
}

static region blocks_of_peers(const audit_call *call, buffer_parameter parameter,
                              const membership *member, int skipped_peer)
{
    region_builder blocks = {0};
    for (int i = 0; i < member->in.peers; i++)
        if (i != skipped_peer &&
            !(member->neighbours && member->neighbours[i] == audit_abi.PROC_NULL))
            region_add(&blocks, block_of_peer(call, parameter, i));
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
            return blocks_of_peers(call, parameter, member, -1);
        count *= member->in.peers;
        break;
    case FORM_VARYING:
    case FORM_TYPED:
        return blocks_of_peers(call, parameter, member, -1);
    case FORM_PER_MEMBER:
        count *= member->in.size;
        break;
    case FORM_SUM_OF_GROUP:
        count = 0;
        for (int i = 0; given && i < member->in.size; i++)
            count += audit_number_at(given, i, large);
        break;
    case FORM_OWN_OF_GROUP:
        count = given ? audit_number_at(given, member->in.rank, large) : 0;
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

static bool has_block_for_each(buffer_parameter parameter)
{
    return parameter.form == FORM_PER_PEER || parameter.form == FORM_VARYING;
}

/* Stores the buffer's bytes; or leaves them empty, if it does not count.
 *
 * Where one buffer of a collective is MPI_IN_PLACE, this process's data are in the other. A gather
 * or scatter then leaves the root's own block alone, and an all-gather only reads that block. */
__attribute__((noinline)) static void find_bytes(const audit_call *call, size_t which,
                                                 region *bytes)
{
    const buffer_parameter *buffers = call->entry->plan->buffers, other = buffers[!which];
    buffer_parameter parameter = buffers[which];
    const audit_word address = call->arguments[parameter.address];
    const audit_word others = other.access ? call->arguments[other.address] : 0;
    membership member = {0};
    *bytes = (region){0};
    if (address == audit_abi.IN_PLACE) {
        if (parameter.form == FORM_PLAIN && has_block_for_each(other) &&
            other.condition == WHEN_ALWAYS && counts_here(call, other, &member))
            *bytes = region_move(block_of_peer(call, other, member.in.rank), (int64_t)others, 1);
        return;
    }
    const bool in_place = others == audit_abi.IN_PLACE;
    if (in_place && (other.form == FORM_SUM_OF_GROUP || other.form == FORM_PER_MEMBER))
        parameter.form = other.form; /* the result's buffer first holds all the input */
    if (counts_here(call, parameter, &member))
        *bytes = region_move(in_place && other.form == FORM_PLAIN && has_block_for_each(parameter)
                                 ? blocks_of_peers(call, parameter, &member, member.in.rank)
                                 : bytes_of(call, parameter, &member),
                             (int64_t)address, 1);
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
    const buffer_parameter *parameters = call->entry->plan->buffers;
    set->count = 0;
    set->partitions = 0;
    set->partition.shape = NULL;
    for (size_t i = 0; i < BUFFERS_PER_CALL && parameters[i].access; i++) {
        buffer_use *use = &set->uses[set->count];
        if (!find_plain_bytes(call, &parameters[i], &use->bytes))
            find_bytes(call, i, &use->bytes);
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
