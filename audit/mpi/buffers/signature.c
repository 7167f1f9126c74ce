/* The buffers of each MPI function, named without MPI_, _init, _begin and _c. signature.h explains
 * the columns. */
#include "audit/mpi/buffers/signature.h"

#include "base/common.h"

/* Each takes the form, the positions of address, count and type, and perhaps a condition. */
/* clang-format off */
#define READ(form, ...) {BUFFER_READ, FORM_##form, __VA_ARGS__}
#define KEEP(form, ...) {BUFFER_KEPT, FORM_##form, __VA_ARGS__}
#define WRITE(form, ...) {BUFFER_WRITTEN, FORM_##form, __VA_ARGS__}
#define FETCH(form, ...) {BUFFER_FETCHED, FORM_##form, __VA_ARGS__}
#define RECEIVE(form, ...) {BUFFER_RECEIVED, FORM_##form, __VA_ARGS__}
#define IF(when, position) .condition = WHEN_##when, .deciding = (position)
#define ALWAYS .condition = WHEN_ALWAYS
#define NEIGHBOURS .condition = WHEN_NEIGHBOUR

static const struct {
    const char *stems;
    buffer_parameter parameters[BUFFERS_PER_CALL];
} rows[] = {
    /* Point to point */
    {"Send Bsend Rsend Ssend Isend Ibsend Irsend Issend", {READ(PLAIN, 0, 1, 2, IF(PEER, 3))}},
    {"Recv Irecv", {RECEIVE(PLAIN, 0, 1, 2, IF(PEER, 3))}},
    {"Mrecv Imrecv", {RECEIVE(PLAIN, 0, 1, 2, IF(MESSAGE, 3))}},
    {"Sendrecv Isendrecv",
     {READ(PLAIN, 0, 1, 2, IF(PEER, 3)), RECEIVE(PLAIN, 5, 6, 7, IF(PEER, 8))}},
    {"Sendrecv_replace Isendrecv_replace",
     {READ(PLAIN, 0, 1, 2, IF(PEER, 3), .may_be_result = true),
      RECEIVE(PLAIN, 0, 1, 2, IF(PEER, 5))}},
    {"Psend", {READ(PARTITIONED, 0, 2, 3, IF(PEER, 4))}},
    {"Precv", {WRITE(PARTITIONED, 0, 2, 3, IF(PEER, 4))}},
    {"Buffer_attach", {KEEP(BYTES, 0, 1, ALWAYS)}},
    {"Comm_attach_buffer Session_attach_buffer", {KEEP(BYTES, 1, 2, ALWAYS)}},

    /* Collectives */
    {"Bcast Ibcast",
     {READ(PLAIN, 0, 1, 2, IF(ROOT, 3)), WRITE(PLAIN, 0, 1, 2, IF(BESIDE_ROOT, 3))}},
    {"Gather Igather",
     {READ(PLAIN, 0, 1, 2, IF(CONTRIBUTOR, 6)), WRITE(PER_PEER, 3, 4, 5, IF(ROOT, 6))}},
    {"Gatherv Igatherv",
     {READ(PLAIN, 0, 1, 2, IF(CONTRIBUTOR, 7)), WRITE(VARYING, 3, 4, 6, IF(ROOT, 7))}},
    {"Scatter Iscatter",
     {READ(PER_PEER, 0, 1, 2, IF(ROOT, 6)), WRITE(PLAIN, 3, 4, 5, IF(CONTRIBUTOR, 6))}},
    {"Scatterv Iscatterv",
     {READ(VARYING, 0, 1, 3, IF(ROOT, 7)), WRITE(PLAIN, 4, 5, 6, IF(CONTRIBUTOR, 7))}},
    {"Allgather Iallgather", {READ(PLAIN, 0, 1, 2, ALWAYS), WRITE(PER_PEER, 3, 4, 5, ALWAYS)}},
    {"Allgatherv Iallgatherv", {READ(PLAIN, 0, 1, 2, ALWAYS), WRITE(VARYING, 3, 4, 6, ALWAYS)}},
    {"Alltoall Ialltoall", {READ(PER_PEER, 0, 1, 2, ALWAYS), WRITE(PER_PEER, 3, 4, 5, ALWAYS)}},
    {"Alltoallv Ialltoallv", {READ(VARYING, 0, 1, 3, ALWAYS), WRITE(VARYING, 4, 5, 7, ALWAYS)}},
    {"Alltoallw Ialltoallw", {READ(TYPED, 0, 1, 3, ALWAYS), WRITE(TYPED, 4, 5, 7, ALWAYS)}},
    {"Reduce Ireduce",
     {READ(PLAIN, 0, 2, 3, IF(CONTRIBUTOR, 5)), WRITE(PLAIN, 1, 2, 3, IF(ROOT, 5))}},
    {"Allreduce Iallreduce Scan Iscan Reduce_local",
     {READ(PLAIN, 0, 2, 3, ALWAYS), WRITE(PLAIN, 1, 2, 3, ALWAYS)}},
    {"Exscan Iexscan", {READ(PLAIN, 0, 2, 3, ALWAYS), WRITE(PLAIN, 1, 2, 3, IF(NOT_FIRST, 0))}},
    {"Reduce_scatter Ireduce_scatter",
     {READ(SUM_OF_GROUP, 0, 2, 3, ALWAYS),
      WRITE(OWN_OF_GROUP, 1, 2, 3, ALWAYS, .whole_in_place = true)}},
    {"Reduce_scatter_block Ireduce_scatter_block",
     {READ(PER_MEMBER, 0, 2, 3, ALWAYS), WRITE(PLAIN, 1, 2, 3, ALWAYS, .whole_in_place = true)}},
    {"Neighbor_allgather Ineighbor_allgather",
     {READ(PLAIN, 0, 1, 2, NEIGHBOURS), WRITE(PER_PEER, 3, 4, 5, NEIGHBOURS)}},
    {"Neighbor_allgatherv Ineighbor_allgatherv",
     {READ(PLAIN, 0, 1, 2, NEIGHBOURS), WRITE(VARYING, 3, 4, 6, NEIGHBOURS)}},
    {"Neighbor_alltoall Ineighbor_alltoall",
     {READ(PER_PEER, 0, 1, 2, NEIGHBOURS), WRITE(PER_PEER, 3, 4, 5, NEIGHBOURS)}},
    {"Neighbor_alltoallv Ineighbor_alltoallv",
     {READ(VARYING, 0, 1, 3, NEIGHBOURS), WRITE(VARYING, 4, 5, 7, NEIGHBOURS)}},
    {"Neighbor_alltoallw Ineighbor_alltoallw",
     {READ(TYPED, 0, 1, 3, NEIGHBOURS), WRITE(TYPED, 4, 5, 7, NEIGHBOURS)}},

    /* One-sided */
    {"Win_create", {KEEP(MANY_BYTES, 0, 1, ALWAYS)}},
    {"Win_attach", {KEEP(MANY_BYTES, 1, 2, ALWAYS)}},
    {"Put Rput Accumulate Raccumulate", {READ(PLAIN, 0, 1, 2, IF(PEER, 3))}},
    {"Get Rget", {FETCH(PLAIN, 0, 1, 2, IF(PEER, 3))}},
    {"Get_accumulate Rget_accumulate",
     {READ(PLAIN, 0, 1, 2, IF(OPERATING, 6)), FETCH(PLAIN, 3, 4, 5, IF(PEER, 6))}},
    {"Fetch_and_op", {READ(ONE, 0, 0, 2, IF(OPERATING, 3)), WRITE(ONE, 1, 0, 2, IF(PEER, 3))}},
    {"Compare_and_swap",
     {READ(ONE, 0, 0, 3, IF(PEER, 4)), READ(ONE, 1, 0, 3, IF(PEER, 4), .may_be_result = true),
      WRITE(ONE, 2, 0, 3, IF(PEER, 4))}},

    /* Files, and packing */
    {"File_read File_read_all File_read_shared File_read_ordered "
     "File_iread File_iread_all File_iread_shared", {FETCH(PLAIN, 1, 2, 3, ALWAYS)}},
    {"File_read_at File_read_at_all File_iread_at File_iread_at_all",
     {FETCH(PLAIN, 2, 3, 4, ALWAYS)}},
    {"File_write File_write_all File_write_shared File_write_ordered "
     "File_iwrite File_iwrite_all File_iwrite_shared", {READ(PLAIN, 1, 2, 3, ALWAYS)}},
    {"File_write_at File_write_at_all File_iwrite_at File_iwrite_at_all",
     {READ(PLAIN, 2, 3, 4, ALWAYS)}},
    {"Pack", {READ(PLAIN, 0, 1, 2, ALWAYS)}},
    {"Pack_external", {READ(PLAIN, 1, 2, 3, ALWAYS)}},
    {"Unpack", {WRITE(PLAIN, 3, 4, 5, ALWAYS)}},
    {"Unpack_external", {WRITE(PLAIN, 4, 5, 6, ALWAYS)}},
};
/* clang-format on */

bool buffer_stem_is_among(const char *stem, const char *stems)
{
    const size_t length = strlen(stem);
    for (const char *at = stems; (at = strstr(at, stem)); at++)
        if ((at == stems || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

const buffer_parameter *buffer_signature_of(const char *stem)
{
    for (size_t i = 0; i < HAFT_COUNT_OF(rows); i++)
        if (buffer_stem_is_among(stem, rows[i].stems))
            return rows[i].parameters;
    return NULL;
}
