/* The operations whose buffers MPI may be using now, and the three checks on them: a new buffer
 * against those pending, a free against those pending, and a send buffer at its end against what
 * it was at its start.
 *
 *   pending_new --> inactive --pending_start--> active --pending_end--> inactive --> pending_drop
 *                       ^---------- a persistent request goes round -------'
 *
 * One lock covers all of it, at any thread level, since any thread may free memory. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_PENDING_H
#define HAFT_AUDIT_MPI_BUFFERS_PENDING_H

#include "audit/mpi/buffers/findings.h"
#include "audit/mpi/buffers/index.h"
#include "audit/mpi/buffers/stack.h"
#include "base/lock.h"

/* The buffers of one call, none of them empty. */
typedef struct buffer_set {
    buffer_use uses[BUFFERS_PER_CALL];
    const buffer_parameter *parameters[BUFFERS_PER_CALL];
    uint32_t count;
    /* A partitioned call has one buffer: `partitions` copies of `partition`, `step` apart. */
    region partition;
    int64_t partitions, step;
} buffer_set;

void buffer_set_release(const buffer_set *set);

typedef struct pending_buffer {
    index_entry entry;
    struct pending_operation *operation;
    uint64_t checksum; /* 0 if it is not to be compared */
    stack_mark mark;
    buffer_access access;
    bool active;
    bool freed; /* and reported */
} pending_buffer;

/* Memory that the program has freed, and whose real free waits for an operation. */
typedef struct held_block held_block;

typedef struct pending_operation {
    haft_site_id started, prepared;
    uintptr_t stack_pointer; /* at the start */
    held_block *held;
    struct buffer_owner *owner; /* see owners.h */
    index_entry among_owned;
    bool has_request, persistent;
    /* The first buffer is then all the memory, as BUFFER_KEPT, and each other one a partition. */
    bool partitioned;
    uint32_t count;
    pending_buffer buffers[];
} pending_operation;

extern HAFT_HIDDEN haft_lock pending_lock;

/* These take the lock. */

/* Takes over the regions of @p set. NULL past the limit or without memory. */
pending_operation *pending_new(const buffer_set *set);
void pending_start(pending_operation *operation, const haft_caller *caller);

/* Partitions @p first to @p last have been declared ready, or have arrived. */
void pending_mark_partitions(pending_operation *operation, int64_t first, int64_t last);

/* For a blocking call: whether a buffer of it collides with a pending one; and the report. */
bool pending_collides(const buffer_set *set);
void pending_report_collision(const buffer_set *set);

/* No pending buffer that MPI writes lies lower on this thread's stack. */
extern HAFT_HIDDEN HAFT_THREAD_LOCAL uintptr_t pending_deepest_receive;

/* For a call from above that: reports those whose function has returned. */
void pending_report_receives_below(const haft_caller *caller, haft_site_id site);

/* Reports the operations that use @p block, which MPI_Free_mem is about to free. */
void pending_check_free_mem(const audit_block *block);

/* Ends every operation unchecked, and returns the blocks that they held. */
held_block *pending_end_all(void);

/* These need it. */

/* A buffer that MPI only reads and that has changed, or NULL. */
const pending_buffer *pending_find_changed(const pending_operation *operation);

/* MPI is done with the buffers. Adds the blocks that no other operation uses to @p *unused. If that
 * is NULL the operation is only given up, and its blocks wait for pending_end_all. Does nothing to
 * one that is inactive. */
void pending_end(pending_operation *operation, held_block **unused);
void pending_report_frames_gone(pending_operation *operation, const haft_caller *caller,
                                haft_site_id site);

/* These need no lock. */

buffer_use pending_use_of(const pending_buffer *buffer);

/* Whether a buffer of any send, receive or the like is pending. */
bool pending_any(void);

/* Whether pending_report_frames_gone may have something to report. */
static inline bool pending_may_outlive_frame(const pending_operation *operation,
                                             const haft_caller *caller)
{
    for (uint32_t i = 0; i < haft_min(operation->count, BUFFERS_PER_CALL); i++) {
        const pending_buffer *buffer = &operation->buffers[i];
        const uintptr_t start = (uintptr_t)buffer->entry.bytes.start;
        if ((start >= operation->stack_pointer && start < caller->sp) ||
            (buffer->mark.place && stack_mark_is_overwritten(buffer->mark)))
            return true;
    }
    return false;
}

/* Frees an inactive operation. */
void pending_drop(pending_operation *operation);

/* Really frees a list of blocks. No lock may be held. */
void pending_release(held_block *blocks);

#endif
