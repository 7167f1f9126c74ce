/* Calls that start, complete or free requests. A request's record points to its operation. That is
 * looked up before the call, which may free the record, and the call's results then say which
 * operations are complete. */
#include "audit/mpi/buffers/handlers.h"
#include "audit/mpi/objects/quarantine.h"

#include <utlist.h>

/* Arrays up to this long need no allocation. */
#define SHORT_ARRAY 32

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

/* The caller frees `each`, unless it is `few`. Without memory every operation is given up, and the
 * list is empty. */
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
        audit_note_gap(AUDIT_GAP_NO_MEMORY);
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
        pending_buffer *changed = done ? pending_find_changed(operation) : NULL;
        if (haft_unlikely(changed)) {
            const buffer_use use = pending_use_of(changed);
            const haft_site_id written = accesses_stop(changed, false);
            haft_lock_drop(&pending_lock); /* finding the call's site may need other locks */
            report_changed(use, written, audit_call_site(call));
            haft_lock_take(&pending_lock);
        }
        pending_end(operation, done ? &unused : NULL);
        if (done ? consumes && operation->plan->action != AUDIT_PREPARES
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
    for (int i = 0; i < list->count; i++) {
        pending_operation *operation = list->each[i].operation;
        if (!operation || haft_likely(!pending_may_outlive_frame(operation, &call->caller)))
            continue;
        const haft_site_id site = audit_call_site(call);
        haft_lock_take(&pending_lock);
        pending_report_frames_gone(operation, &call->caller, site);
        haft_lock_drop(&pending_lock);
    }
}

audit_word buffers_handle_completion(audit_call *call)
{
    const audit_trait action = call->entry->plan->action;
    request_list list;
    read_list(call, &list);
    const int *first = (const int *)list.results[0], *second = (const int *)list.results[1];
    check_frames(call, &list);
    for (int i = 0; action != AUDIT_WAITS && i < list.count; i++)
        if (list.each[i].operation)
            haft_poke(&list.each[i].operation->was_tested, true);

    const audit_word result = buffers_make_progress(call);
    if (action == AUDIT_RETURNS_FLAG)
        complete(call, &list, NULL, (bool)(uint8_t)result, true);
    else if (action == AUDIT_FREES_REQUEST || action == AUDIT_COMPLETES_LATER ||
             !audit_succeeded(result))
        complete(call, &list, NULL, list.count, false);
    else if (action == AUDIT_WAITS || (action == AUDIT_TESTS && list.count > 0 && *first))
        complete(call, &list, NULL, list.count, true);
    else if (action == AUDIT_COMPLETES_ONE && list.count > 0 && *first != audit_abi.UNDEFINED)
        complete(call, &list, first, 1, true);
    else if (action == AUDIT_COMPLETES_SOME && list.count > 0)
        complete(call, &list, second, *first, true);
    if (list.each != list.few)
        haft_backend_get()->release(list.each);
    return result;
}

/* Another thread may be waiting for the request, and frees its operation once MPI has cancelled. */
audit_word buffers_handle_cancel(audit_call *call)
{
    request_list list;
    read_list(call, &list);
    complete(call, &list, NULL, list.count, false);
    return call->entry->inner(call);
}

/* Only freed blocks matter here: sizes were checked when the request was made. */
static bool uses_freed_block(const audit_call *call, const pending_operation *operation)
{
    for (uint32_t i = 0; i < (operation->partitioned ? 1 : operation->count); i++) {
        buffer_use use = pending_use_of(&operation->buffers[i]);
        audit_block block;
        if (blocks_find_misfit(use.bytes, &block) && block.is_freed) {
            use.site = audit_call_site(call);
            report_too_small(use, &block);
            return true;
        }
    }
    return false;
}

/* Partitions are filled after the start. */
static void check_queued_work(const audit_call *call, const pending_operation *operation)
{
    for (uint32_t i = 0; operation && !operation->partitioned && i < operation->count; i++)
        devices_check_queued(call, pending_use_of(&operation->buffers[i]));
}

audit_word buffers_handle_start(audit_call *call)
{
    request_list list;
    read_list(call, &list);
    bool refused = false;
    for (int i = 0; i < list.count && blocks_are_known(); i++)
        refused |= list.each[i].operation && uses_freed_block(call, list.each[i].operation);
    for (int i = 0; i < list.count && devices_have_work(); i++)
        check_queued_work(call, list.each[i].operation);
    const audit_word result =
        refused ? (audit_word)audit_raise(call, audit_abi.ERR_BUFFER) : call->entry->inner(call);
    audit_origin *origin = audit_call_origin(call);
    for (int i = 0; i < list.count && audit_succeeded(result); i++) {
        pending_operation *operation = list.each[i].operation;
        if (operation && operation->plan->action == AUDIT_PREPARES)
            pending_start(operation, origin, &call->caller);
    }
    if (list.each != list.few)
        haft_backend_get()->release(list.each);
    return result;
}

/* Notes the partitions before MPI does, since the last one lets another thread's wait return and
 * free the operation. */
audit_word buffers_handle_ready(audit_call *call)
{
    const audit_word *arguments = call->arguments;
    const size_t last = call->entry->plan->parameter_count - 1U;
    pending_operation *operation = operation_of(audit_handle_from(AUDIT_REQUEST, arguments[last]));
    const int *list = (const int *)arguments[1];
    if (operation && call->entry->plan->action == AUDIT_READIES_RANGE)
        pending_pass_partitions(operation, (int)arguments[0], (int)arguments[last - 1]);
    else
        for (int i = 0; operation && list && i < (int)arguments[0]; i++)
            pending_pass_partitions(operation, list[i], list[i]);
    return call->entry->inner(call);
}

audit_word buffers_handle_arrived(audit_call *call)
{
    pending_operation *operation = operation_of(audit_handle_argument(call, AUDIT_REQUEST, 0));
    if (operation)
        haft_poke(&operation->was_tested, true);
    const audit_word result = call->entry->inner(call);
    if (operation && audit_succeeded(result) && *(const int *)call->arguments[2])
        pending_pass_partitions(operation, (int)call->arguments[1], (int)call->arguments[1]);
    return result;
}

/* ---- MPI_Request_free on an operation that is not complete. The program may learn of its end in
 * ways that the auditor cannot follow, such as a reply, so nothing is reported of its buffers. But
 * they must not be poisoned or reused while MPI needs them. So their frees are put off, and MPI's
 * request is kept to tell for how long. The operations wait in a queue, under pending_lock. ---- */

static pending_operation *freed_requests;
atomic_bool buffers_any_freed_request;

static bool is_complete(audit_word request)
{
    int complete = 0;
    audit_word status[8];
    return audit_mpi.Request_get_status(request, &complete, status) != AUDIT_SUCCESS || complete;
}

static void enqueue(pending_operation *operation)
{
    haft_lock_take(&pending_lock);
    DL_APPEND(freed_requests, operation);
    buffers_any_freed_request = true;
    haft_lock_drop(&pending_lock);
}

/* The one that has waited longest, or NULL. */
static pending_operation *dequeue(void)
{
    haft_lock_take(&pending_lock);
    pending_operation *first = freed_requests;
    if (first)
        DL_DELETE(freed_requests, first);
    buffers_any_freed_request = freed_requests != NULL;
    haft_lock_drop(&pending_lock);
    return first;
}

static void free_request(const pending_operation *operation)
{
    audit_word stored = 0;
    audit_handle_store(AUDIT_REQUEST, &stored, operation->freed_request);
    audit_mpi.Request_free(&stored);
}

/* It tests two each time, so the queue drains: a call adds at most one. */
void buffers_test_freed_requests(const audit_call *call)
{
    if (audit_caller_of(call) == AUDIT_CALLER_MPI || audit_is_in_callback(call))
        return;
    pending_operation *operation;
    for (int i = 0; i < 2 && (operation = dequeue()); i++) {
        if (!is_complete(operation->freed_request)) {
            enqueue(operation);
            continue;
        }
        held_block *unused = NULL;
        free_request(operation);
        haft_lock_take(&pending_lock);
        pending_end(operation, &unused);
        pending_drop(operation);
        haft_lock_drop(&pending_lock);
        pending_release(unused);
    }
}

/* The operations stay active, and so keep their buffers until MPI ends. */
void buffers_let_go_of_requests(void)
{
    for (const pending_operation *operation; (operation = dequeue());)
        free_request(operation);
}

static audit_word only_set_to_null(audit_word request)
{
    audit_handle_store(AUDIT_REQUEST, (void *)request, audit_abi.REQUEST_NULL);
    return AUDIT_SUCCESS;
}

audit_word buffers_handle_request_free(audit_call *call)
{
    const void *place = (const void *)call->arguments[0];
    audit_proxy *request =
        place ? audit_proxy_find(AUDIT_REQUEST, audit_handle_load(AUDIT_REQUEST, place)) : NULL;
    pending_operation *operation = request ? request->buffers : NULL;
    if (operation && operation->owner) { /* a flush will end it */
        pending_only_keep(operation);
        request->buffers = operation = NULL;
    }
    /* MPI refuses to free a request of a collective or of partitions while that is active. */
    if (!operation || operation->partitioned || !audit_quarantine_is_open(AUDIT_REQUEST) ||
        (operation->plan->buffers[0].condition != WHEN_PEER &&
         audit_plan_find(operation->plan, AUDIT_VALUE, AUDIT_COMM)) ||
        is_complete(request->real))
        return buffers_handle_completion(call);

    const audit_entry *entry = call->entry;
    operation->freed_request = request->real;
    pending_only_keep(operation);
    enqueue(operation);
    call->entry = &(audit_entry){
        .real = (void *)only_set_to_null, .plan = entry->plan, .inner = entry->inner};
    const audit_word result = buffers_make_progress(call);
    call->entry = entry;
    return result;
}
