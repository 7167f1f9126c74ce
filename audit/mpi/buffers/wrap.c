/* The way in for haft run --buffers: chooses the handler that goes around the auditor's own, for
 * each MPI function at its first call. Without the flag there is none.
 *
 *   starts.c    calls that are given buffers: signature.c -> arguments.c -> datatype.c, blocks.c
 *   requests.c  calls that start and complete requests
 *   this file   calls that end the operations of a window, a file or the process
 *   pending.h   what is pending, and the checks on it */
#include "audit/mpi/binding.h"
#include "audit/mpi/buffers/blocks.h"
#include "audit/mpi/buffers/datatype.h"
#include "audit/mpi/buffers/limit.h"
#include "audit/mpi/buffers/starts.h"
#include "audit/mpi/objects/proxy.h"
#include "audit/mpi/objects/trail.h"
#include "base/options.h"

#include <stdio.h>

static audit_word end_owned(audit_call *call, owner_key owner, region labels)
{
    buffers_check_receives(call);
    const audit_origin *origin = pending_any() ? audit_origin_here(call) : NULL;
    held_block *unused =
        owner_end(owner, labels, &call->caller, origin ? origin->site : HAFT_SITE_UNKNOWN);
    const audit_word result = call->entry->inner(call);
    pending_release(unused);
    return result;
}

static audit_word end_target(audit_call *call)
{
    return end_owned(call, buffers_owner_of(call), (region){(int)call->arguments[0], 1, NULL});
}

static audit_word end_epoch(audit_call *call)
{
    return end_owned(call, buffers_owner_of(call), (region){0, INT32_MAX, NULL});
}

static audit_word end_attached_memory(audit_call *call)
{
    return end_owned(call, buffers_owner_of(call),
                     (region){buffers_label_of_memory(call->arguments[1]), 1, NULL});
}

static audit_word end_everything(audit_call *call)
{
    const owner_key owner = buffers_owner_of(call);
    const audit_word result = end_owned(call, owner, (region){INT64_MIN / 2, INT64_MAX, NULL});
    owner_forget(owner);
    return result;
}

/* MPI frees its own memory here, and afterwards uses none of the program's. */
static audit_word finalize(audit_call *call)
{
    held_block *unused = pending_end_all();
    const audit_word result = call->entry->inner(call);
    pending_release(unused);
    return result;
}

/* In a program with only sessions, MPI ends with the last of them. */
static audit_word finalize_session(audit_call *call)
{
    const audit_word result = end_everything(call);
    if (!audit_mpi_is_open() && !audit_mpi.sessions_changing)
        pending_release(pending_end_all());
    return result;
}

static audit_word free_datatype(audit_call *call)
{
    if (call->arguments[0])
        datatype_forget(audit_handle_load(AUDIT_DATATYPE, (const void *)call->arguments[0]));
    return call->entry->inner(call);
}

/* A callback may have used the handle's previous datatype after its free. */
static audit_word make_datatype(audit_call *call)
{
    const void *place = (const void *)call->arguments[call->entry->plan->results[0].index];
    const audit_word result = call->entry->inner(call);
    if (audit_succeeded(result))
        datatype_forget(audit_handle_load(AUDIT_DATATYPE, place));
    return result;
}

static const struct {
    const char *stems;
    audit_handler *handler;
} rows[] = {
    {"Win_flush Win_flush_local Win_unlock", end_target},
    {"Win_fence Win_complete Win_flush_all Win_flush_local_all Win_unlock_all", end_epoch},
    {"Win_detach", end_attached_memory},
    {"Win_free File_close Comm_free Comm_disconnect "
     "Buffer_detach Comm_detach_buffer Session_detach_buffer "
     "File_read_all_end File_read_at_all_end File_read_ordered_end "
     "File_write_all_end File_write_at_all_end File_write_ordered_end",
     end_everything},
    {"Barrier Probe Iprobe Mprobe Improbe", buffers_handle_progress},
    {"Finalize", finalize},
    {"Session_finalize", finalize_session},
    {"Type_free", free_datatype},
    {"Alloc_mem", buffers_handle_allocate},
    {"Free_mem", buffers_handle_free},
};

static bool cut_suffix(char *text, const char *suffix)
{
    const size_t length = strlen(text), cut = strlen(suffix);
    if (length <= cut || strcmp(text + length - cut, suffix) != 0)
        return false;
    text[length - cut] = '\0';
    return true;
}

static audit_handler *choose_handler(audit_entry *entry, char *stem)
{
    const audit_plan *plan = entry->plan;
    cut_suffix(stem, "_c");
    const bool persistent = cut_suffix(stem, "_init"), split = cut_suffix(stem, "_begin");
    const buffer_parameter *signature = entry->buffer_row = buffer_signature_of(stem);
    if (signature) {
        const bool owned =
            split || signature->access == BUFFER_KEPT || audit_plan_value(plan, AUDIT_WIN);
        if (!audit_gives_proxies || (!owned && !plan->result_count))
            return buffers_handle_blocking;
        return owned        ? buffers_handle_owned
               : persistent ? buffers_handle_persistent
                            : buffers_handle_immediate;
    }
    if (plan->results[0].kind == AUDIT_DATATYPE && plan->results[0].role == AUDIT_NEW)
        return make_datatype;
    for (size_t i = 0; i < HAFT_COUNT_OF(rows); i++)
        if (buffer_stem_is_among(stem, rows[i].stems))
            return rows[i].handler;
    return buffers_request_handler(entry, stem);
}

audit_handler *audit_buffers_wrap(audit_entry *entry, const char *name, audit_handler *handler)
{
    char stem[64];
    if (!haft_option_value(HAFT_OPTION_BUFFERS) ||
        (sscanf(name, "MPI_%63s", stem) != 1 && sscanf(name, "MPIX_%63s", stem) != 1))
        return handler;
    if (!audit_gives_proxies)
        buffers_note_limit(BUFFERS_NO_PROXIES);
    entry->inner = handler;
    return choose_handler(entry, stem) ?: handler;
}
