/* Pending buffers that lay on the stack of a function that has since returned. stack.h tells
 * whether a frame is gone; this reports the operations that it concerns, each once. */
#include "audit/mpi/buffers/limit.h"
#include "audit/mpi/buffers/pending.h"

void pending_report_frames_gone(pending_operation *operation, const haft_caller *caller,
                                haft_site_id site)
{
    bool reported = false;
    for (uint32_t i = 0; i < operation->count; i++) {
        pending_buffer *buffer = &operation->buffers[i];
        const uintptr_t start = (uintptr_t)buffer->entry.bytes.start;
        if (!buffer->active || buffer->freed ||
            !(stack_mark_is_overwritten(buffer->mark) || (operation->partitioned && reported) ||
              (caller && stack_frame_is_gone(start, operation->stack_pointer, caller))))
            continue;
        const buffer_use use = pending_use_of(buffer);
        if (!reported)
            report_frame_gone(&use, site);
        reported = buffer->freed = true;
        buffer->checksum = 0;
    }
}

HAFT_THREAD_LOCAL uintptr_t pending_deepest_receive = UINTPTR_MAX;

typedef struct noticing_call {
    const haft_caller *caller;
    haft_site_id site;
} noticing_call;

static bool report_if_frame_gone(index_entry *entry, void *argument)
{
    const noticing_call *call = argument;
    const pending_buffer *buffer = (pending_buffer *)entry;
    if (buffer->mark.place && !buffer->freed)
        pending_report_frames_gone(buffer->operation, call->caller, call->site);
    return false;
}

void pending_report_receives_below(const haft_caller *caller, haft_site_id site)
{
    const region below = {(int64_t)pending_deepest_receive,
                          (int64_t)(caller->sp - pending_deepest_receive), NULL};
    pending_deepest_receive = caller->sp;
    haft_lock_take(&pending_lock);
    index_find(&pending_indexes[PENDING_WRITTEN], below, report_if_frame_gone,
               &(noticing_call){caller, site}, &(int64_t){BUFFERS_VISIT_LIMIT});
    haft_lock_drop(&pending_lock);
}
