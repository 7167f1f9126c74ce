/* The operations whose buffers MPI may be using now, and the checks on them:
 *
 *   pending.c   a new buffer overlaps a pending one; a send buffer has changed by its end; a
 *               pending buffer was in a stack frame that is gone
 *   stack.c     whether a stack frame is gone
 *   frees.c     a pending buffer is freed
 *   accesses.c  the program loads or stores in a pending buffer
 *   findings.c  the wording of what they find
 *
 *   pending_new --> inactive --pending_start--> active --pending_end--> inactive --> pending_drop
 *                       ^---------- a persistent request goes round -------'
 *
 * One lock covers all of it, at any thread level, since any thread may free memory. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_PENDING_H
#define HAFT_AUDIT_MPI_BUFFERS_PENDING_H

#include "audit/heap/heap.h"
#include "audit/mpi/buffers/index.h"
#include "audit/mpi/objects/uses.h"

/* One buffer of one call. */
typedef struct buffer_use {
    region bytes;
    buffer_access access;
    haft_site_id site;     /* of the call, which is also the site's function */
    haft_site_id prepared; /* of the call that made a persistent request, or unknown */
} buffer_use;

static inline bool buffer_is_written(buffer_access access)
{
    return access >= BUFFER_WRITTEN;
}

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

/* A buffer's canary is the return address that its function saved on the stack. It stays as it is
 * while that function lives, and is overwritten by the next call from the function's caller. */
typedef struct stack_canary {
    const uintptr_t *place; /* NULL if there is none */
    uintptr_t value;
} stack_canary;

typedef struct pending_buffer {
    index_entry entry;
    struct pending_operation *operation;
    uint64_t checksum;              /* 0 if it is not to be compared */
    struct watched_buffer *watched; /* or NULL */
    stack_canary canary;
    buffer_access access;
    bool active;
    bool freed; /* its free has been reported, or is no mistake */
} pending_buffer;

/* Memory that the program has freed, and whose real free waits for an operation. */
typedef struct held_block held_block;

typedef struct pending_operation {
    haft_site_id started, prepared;
    audit_turns *turns;      /* of the origin that started it */
    uintptr_t stack_pointer; /* at the start */
    held_block *held;
    region_index *owner; /* the operations of its window, file or the like; or NULL */
    index_entry among_owned;
    /* Once the program has freed its request: MPI's handle, and its queue; see requests.c. */
    audit_word freed_request;
    struct pending_operation *prev, *next;
    bool has_request;
    atomic_bool was_tested; /* since its start, by a call that need not complete it */
    const audit_plan *plan; /* of the call that made it */
    /* The first buffer is then all the memory, as BUFFER_KEPT, and each other one a partition. */
    bool partitioned;
    uint32_t count;
    pending_buffer buffers[];
} pending_operation;

extern HAFT_HIDDEN haft_lock pending_lock;

/* The active buffers, by access. So a new send never looks at the other sends, of which any number
 * may share its buffer. All that MPI writes count as BUFFER_WRITTEN. */
extern HAFT_HIDDEN region_index pending_indexes[BUFFER_WRITTEN + 1];

/* ---- stack.c ---- */

/* Buffers that are further than this from the stack pointer are not looked for on the stack. */
#define STACK_REACH ((uintptr_t)8 << 20)

stack_canary stack_find_canary(uintptr_t address, const haft_caller *now);

/* False also if there is no canary, or it is on another thread's stack, which may be gone. */
bool stack_canary_is_overwritten(stack_canary canary);

/* True only if that is certain: @p address was above the stack pointer @p then, and is now below
 * it, on this thread's own stack. Stacks grow downwards. */
bool stack_frame_is_gone(uintptr_t address, uintptr_t then, const haft_caller *now);

/* ---- pending.c. Call these without the lock, unless they say that they need it. ---- */

/* Takes over the regions of @p set. NULL past the limit or without memory. */
pending_operation *pending_new(const buffer_set *set);
void pending_start(pending_operation *operation, audit_origin *origin, const haft_caller *caller);

/* Partitions @p first to @p last have been declared ready, or have arrived. */
void pending_pass_partitions(pending_operation *operation, int64_t first, int64_t last);

/* For a blocking call: whether a buffer of it collides with a pending one. */
bool pending_collides(const buffer_set *set, bool report);

/* A buffer that MPI only reads and that has changed, or NULL. Needs the lock. */
pending_buffer *pending_find_changed(pending_operation *operation);

/* MPI is done with the buffers. Adds the blocks that no other operation uses to @p *unused. If that
 * is NULL the operation is only given up, and its blocks wait for pending_end_all. Does nothing to
 * one that is inactive. One that has an owner and no request is also dropped. Needs the lock. */
void pending_end(pending_operation *operation, held_block **unused);

/* Its request has been freed: only keeps the buffers allocated, and reports nothing of them. */
void pending_only_keep(pending_operation *operation);

/* Puts the buffer in its index, or takes it out. Needs the lock. */
void pending_set_active(pending_buffer *buffer, bool active);

/* These three work with or without it. The last frees an inactive operation. */
buffer_use pending_use_of(const pending_buffer *buffer);
bool pending_any(void);
void pending_drop(pending_operation *operation);

/* No pending buffer that MPI writes lies lower on this thread's stack. */
extern HAFT_HIDDEN HAFT_THREAD_LOCAL uintptr_t pending_deepest_receive;

/* For a call whose stack pointer is above that: reports those whose function has returned. */
void pending_report_lost_receives(const audit_call *call);

/* Such a receive may wreck the stack in any call that lets its message in, so those first do this.
 */
static inline void pending_check_receives(const audit_call *call)
{
    if (haft_unlikely(call->caller.sp > pending_deepest_receive))
        pending_report_lost_receives(call);
}

/* Reports, once, an operation with a buffer in a frame that is gone. Without @p caller,
 * only the canaries are looked at. Needs the lock. */
void pending_report_frames_gone(pending_operation *operation, const haft_caller *caller,
                                haft_site_id site);

/* Whether pending_report_frames_gone may have something to report. */
static inline bool pending_may_outlive_frame(const pending_operation *operation,
                                             const haft_caller *caller)
{
    for (uint32_t i = 0; i < haft_min(operation->count, BUFFERS_PER_CALL); i++) {
        const pending_buffer *buffer = &operation->buffers[i];
        const uintptr_t start = (uintptr_t)buffer->entry.bytes.start;
        if ((start >= operation->stack_pointer && start < caller->sp) ||
            (buffer->canary.place && stack_canary_is_overwritten(buffer->canary)))
            return true;
    }
    return false;
}

/* ---- frees.c ---- */

/* Tells the filter in front of the hook of a buffer that comes (1) or goes (-1). Needs the lock. */
void filter_count(const region *bytes, int32_t change);

/* The heap's hook, while any buffer is active. */
audit_release_hook pending_hold_if_used;

/* For a block that is not the heap's. The first reports the operations that use it, since it is
 * about to be freed, and returns whether it reported any. */
bool pending_check_free(region block, haft_site_id allocated, haft_site_id freed);
bool pending_uses_block(region block);

/* The part of pending_end that deals with the operation's blocks. Needs the lock. */
void pending_hand_on_blocks(pending_operation *operation, held_block **unused);

/* Ends every operation unchecked, and returns the blocks that they held. */
held_block *pending_end_all(void);

/* Really frees a list of blocks. No lock at all may be held. */
void pending_release(held_block *blocks);

/* ---- accesses.c. These need the lock. ---- */

void accesses_consider(pending_buffer *buffer, audit_turns *turns);

/* For a buffer that has just become active: watches it, if it is its turn. */
static inline void accesses_offer(pending_buffer *buffer)
{
    audit_turns *turns = &buffer->operation->turns[buffer_is_written(buffer->access)];
    if (haft_likely(turns->skipped))
        turns->skipped--;
    else
        accesses_consider(buffer, turns);
}

/* Ends its watch, if it has one. What that saw is reported if @p report is set, and otherwise is
 * part of another finding. Returns the site of a store that it saw, which may be unknown. */
haft_site_id accesses_stop(pending_buffer *buffer, bool report);

/* The buffer is in a finding, so its changes and accesses make no further one. */
static inline void pending_excuse(pending_buffer *buffer)
{
    buffer->checksum = 0;
    accesses_stop(buffer, false);
}

/* ---- findings.c. These may be called under a lock. ---- */

/* @p how is the role of the clue at @p freed. @p allocated may be unknown. */
void report_freed(buffer_use use, const char *how, haft_site_id freed, haft_site_id allocated);
void report_frame_gone(buffer_use use, haft_site_id noticed);

/* In these three, either site may be unknown. The last only saves the finding in case the process
 * dies, and its result is for haft_store_withdraw. */
void report_changed(buffer_use use, haft_site_id written, haft_site_id completed);
void report_used(buffer_use use, haft_site_id read, haft_site_id written);
void *save_used(buffer_use use, haft_site_id read, haft_site_id written);

/* The two are of one call if @p within_call. */
void report_overlap(buffer_use later, buffer_use earlier, bool within_call);
void report_too_small(buffer_use use, const audit_block *block);
void report_unsynchronised(buffer_use use, haft_site_id queued);

#endif
