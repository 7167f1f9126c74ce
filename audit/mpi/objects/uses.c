/* Turns the use of a freed handle into a finding and an MPI error. */
#include "audit/mpi/objects/uses.h"

#include "audit/mpi/objects/handlers.h"
#include "finding/record/event_log.h"
#include "finding/report.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

_Thread_local unsigned audit_deleting_depth;

/* Whether @p call may use this freed object after all. MPI keeps an object that a pending
 * operation needs, and passes it to callbacks: a reduction's datatype, for one. */
static bool is_excused(const audit_call *call, audit_kind kind, const audit_history *history)
{
    if (audit_caller_of(call) == AUDIT_CALLER_MPI)
        return true;
    if (kind != AUDIT_COMM && kind != AUDIT_DATATYPE)
        return false;
    return (audit_deleting_depth == 0 || history->callbacks_owed) && audit_is_in_callback(call);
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
        HAFT_CLUES(haft_clue_at(frees ? "freed again" : "used", audit_call_site(call)),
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

/* ---- The rarer checks: handles in arrays, and whether MPI would look at a freed one at all. A
 * parameter that the standard calls insignificant may hold anything. ---- */

/* The buffer that alone has @p parameter as its datatype, or NULL. */
static const buffer_parameter *buffer_of(const audit_plan *plan, audit_parameter parameter)
{
    const buffer_parameter *found = NULL;
    for (size_t i = 0; i < BUFFERS_PER_CALL && parameter.kind == AUDIT_DATATYPE; i++)
        if (plan->buffers[i].access && plan->buffers[i].type == parameter.index) {
            if (found)
                return NULL;
            found = &plan->buffers[i];
        }
    return found;
}

static bool is_significant(const audit_call *call, audit_parameter parameter)
{
    const audit_parameter *root_parameter = audit_plan_find(call->entry->plan, AUDIT_ROOT, 0);
    const buffer_parameter *buffer = buffer_of(call->entry->plan, parameter);
    const int root = root_parameter ? (int)call->arguments[root_parameter->index] : 0;
    audit_membership member;
    if (root == audit_abi.PROC_NULL)
        return parameter.kind == AUDIT_COMM;
    if (buffer && call->arguments[buffer->address] == audit_abi.IN_PLACE)
        return false;

    switch (buffer ? buffer->condition : parameter.condition) {
    case WHEN_ROOT:
        return root == audit_abi.ROOT ||
               (audit_membership_in(audit_first_handle(call, AUDIT_COMM), &member) &&
                !member.inter && member.rank == root);
    case WHEN_CONTRIBUTOR:
        return root != audit_abi.ROOT;
    case WHEN_OPERATING:
        return audit_first_handle(call, AUDIT_OP) != audit_abi.NO_OP;
    default: /* MPI checks the datatype even of a message to nobody */
        return true;
    }
}

int audit_judge_suspect(const audit_call *call, audit_parameter parameter, audit_word handle)
{
    audit_history history;
    if (!audit_ledger_is_freed(parameter.kind, audit_handle_from(parameter.kind, handle),
                               &history) ||
        !is_significant(call, parameter) || is_excused(call, parameter.kind, &history))
        return AUDIT_SUCCESS;
    return audit_refuse(call, parameter.kind, false, &history);
}

static int64_t array_length(const audit_call *call, audit_parameter parameter)
{
    if (parameter.role == AUDIT_AT)
        return 1;
    if (!is_significant(call, parameter))
        return 0;
    if (parameter.role == AUDIT_EACH)
        return audit_count_argument(call, 0);
    const audit_word comm = audit_first_handle(call, AUDIT_COMM);
    audit_membership member;
    if (comm && call->entry->plan->traits & AUDIT_NEIGHBOURS)
        return audit_count_neighbours(comm, parameter.role == AUDIT_PER_TARGET);
    return audit_membership_in(comm, &member) ? member.peers : 0;
}

/* An all-to-all exchange of nothing needs no datatype. Its counts come two parameters earlier. */
static bool exchanges_nothing(const audit_call *call, audit_parameter parameter, int64_t peer)
{
    if (parameter.role != AUDIT_PER_TARGET && parameter.role != AUDIT_PER_SOURCE)
        return false;
    const audit_word counts = call->arguments[parameter.index - 2];
    return !counts || audit_number_at(counts, peer, call->entry->plan->large_counts) == 0;
}

void audit_read_stray(void *copy, audit_word address, size_t size)
{
    memset(copy, 0, size);
    if (address <= UINT16_MAX || address % sizeof(int) != 0)
        return;
    /* The kernel makes the copy, since Memcheck would blame a read of stray memory. */
    const int saved_errno = errno;
    const struct iovec to = {copy, size}, from = {(void *)address, size};
    if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno != EFAULT)
        for (size_t i = 0; i < size && haft_is_readable(address + i); i += sizeof(int))
            memcpy((char *)copy + i, (char *)address + i, sizeof(int));
    errno = saved_errno;
}

/* The tool interface takes the address of a handle of any kind, or ignores the parameter. */
static void pass_real_handle(audit_word *argument)
{
    audit_word stored;
    audit_read_stray(&stored, *argument, sizeof stored);
    for (audit_kind kind = AUDIT_REQUEST; kind <= AUDIT_GROUP; kind++) {
        const audit_proxy *record = audit_proxy_find(kind, audit_handle_load(kind, &stored));
        if (record)
            *argument = (audit_word)&record->real;
    }
}

int audit_check_indirect(audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    for (size_t which = 0; which < plan->indirect_count; which++) {
        audit_parameter parameter = plan->indirect[which];
        if (parameter.role == AUDIT_ANY_OBJECT) {
            pass_real_handle(&call->arguments[parameter.index]);
            continue;
        }
        const char *array = (const char *)call->arguments[parameter.index];
        int64_t length = array ? array_length(call, parameter) : 0;
        for (int64_t i = 0; i < length; i++, array += audit_handle_size(parameter.kind)) {
            audit_word handle = audit_handle_load(parameter.kind, array);
            if (!audit_ledger_suspects(parameter.kind, handle) ||
                exchanges_nothing(call, parameter, i))
                continue;
            int code = audit_judge_suspect(call, parameter, handle);
            if (code != AUDIT_SUCCESS)
                return code;
        }
    }
    return AUDIT_SUCCESS;
}

audit_word audit_handle_use(audit_call *call)
{
    int code = audit_check_handles(call);
    return code == AUDIT_SUCCESS ? audit_call_real(call) : (audit_word)code;
}
