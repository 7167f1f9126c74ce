/* A request's record points to its operation. That is looked up before the call, which may free
 * the record, and the call's results then say which operations are complete. */
#include "audit/mpi/buffers/blocks.h"
#include "audit/mpi/buffers/owners.h"
#include "audit/mpi/buffers/starts.h"
#include "audit/mpi/objects/proxy.h"
#include "audit/mpi/objects/trail.h"
#include "base/backend.h"

/* Arrays up to this long need no allocation. */
#define SHORT_ARRAY 32

/* What a call that succeeds tells of its requests. Its results follow them among its arguments. */
typedef enum outcome {
    ALL_COMPLETE,
    ALL_IF_FLAG,
    ONE_BY_INDEX,    /* MPI_UNDEFINED if there is none */
    SOME_BY_INDICES, /* their number, and then their indices */
    ALL_IF_RETURNED, /* the flag is the function's result */
    GIVEN_UP,        /* no completion may ever be seen, so the buffers count as free at once */
} outcome;

/* The call's requests, as they were before it. */
typedef struct request_list {
    int count;
    struct request {
        audit_word handle;
        pending_operation *operation; /* or NULL */
    } * each, few[SHORT_ARRAY];
    const audit_word *results;
} request_list;

static inline pending_operation *operation_of(audit_word handle)
{
    const audit_proxy *record = audit_proxy_find(AUDIT_REQUEST, handle);
    return record ? record->buffers : NULL;
}

/* Pass the list to end_list. Without memory every operation is given up, and the list is empty. */
static void read_list(const audit_call *call, request_list *list)
{
    const audit_parameter *parameters = call->entry->plan->parameters;
    const bool is_array = parameters[0].kind != AUDIT_REQUEST;
    const bool by_value = !is_array && parameters[0].role == AUDIT_VALUE;
    const char *handles = by_value ? (void *)call->arguments : (void *)call->arguments[is_array];
    list->count = !handles ? 0 : is_array ? (int)call->arguments[0] : 1;
    list->results = &call->arguments[is_array + 1];
    list->each = list->count <= SHORT_ARRAY
                     ? list->few
                     : haft_backend_get()->allocate((size_t)list->count * sizeof *list->each);
    if (haft_unlikely(!list->each)) {
        pending_release(pending_end_all());
        list->count = 0;
    }
    const size_t size = audit_handle_size(AUDIT_REQUEST);
    for (int i = 0; i < list->count; i++) {
        const audit_word handle = by_value ? audit_handle_argument(call, AUDIT_REQUEST, 0)
                                           : audit_handle_load(AUDIT_REQUEST, handles + i * size);
        list->each[i] = (struct request){handle, operation_of(handle)};
    }
}

static void end_list(const request_list *list)
{
    if (list->each != list->few)
        haft_backend_get()->release(list->each);
}

/* Gives up the lock meanwhile, since finding the call's site may need others. */
HAFT_RARE static void note_change(const audit_call *call, const pending_buffer *buffer)
{
    const buffer_use use = pending_use_of(buffer);
    haft_lock_drop(&pending_lock);
    report_changed(&use, audit_origin_anyway(call)->site);
    haft_lock_take(&pending_lock);
}

/* Ends the operations at @p indices, or without those the first @p count. They are only given up
 * unless they are @p done. */
static void complete(const audit_call *call, const request_list *list, const int *indices,
                     int count, bool done)
{
    if (count <= 0)
        return;
    const bool consumes = call->entry->plan->consumed.kind == AUDIT_REQUEST;
    held_block *unused = NULL;
    haft_lock_take(&pending_lock);
    for (int i = 0; i < count; i++) {
        const int index = indices ? indices[i] : i;
        pending_operation *operation =
            index >= 0 && index < list->count ? list->each[index].operation : NULL;
        if (!operation)
            continue;
        const pending_buffer *changed = done ? pending_find_changed(operation) : NULL;
        if (changed)
            note_change(call, changed);
        if (operation->owner)
            owner_disown(operation);
        pending_end(operation, done ? &unused : NULL);
        if (done ? consumes && !operation->persistent
                 : !audit_proxy_find(AUDIT_REQUEST, list->each[index].handle))
            pending_drop(operation);
    }
    haft_lock_drop(&pending_lock);
    if (unused)
        pending_release(unused);
}

/* A receive into a frame that is gone may wreck the stack in the call, so this comes first. */
static void check_frames(const audit_call *call, const request_list *list)
{
    buffers_check_receives(call);
    for (int i = 0; i < list->count; i++) {
        pending_operation *operation = list->each[i].operation;
        if (!operation || haft_likely(!pending_may_outlive_frame(operation, &call->caller)))
            continue;
        const haft_site_id site = audit_origin_anyway(call)->site;
        haft_lock_take(&pending_lock);
        pending_report_frames_gone(operation, &call->caller, site);
        haft_lock_drop(&pending_lock);
    }
}

static audit_word handle_completion(audit_call *call)
{
    const outcome told = *(const outcome *)call->entry->buffer_row;
    request_list list;
    read_list(call, &list);
    const int *first = (const int *)list.results[0], *second = (const int *)list.results[1];
    check_frames(call, &list);

    const audit_word result = call->entry->inner(call);
    if (told == ALL_IF_RETURNED)
        complete(call, &list, NULL, (bool)(uint8_t)result, true);
    else if (told == GIVEN_UP || !audit_succeeded(result))
        complete(call, &list, NULL, list.count, false);
    else if (told == ALL_COMPLETE || (told == ALL_IF_FLAG && list.count > 0 && *first))
        complete(call, &list, NULL, list.count, true);
    else if (told == ONE_BY_INDEX && list.count > 0 && *first != audit_abi.UNDEFINED)
        complete(call, &list, first, 1, true);
    else if (told == SOME_BY_INDICES && list.count > 0)
        complete(call, &list, second, *first, true);
    end_list(&list);
    return result;
}

/* Another thread may be waiting for the request, and frees its operation once MPI has cancelled. */
static audit_word handle_cancel(audit_call *call)
{
    request_list list;
    read_list(call, &list);
    complete(call, &list, NULL, list.count, false);
    return call->entry->inner(call);
}

/* Sizes were judged when the request was made. */
static bool uses_freed_block(const audit_call *call, const pending_operation *operation)
{
    for (uint32_t i = 0; i < (operation->partitioned ? 1 : operation->count); i++) {
        buffer_use use = pending_use_of(&operation->buffers[i]);
        audit_block block;
        if (blocks_find_misfit(use.bytes, &block) && block.is_freed) {
            use.site = audit_origin_anyway(call)->site;
            report_too_small(&use, &block);
            return true;
        }
    }
    return false;
}

static audit_word handle_start(audit_call *call)
{
    request_list list;
    read_list(call, &list);
    bool refused = false;
    for (int i = 0; i < list.count && blocks_are_known(); i++)
        refused |= list.each[i].operation && uses_freed_block(call, list.each[i].operation);
    const audit_word result =
        refused ? (audit_word)audit_raise(call, audit_abi.ERR_BUFFER) : call->entry->inner(call);
    const haft_site_id site = audit_origin_anyway(call)->site;
    for (int i = 0; i < list.count && audit_succeeded(result); i++) {
        pending_operation *operation = list.each[i].operation;
        if (operation && operation->persistent) {
            operation->started = site;
            pending_start(operation, &call->caller);
        }
    }
    end_list(&list);
    return result;
}

/* These act first, since the last partition lets another thread's wait return. */
static audit_word handle_ready(audit_call *call)
{
    const audit_word *arguments = call->arguments;
    const size_t last = call->entry->plan->parameter_count - 1U;
    pending_operation *operation = operation_of(audit_handle_from(AUDIT_REQUEST, arguments[last]));
    if (operation)
        pending_mark_partitions(operation, (int)arguments[0], (int)arguments[last - 1]);
    return call->entry->inner(call);
}

static audit_word handle_ready_list(audit_call *call)
{
    const int *partitions = (const int *)call->arguments[1];
    pending_operation *operation = operation_of(audit_handle_argument(call, AUDIT_REQUEST, 2));
    for (int i = 0; operation && partitions && i < (int)call->arguments[0]; i++)
        pending_mark_partitions(operation, partitions[i], partitions[i]);
    return call->entry->inner(call);
}

static audit_word handle_arrived(audit_call *call)
{
    pending_operation *operation = operation_of(audit_handle_argument(call, AUDIT_REQUEST, 0));
    const audit_word result = call->entry->inner(call);
    if (operation && audit_succeeded(result) && *(const int *)call->arguments[2])
        pending_mark_partitions(operation, (int)call->arguments[1], (int)call->arguments[1]);
    return result;
}

audit_handler *buffers_request_handler(audit_entry *entry, const char *stem)
{
    static const struct {
        const char *stems;
        audit_handler *handler;
        outcome told;
    } rows[] = {
        {"Wait Waitall", handle_completion, ALL_COMPLETE},
        {"Test Testall Request_get_status Request_get_status_all", handle_completion, ALL_IF_FLAG},
        {"Waitany Testany Request_get_status_any", handle_completion, ONE_BY_INDEX},
        {"Waitsome Testsome Request_get_status_some", handle_completion, SOME_BY_INDICES},
        {"Request_is_complete", handle_completion, ALL_IF_RETURNED},
        {"Request_free Wait_enqueue Waitall_enqueue", handle_completion, GIVEN_UP},
        {"Cancel", .handler = handle_cancel},
        {"Start Startall", .handler = handle_start},
        {"Pready Pready_range", .handler = handle_ready},
        {"Pready_list", .handler = handle_ready_list},
        {"Parrived", .handler = handle_arrived},
    };
    for (size_t i = 0; i < HAFT_COUNT_OF(rows); i++) {
        if (buffer_stem_is_among(stem, rows[i].stems)) {
            entry->buffer_row = &rows[i].told;
            return rows[i].handler;
        }
    }
    return NULL;
}
