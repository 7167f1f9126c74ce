/* A process's state, its resident memory and limits, and the evidence that it ran out of memory. */
#include "cli/load/readers.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

/* A refused allocation or a kill in the cgroup explains a death only if it came this shortly before
 * the process was last seen alive. */
#define EVIDENCE_NS UINT64_C(5000000000)

static int ending_signal(const haft_vitals *vitals)
{
    const int status = vitals->wait_status;
    return vitals->flags & HAFT_VITALS_STATUS && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

process_state vitals_state(const haft_store_start *start, process_state seen)
{
    if (start->header.phase == HAFT_STORE_FINISHED)
        return STATE_FINISHED;
    if (start->vitals.flags & HAFT_VITALS_ABORTED && seen != STATE_RUNNING)
        return STATE_EXITED;
    const int signal = ending_signal(&start->vitals);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
    for (size_t row = 0; row < COUNT_OF(faults); row++)
        if (signal == faults[row])
            return STATE_CRASHED;
    if (signal)
        return STATE_KILLED;
    const uint32_t flags = start->vitals.flags;
    const bool exited =
        flags & HAFT_VITALS_STATUS || (flags & HAFT_VITALS_EXITING && seen != STATE_RUNNING);
    /* Without a phase only the heap was followed, and there is no finalize to miss. */
    if (!start->header.phase && (exited || seen == STATE_ENDED))
        return flags & HAFT_VITALS_EXITING ? STATE_FINISHED : STATE_GONE;
    return exited ? STATE_EXITED : seen;
}

static int64_t signed_bytes(uint64_t bytes)
{
    return (int64_t)report_sum(bytes, 0);
}

static void read_resident(history *resident, const haft_vitals *vitals)
{
    _Static_assert(HAFT_VITALS_SLOTS < HISTORY_POINTS, "the latest sample needs a point too");
    resident->count = 0;
    for (size_t slot = 0; slot <= HAFT_VITALS_SLOTS; slot++) {
        const bool is_latest = slot == HAFT_VITALS_SLOTS;
        const haft_sample sample = is_latest ? vitals->resident : vitals->history[slot];
        if (sample && (is_latest || sample != vitals->resident))
            history_insert(resident, haft_sample_ns(sample), (int64_t)haft_sample_bytes(sample));
    }
}

static void read_end(process_usage *process, const haft_vitals *vitals)
{
    const uint64_t alive_ns = haft_sample_ns(vitals->resident);
    const uint64_t since_ns = alive_ns > EVIDENCE_NS ? alive_ns - EVIDENCE_NS : 0;
    process->aborted |= (vitals->flags & HAFT_VITALS_ABORTED) != 0;
    if (ending_signal(vitals) && !process->aborted)
        process->signal = ending_signal(vitals);
    process->oom_kill |= process->state == STATE_KILLED && vitals->oom_kill_ns > since_ns &&
                         (!process->signal || process->signal == SIGKILL);
    if (vitals->refused && haft_sample_ns(vitals->refused) >= since_ns)
        process->refused_bytes = (int64_t)haft_sample_bytes(vitals->refused);
}

bool vitals_fit_a_dismissal(const haft_vitals *vitals, process_state state)
{
    process_usage end = {.state = state};
    read_end(&end, vitals);
    return state != STATE_CRASHED && !end.aborted && !end.oom_kill;
}

void vitals_read(report *job, const report_file *file, const haft_vitals *vitals)
{
    process_usage *const process = usage_process(job, file);
    if (state_is_cut_short(file->state))
        read_end(process, vitals);
    if (vitals->flags & HAFT_VITALS_UNMAPPED && file->state != STATE_FINISHED &&
        job->usage->processes.count == 1)
        report_note(job, "the folder's file system refuses shared mappings, so counts of live "
                         "objects and bytes are saved only at a finalize");
    /* Of a process's two files, the earlier covers more. */
    if (process->resident.count && process->started_ns < file->started_ns)
        return;
    process->started_ns = file->started_ns;
    read_resident(&process->resident, vitals);
    process->peak_resident = signed_bytes(vitals->peak_resident);
    process->kernel = vitals->kernel;
    process->cgroup = vitals->cgroup;
    for (haft_limit_kind kind = 0; kind < HAFT_LIMIT_KINDS; kind++)
        process->limits[kind] = signed_bytes(vitals->limits[kind]);
    process->used[HAFT_LIMIT_ADDRESS_SPACE] = signed_bytes(vitals->address_space);
    process->used[HAFT_LIMIT_CGROUP] = process->used[HAFT_LIMIT_HOST] =
        signed_bytes(vitals->private_resident);
    process->used[HAFT_LIMIT_DATA] = signed_bytes(vitals->data);
}
