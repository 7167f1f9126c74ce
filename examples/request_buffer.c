/* Ownership: a request whose buffer is freed by its completion or by its cancellation.
 * The network retains a request while it works on it, so the user may free the handle at any time.
 * Either ending goes through one function, which acts once. Run with HAFT_TRACE=1. */
#include <haft/haft.h>

#include <stdatomic.h>
#include <string.h>

typedef struct request {
    _Atomic(char *) buffer; /* whoever takes it out ends the operation, from any thread */
} request;

static haft_table *requests;

static haft_handle start_send(const char *message)
{
    haft_handle handle;
    request *fresh = haft_object_alloc(requests, &handle);
    char *copy = haft_strdup(message); /* ...and the audit names this one. */
    if (fresh == NULL || copy == NULL) {
        if (fresh != NULL)
            haft_object_free(requests, handle);
        haft_free(copy);
        return HAFT_HANDLE_NULL;
    }
    atomic_init(&fresh->buffer, copy);
    haft_object_retain(requests, handle); /* the network's reference */
    return handle;
}

/* Returns whether this call was the one that ended the operation. */
static bool end_operation(haft_handle handle)
{
    request *pending = haft_object_use(requests, handle);
    char *buffer = pending == NULL ? NULL : atomic_exchange(&pending->buffer, NULL);
    const bool was_pending = buffer != NULL;
    haft_free(buffer); /* Leave this line out... */
    return was_pending;
}

static bool cancel(haft_handle handle)
{
    return end_operation(handle);
}

/* The network is done with the request, whether or not it was cancelled meanwhile. */
static bool complete(haft_handle handle)
{
    const bool was_sent = end_operation(handle);
    haft_object_release(requests, handle);
    return was_sent;
}

int main(void)
{
    const haft_table_params params = {
        .name = "request", .object_size = sizeof(request), .counted = true};
    if (haft_init() != HAFT_OK || haft_table_create(&params, &requests) != HAFT_OK)
        return 1;

    const haft_handle sent = start_send("completed, then cancelled too late");
    bool ok = complete(sent) && !cancel(sent) && haft_object_free(requests, sent) == HAFT_OK;

    const haft_handle recalled = start_send("cancelled in time");
    ok &=
        cancel(recalled) && !complete(recalled) && haft_object_free(requests, recalled) == HAFT_OK;

    const haft_handle dropped = start_send("freed by its user while on its way");
    ok &= haft_object_free(requests, dropped) == HAFT_OK && complete(dropped);

    return haft_finalize() != HAFT_OK || !ok;
}
