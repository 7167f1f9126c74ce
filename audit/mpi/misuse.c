/* Turns a bad handle into a finding and an MPI error. Under the default handler the process ends
 * there, so everything that can be saved is saved before. */
#include "audit/mpi/misuse.h"

#include "audit/mpi/guard.h"
#include "audit/mpi/ledger.h"
#include "audit/mpi/trail.h"
#include "finding/record/event_log.h"
#include "finding/report.h"

#include <stdio.h>

static _Thread_local unsigned deleting_depth;

void audit_deleting_attributes(bool begin)
{
    deleting_depth += begin ? 1 : -1;
}

bool audit_is_excused(const audit_call *call, audit_kind kind, const audit_history *history)
{
    if (audit_caller_of(call) == AUDIT_CALLER_MPI)
        return true;
    if (kind != AUDIT_COMM && kind != AUDIT_DATATYPE)
        return false;
    if (deleting_depth > 0 && !history->callbacks_owed)
        return false;
    bool in_callback;
    audit_origin_unwound(call, &in_callback);
    return in_callback;
}

/* Stores the call's handle of @p kind, if it has one that an error can be raised on. */
static bool usable_handle(const audit_call *call, audit_kind kind, audit_word *handle)
{
    const audit_parameter *parameter = audit_plan_value(call->entry->plan, kind);
    if (!parameter)
        return false;
    *handle = audit_handle_from(kind, call->arguments[parameter->index]);
    return *handle && *handle != audit_kinds[kind].null &&
           !audit_ledger_is_freed(kind, *handle, &(audit_history){0});
}

/* An error with no good file goes to MPI_FILE_NULL's handler, which by default returns. */
static void raise_without_file(int code)
{
    if (!AUDIT_OPEN_MPI) {
        audit_mpi.File_call_errhandler(MPI_FILE_NULL, code);
        return;
    }
    /* Open MPI refuses that call. */
    MPI_Errhandler handler;
    audit_mpi.File_get_errhandler(MPI_FILE_NULL, &handler);
    bool fatal = handler == audit_mpi.errors_are_fatal;
    audit_mpi.Errhandler_free(&handler);
    if (fatal)
        audit_mpi.Comm_call_errhandler(audit_mpi.world, code);
}

int audit_raise(const audit_call *call, audit_kind kind)
{
    const char *name = call->entry->plan->name;
    int code = audit_kinds[kind].error_class;
    audit_word handle;
    /* The tool interface has no error handlers. */
    if (strncmp(name, "MPI_T_", strlen("MPI_T_")) == 0)
        return code;

    audit_guards_check_all();
    haft_log_close();
    if (usable_handle(call, AUDIT_FILE, &handle))
        audit_mpi.File_call_errhandler((MPI_File)handle, code);
    else if (usable_handle(call, AUDIT_WIN, &handle))
        audit_mpi.Win_call_errhandler((MPI_Win)handle, code);
#if MPI_VERSION >= 4
    else if (usable_handle(call, AUDIT_SESSION, &handle))
        audit_mpi.Session_call_errhandler((MPI_Session)handle, code);
#endif
    else if (audit_mpi.world_is_open && strncmp(name, "MPI_File_", strlen("MPI_File_")) == 0)
        raise_without_file(code);
    else if (usable_handle(call, AUDIT_COMM, &handle))
        audit_mpi.Comm_call_errhandler((MPI_Comm)handle, code);
    else if (audit_mpi.world_is_open)
        audit_mpi.Comm_call_errhandler(audit_mpi.world, code);
    return code;
}

int audit_refuse(const audit_call *call, audit_kind kind, bool frees, const audit_history *history)
{
    const audit_origin *here = audit_origin_unwound(call, NULL);
    haft_clue clues[3] = {
        {.role = frees ? "freed again" : "used", .site = haft_site_get(here->site)}};
    uint32_t clue_count = 1;
    if (history->freed)
        clues[clue_count++] = (haft_clue){.role = frees ? "first freed" : "freed",
                                          .site = haft_site_get(history->freed)};
    if (history->created)
        clues[clue_count++] =
            (haft_clue){.role = "created", .site = haft_site_get(history->created)};

    char detail[HAFT_DETAIL_LIMIT];
    snprintf(detail, sizeof detail, "in %s", call->entry->plan->name);
    haft_report(&(haft_finding){.problem = frees ? "double-free" : "stale-use",
                                .kind = audit_kinds[kind].name,
                                .detail = detail,
                                .count = 1,
                                .clues = clues,
                                .clue_count = clue_count});
    return audit_raise(call, kind);
}
