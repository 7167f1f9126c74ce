/* The handlers of haft run --buffers, and what they share. Each goes around the auditor's own
 * handler, which is the entry's `inner`.
 *
 *   wrap.c       chooses each function's handler
 *   starts.c     calls that are given buffers; arguments.c and datatype.c find their bytes
 *   blocks.c     whether a buffer fits the block of memory that it lies in
 *   devices.c    buffers in a GPU's memory, and its work that still writes them
 *   requests.c   calls that start, complete or free requests
 *   owners.c     calls on a window, a file or the like that end operations
 *   pending.h    what is pending, and the checks on it
 *   region.h     sets of bytes, and index.h to find those that overlap */
#ifndef HAFT_AUDIT_MPI_BUFFERS_HANDLERS_H
#define HAFT_AUDIT_MPI_BUFFERS_HANDLERS_H

#include "audit/gpu/queued.h"
#include "audit/mpi/buffers/pending.h"

/* ---- starts.c ---- */

audit_handler buffers_handle_blocking, buffers_handle_operation;

/* ---- owners.c ---- */

/* Starts @p operation, which unless it has a request is its owner's to free. */
void owner_start(const audit_call *call, audit_origin *origin, pending_operation *operation);

audit_handler buffers_handle_owners_call;

/* ---- requests.c ---- */

audit_handler buffers_handle_completion, buffers_handle_request_free, buffers_handle_cancel;
audit_handler buffers_handle_start, buffers_handle_ready, buffers_handle_arrived;

/* Whether the program has freed requests whose operations may not be complete yet. */
extern HAFT_HIDDEN atomic_bool buffers_any_freed_request;

/* After @p call, ends a few of them if MPI is done with them. */
void buffers_test_freed_requests(const audit_call *call);

/* Lets MPI have all those requests, before a call that would wait for them. */
void buffers_let_go_of_requests(void);

/* Makes a call in which messages may arrive and leave. */
static inline audit_word buffers_make_progress(audit_call *call)
{
    pending_check_receives(call);
    const audit_word result = call->entry->inner(call);
    if (haft_unlikely(haft_peek(&buffers_any_freed_request)))
        buffers_test_freed_requests(call);
    return result;
}

/* ---- arguments.c ---- */

/* Fills in @p set, except for its sites, with the call's buffers that count in this
 * process. An argument that MPI will reject gives no buffer. No lock may be held. */
void buffers_of_call(const audit_call *call, buffer_set *set);

/* ---- datatype.c: the layouts of the datatypes in use, each decoded once ---- */

typedef struct type_layout {
    region bytes; /* of one element, as offsets; the caller releases it */
    int64_t extent;
    bool predefined;
} type_layout;

/* The predefined types without holes that have been used: each is a handle, shifted left by a byte
 * that holds the type's size. Most calls use one, and finding it takes no lock. */
extern HAFT_HIDDEN _Atomic uint64_t datatype_plain[256];

static inline _Atomic uint64_t *datatype_plain_place(audit_word type)
{
    return &datatype_plain[type * UINT64_C(0x9e3779b97f4a7c15) >> 56];
}

/* The size of such a type, or 0. */
static inline int64_t datatype_plain_size(audit_word type)
{
    const uint64_t plain = haft_peek(datatype_plain_place(type));
    return (plain ^ type << 8) >> 8 ? 0 : (uint8_t)plain;
}

/* A null or freed type touches nothing. No lock may be held. */
type_layout datatype_layout(audit_word type);

/* ---- devices.c ---- */

void devices_start(void);

static inline bool devices_have_blocks(void)
{
    return haft_peek(&audit_gpu_has_allocated);
}

static inline bool devices_have_work(void)
{
    return haft_unlikely(haft_peek(&audit_any_queued));
}

bool devices_find_block(uintptr_t address, audit_block *block);

/* Before MPI gets the buffer: reports it if queued work writes it. It may wait a while for that. */
void devices_check_queued(const audit_call *call, buffer_use use);

/* ---- blocks.c ---- */

bool blocks_are_known(void);

/* Whether @p bytes surely reach outside a block, or lie in a freed one; if so, stores it. */
bool blocks_find_misfit(region bytes, audit_block *block);

/* Around MPI_Alloc_mem and MPI_Free_mem. */
audit_handler buffers_handle_allocate, buffers_handle_free;

#endif
