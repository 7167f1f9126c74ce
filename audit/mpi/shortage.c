/* Under the default error handler a refused creation never returns. So in a crowd the handler is
 * lifted for the one call, and the error raised afterwards. */
#include "audit/mpi/shortage.h"

#include "audit/mpi/census.h"
#include "audit/mpi/quarantine.h"
#include "finding/record/event_log.h"
#include "finding/report.h"

#include <inttypes.h>
#include <stdio.h>

#define LINES_SHOWN 5
/* From this many communicators, windows and files, what is held back of them is given up. */
#define CONTEXTS_TO_RECLAIM 1024

/* A wrong argument is the program's own business, and may be what it is testing. */
static bool speaks_of_shortage(audit_kind kind, int code)
{
    int error_class = code;
    if (kind == AUDIT_PVAR_SESSION || kind == AUDIT_PVAR_HANDLE || kind == AUDIT_CVAR_HANDLE ||
        kind == AUDIT_EVENT)
        return code == MPI_T_ERR_MEMORY || code == MPI_T_ERR_OUT_OF_HANDLES ||
               code == MPI_T_ERR_OUT_OF_SESSIONS;
    if (audit_mpi.world_is_open || audit_mpi.open_sessions)
        audit_mpi.Error_class(code, &error_class);
    return error_class == MPI_ERR_NO_MEM || error_class == MPI_ERR_INTERN ||
           error_class == MPI_ERR_OTHER || error_class == MPI_ERR_UNKNOWN ||
           (kind == AUDIT_FILE && error_class == MPI_ERR_IO) ||
           (kind == AUDIT_WIN && error_class == MPI_ERR_WIN);
}

void audit_note_failure(const audit_origin *origin, int code)
{
    audit_kind kind = origin->tallies[0].kind;
    audit_census census;
    if (!speaks_of_shortage(kind, code) || !audit_census_take(kind, &census))
        return;
    if (census.total >= audit_kinds[kind].many) {
        haft_clue clues[1 + LINES_SHOWN] = {
            {.role = "refused", .site = haft_site_get(origin->site)}};
        uint32_t clue_count = 1;
        for (size_t i = 0; i < census.share_count && i < LINES_SHOWN; i++) {
            const audit_share *share = &census.shares[i];
            clues[clue_count++] =
                (haft_clue){"holds", haft_site_get(share->tally->site),
                            audit_kinds[share->tally->kind].name, share->count, share->bytes};
        }
        char detail[HAFT_DETAIL_LIMIT];
        snprintf(detail, sizeof detail, "in %s: MPI refused one more, with %" PRIu64 " live",
                 origin->plan->name, census.total);
        haft_report(&(haft_finding){.problem = "exhaustion",
                                    .kind = audit_kinds[kind].name,
                                    .detail = detail,
                                    .count = 1,
                                    .clues = clues,
                                    .clue_count = clue_count});
        haft_log_close();
    }
    haft_free(census.shares);
}

/* Puts @p to in place of @p from on @p comm, and returns whether it had that. */
static bool swap_handler(MPI_Comm comm, MPI_Errhandler from, MPI_Errhandler to)
{
    MPI_Errhandler handler;
    if (audit_mpi.Comm_get_errhandler(comm, &handler) != MPI_SUCCESS)
        return false;
    bool had = handler == from;
    audit_mpi.Errhandler_free(&handler);
    return had && audit_mpi.Comm_set_errhandler(comm, to) == MPI_SUCCESS;
}

/* The communicator on which the call raises its errors, if its handler can be lifted. */
static bool error_comm(const audit_call *call, MPI_Comm *comm)
{
    const audit_plan *plan = call->entry->plan;
    const audit_parameter *parameter = audit_plan_value(plan, AUDIT_COMM);
    *comm = parameter ? (MPI_Comm)call->arguments[parameter->index] : audit_mpi.world;
    if (!parameter)
        return plan->results[0].kind == AUDIT_MEMORY && audit_mpi.world_is_open;
    /* Files have their own default handler. MPI_Comm_idup's result would inherit the lifted one,
     * and may not be touched until it is complete. */
    return plan->results[0].kind != AUDIT_FILE && plan->result_count == 1 && *comm &&
           *comm != (MPI_Comm)audit_kinds[AUDIT_COMM].null;
}

audit_word audit_call_near_limit(const audit_call *call, const audit_origin *origin)
{
    audit_parameter made = call->entry->plan->results[0];
    if (audit_kinds_compete(made.kind, AUDIT_COMM) &&
        audit_ledger_live(AUDIT_COMM) >= CONTEXTS_TO_RECLAIM) {
        audit_quarantine_empty(AUDIT_COMM);
        audit_quarantine_empty(AUDIT_WIN);
    }

    MPI_Comm comm;
    bool lifted = error_comm(call, &comm) &&
                  swap_handler(comm, audit_mpi.errors_are_fatal, audit_mpi.errors_return);
    audit_word result = audit_call_real(call);
    if (lifted)
        audit_mpi.Comm_set_errhandler(comm, audit_mpi.errors_are_fatal);

    if (!audit_succeeded(result)) {
        audit_note_failure(origin, (int)result);
        if (lifted)
            audit_mpi.Comm_call_errhandler(comm, (int)result);
    } else if (lifted && made.kind == AUDIT_COMM) {
        MPI_Comm heir = *(MPI_Comm *)call->arguments[made.index];
        if (heir != (MPI_Comm)audit_kinds[AUDIT_COMM].null)
            swap_handler(heir, audit_mpi.errors_return, audit_mpi.errors_are_fatal);
    }
    return result;
}
