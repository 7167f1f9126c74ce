/* The auditor's start and end, and MPI's. Leaks are reported at exit, not in MPI_Finalize:
 * callbacks free objects inside that call, and info objects may be freed after it. If the process
 * dies first, the phase in its file tells a reader what its live counters mean. */
#include "audit/fault/crash.h"
#include "audit/heap/heap.h"
#include "audit/mpi/auditor.h"
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/uses.h"
#include "audit/start.h"
#include "base/options.h"
#include "base/text.h"
#include "finding/record/event_log.h"
#include "finding/record/vitals.h"
#include "finding/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pid_t audited_process; /* a forked child has copies of the records, but no objects */
static atomic_bool aborting;
static atomic_bool threads_beside_world; /* sessions or the tool interface may admit them */

bool audit_start(void)
{
    if (!audit_library_start())
        return false;
    audit_origins_start();
    if (!audit_kinds_start() || (!audit_observes() && !audit_proxies_start())) {
        AUDIT_NOT_AUDITING("haft found no memory for its tables");
        return false;
    }
    if (!audit_observes())
        audit_check_for_bypass();
    audited_process = getpid();
    return true;
}

audit_word audit_handle_init(audit_call *call)
{
    if (audit_caller_of(call) == AUDIT_CALLER_MPI)
        return audit_call_real(call);
    audit_begin();
    audit_word result = audit_call_real(call);
    if (!audit_succeeded(result))
        return result;

    int rank = -1, size = 0, level = audit_abi.THREAD_MULTIPLE;
    audit_mpi.Comm_rank(audit_abi.COMM_WORLD, &rank);
    audit_mpi.Comm_size(audit_abi.COMM_WORLD, &size);
    audit_mpi.Query_thread(&level);
    haft_set_rank(rank);
    haft_store_set_world(rank, size);
    audit_gate_keep_library(true);
    audit_mpi.world_is_open = true;
    audit_mpi.concurrent = level == audit_abi.THREAD_MULTIPLE || threads_beside_world;
    return result;
}

audit_word audit_handle_finalize(audit_call *call)
{
    if (!audit_mpi.world_is_open)
        return audit_call_real(call);
    audit_guards_check_all();
    audit_quarantines_empty(true);
    if (audit_heap_remember_bytes)
        audit_heap_remember_bytes();
    haft_log_phase("MPI_Finalize");
    haft_log_close();
    /* What a session holds is not yet a leak. */
    if (!audit_mpi.open_sessions && !audit_uncounted_kinds)
        haft_store_set_phase(HAFT_STORE_FINALIZING);

    const haft_site_id site = audit_call_site(call);
    audit_deleting_depth++;
    audit_word result = audit_call_real(call);
    audit_deleting_depth--;
    audit_mpi.world_is_open = false;
    audit_mpi.concurrent = true;
    if (audit_succeeded(result))
        audit_late_begin(site);
    audit_gate_keep_library(false);
    return result;
}

audit_word audit_handle_abort(audit_call *call)
{
    audit_crash_giving_up();
    aborting = true;
    haft_vitals_sample_self(HAFT_VITALS_ABORTED);
    audit_guards_check_all();
    haft_log_close();
    /* The program wants to end, which a refusal might prevent. */
    if (audit_check_handles(call) != AUDIT_SUCCESS)
        call->arguments[0] = audit_abi.COMM_WORLD;
    return audit_call_real(call);
}

audit_word audit_observe_end(audit_call *call)
{
    if (call->entry->plan->action == AUDIT_ABORTS) {
        aborting = true;
        haft_vitals_sample_self(HAFT_VITALS_ABORTED);
    }
    const audit_word result = audit_call_real(call);
    audit_mpi.world_is_open = false;
    audit_gate_keep_library(false);
    return result;
}

static void admit_threads(void)
{
    threads_beside_world = true;
    audit_mpi.concurrent = true;
}

audit_word audit_handle_open_session(audit_call *call)
{
    admit_threads();
    audit_mpi.sessions_changing++;
    audit_word result = audit_handle_create(call);
    if (audit_succeeded(result))
        audit_mpi.open_sessions++;
    audit_mpi.sessions_changing--;
    return result;
}

/* Nothing that is held back may outlive the session that it came from. */
audit_word audit_handle_close_session(audit_call *call)
{
    if (audit_mpi.world_is_open) {
        audit_quarantine_empty(AUDIT_COMM);
    } else {
        audit_guards_check_all();
        audit_quarantines_empty(false);
    }
    audit_word result = audit_handle_free(call);
    if (audit_succeeded(result))
        audit_mpi.open_sessions--;
    return result;
}

/* A communicator of a stream or of threads must be freed where and when the program says, and so
 * must any that is derived from it. */
audit_word audit_handle_bind_to_threads(audit_call *call)
{
    admit_threads();
    audit_quarantine_close(AUDIT_COMM);
    audit_note_gap(AUDIT_GAP_BOUND_TO_THREADS);
    return audit_handle_create(call);
}

audit_word audit_handle_open_tool(audit_call *call)
{
    if (audit_caller_of(call) != AUDIT_CALLER_MPI) {
        audit_begin();
        if ((int)call->arguments[0] != audit_abi.THREAD_SINGLE)
            admit_threads();
    }
    return audit_call_real(call);
}

static void print_counts(void)
{
    char line[1024] = "";
    size_t length = 0;
    const char *separator = " ";
    for (audit_kind kind = 0; kind < AUDIT_KIND_COUNT; kind++)
        if (audit_created[kind]) {
            length += (size_t)snprintf(line + length, sizeof line - length, "%s%" PRIu64 " %s",
                                       separator, audit_created[kind], audit_kinds[kind].name);
            separator = ", ";
        }
    haft_print_line("created%s", length ? line : " nothing");
}

static void report_leaks(void)
{
    haft_leaks leaks = {0};
    audit_list_live(&leaks, AUDIT_EVERY_KIND);
    /* Without memory for the list, the counters in the file tell more. */
    if (!leaks.unlisted_count) {
        haft_leaks_report(&leaks, "leak", false);
        haft_store_set_phase(HAFT_STORE_FINISHED);
    } else {
        audit_note_gap(AUDIT_GAP_NO_MEMORY);
    }
    haft_leaks_clear(&leaks);
}

static void end(int status, void *unused)
{
    (void)unused;
    if (getpid() != audited_process || !audit_has_begun)
        return;
    audit_guards_check_all();
    if (haft_option_value(HAFT_OPTION_MPI_COUNTS))
        print_counts();
    /* MPICH calls exit to abort. With only sessions, its status is all that tells that apart. */
    bool cut_short = aborting || audit_mpi.world_is_open || (audit_mpi.open_sessions && status);
    uint64_t earlier_findings = haft_finding_count();
    if (!cut_short && audit_observes())
        haft_store_set_phase(HAFT_STORE_FINISHED);
    else if (!cut_short)
        report_leaks();
    haft_report_repeats();
    haft_log_close();
    haft_report_end(NULL, haft_finding_count() > earlier_findings);
}

/* This runs before libc registers the handler that calls destructors, so `end` runs after them
 * all. atexit would tie it to this library's own destructor. */
__attribute__((constructor)) static void begin(void)
{
    on_exit(end, NULL);
}
