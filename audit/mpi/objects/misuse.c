/* Turns a bad handle into a finding and an MPI error. */
#include "audit/mpi/objects/misuse.h"

#include "audit/mpi/objects/ledger.h"
#include "audit/mpi/objects/proxy.h"
#include "finding/record/event_log.h"
#include "finding/report.h"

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
    return (deleting_depth == 0 || history->callbacks_owed) && audit_is_in_callback(call);
}

audit_word audit_usable_handle(const audit_call *call, audit_kind kind)
{
    const audit_word handle = audit_first_handle(call, kind);
    const bool is_freed = audit_ledger_suspects(kind, handle) &&
                          audit_ledger_is_freed(kind, handle, &(audit_history){0});
    return is_freed ? 0 : handle;
}

static bool has_fatal_handler(int (*get_errhandler)(audit_word, void *), audit_word object)
{
    audit_word stored = 0;
    if (get_errhandler(object, &stored) != AUDIT_SUCCESS)
        return true;
    bool fatal = audit_handle_load(AUDIT_ERRHANDLER, &stored) == audit_abi.ERRORS_ARE_FATAL;
    audit_mpi.Errhandler_free(&stored);
    return fatal;
}

/* Since MPI 4 such an error goes to MPI_COMM_SELF, and without that to the initial handler. */
static void raise_without_object(int code)
{
    audit_word comm = audit_abi.COMM_SELF;
    if (!audit_mpi.world_is_open)
        comm = audit_abi.COMM_NULL; /* MPI refuses it, and knows where to raise that */
    /* MPICH falls back on MPI_COMM_WORLD while MPI_COMM_SELF has the default handler. */
    else if (!audit_is_mpi_4() || (audit_mpi.errors_go_to_world && *audit_mpi.errors_go_to_world) ||
             (!audit_mpi.is_open_mpi && has_fatal_handler(audit_mpi.Comm_get_errhandler, comm)))
        comm = audit_abi.COMM_WORLD;
    if (audit_mpi_is_open())
        audit_mpi.Comm_call_errhandler(comm, code);
}

/* An error with no good file goes to MPI_FILE_NULL's handler, which by default returns. Only
 * MPICH's own ABI lets that be called. */
static void raise_without_file(int code)
{
    if (audit_abi.int_handles)
        audit_mpi.File_call_errhandler(audit_abi.FILE_NULL, code);
    else if (has_fatal_handler(audit_mpi.File_get_errhandler, audit_abi.FILE_NULL))
        raise_without_object(code);
}

static bool concerns_files(const audit_plan *plan)
{
    for (size_t i = 0; i < plan->parameter_count; i++)
        if (plan->parameters[i].kind == AUDIT_FILE)
            return true;
    return plan->traits & AUDIT_ON_FILE;
}

int audit_raise(const audit_call *call, int code)
{
    audit_word handle;
    if (call->entry->plan->traits & AUDIT_TOOL)
        return code;

    audit_guards_check_all();
    haft_log_close();
    if ((handle = audit_usable_handle(call, AUDIT_FILE)))
        audit_mpi.File_call_errhandler(handle, code);
    else if ((handle = audit_usable_handle(call, AUDIT_WIN)))
        audit_mpi.Win_call_errhandler(handle, code);
    else if ((handle = audit_usable_handle(call, AUDIT_SESSION)))
        audit_mpi.Session_call_errhandler(handle, code);
    else if (audit_mpi.world_is_open && concerns_files(call->entry->plan))
        raise_without_file(code);
    else if ((handle = audit_usable_handle(call, AUDIT_COMM)))
        audit_mpi.Comm_call_errhandler(handle, code);
    else
        raise_without_object(code);
    return code;
}

int audit_refuse(const audit_call *call, audit_kind kind, bool frees, const audit_history *history)
{
    haft_report_misuse(
        NULL, frees ? "double-free" : "stale-use", audit_kinds[kind].name,
        HAFT_CLUES(haft_clue_at(frees ? "freed again" : "used", audit_origin_unwound(call)->site),
                   haft_clue_at(frees ? "first freed" : "freed", history->freed),
                   haft_clue_at("created", history->created)),
        "in %s", call->entry->plan->name);
    return audit_raise(call, audit_kinds[kind].error_class);
}

int audit_proxy_refuse(const audit_call *call, audit_kind kind, audit_word value, bool frees)
{
    haft_handle handle = (haft_handle)value;
    /* A variable that was never set can look like a proxy. That is an error, but no finding. */
    if (haft_handle_check(audit_proxy_tables[kind], handle) == HAFT_ERR_NEVER_ISSUED)
        return audit_raise(call, audit_kinds[kind].error_class);
    audit_history history = {0};
    for (const audit_freed_proxy *each = audit_freed_proxies;
         each < audit_freed_proxies + AUDIT_FREED_PROXIES; each++)
        if (each->handle == handle)
            history = (audit_history){.created = each->created, .freed = each->freed};
    return audit_refuse(call, kind, frees, &history);
}
