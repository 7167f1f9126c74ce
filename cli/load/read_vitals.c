/* A process's state, its resident memory and limits, and the evidence that it ran out of memory. */
#include "cli/load/readers.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

/* A harmless kind of refusal or a kill in the cgroup explains a death only if it came this shortly
 * before the process was last seen alive. */
#define EVIDENCE_NS UINT64_C(5000000000)

static int ending_signal(const haft_vitals *vitals)
{
    const int status = vitals->wait_status;
    return vitals->flags & HAFT_VITALS_STATUS && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

process_state vitals_state(const haft_store_start *start, process_state seen)
{
    if (start->vitals.flags & HAFT_VITALS_CRASHED)
        return STATE_CRASHED;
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

static uint64_t evidence_since_ns(const haft_vitals *vitals)
{
    const uint64_t alive_ns = haft_sample_ns(vitals->resident);
    return alive_ns > EVIDENCE_NS ? alive_ns - EVIDENCE_NS : 0;
}

static void read_end(process_usage *process, const haft_vitals *vitals)
{
    process->was_swept |= (vitals->flags & HAFT_VITALS_SWEPT) != 0;
    process->aborted |=
        (vitals->flags & (HAFT_VITALS_ABORTED | HAFT_VITALS_CRASHED)) == HAFT_VITALS_ABORTED;
    if (ending_signal(vitals) && !process->aborted)
        process->signal = ending_signal(vitals);
    process->oom_kill |= process->state == STATE_KILLED &&
                         vitals->oom_kill_ns > evidence_since_ns(vitals) &&
                         (!process->signal || process->signal == SIGKILL);
}

bool vitals_fit_a_dismissal(const haft_vitals *vitals, process_state state)
{
    process_usage end = {.state = state};
    read_end(&end, vitals);
    return state != STATE_CRASHED && !end.aborted && !end.oom_kill;
}

void vitals_read(findings_file *in)
{
    report *const job = in->job;
    const report_file *const file = &in->identity;
    const haft_vitals *const vitals = &in->start.vitals;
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

void refusal_read(findings_file *in)
{
    const haft_vitals *const vitals = &in->start.vitals;
    haft_refusal *const refusal = &in->start.refusal;
    /* Earlier releases did not tell whether a program could do without. */
    if (vitals->refused)
        *refusal = (haft_refusal){.bytes = haft_sample_bytes(vitals->refused),
                                  .ns = haft_sample_ns(vitals->refused),
                                  .type = HAFT_REFUSED_RESERVATION,
                                  .kind = "memory"};
    const bool failed = state_is_cut_short(in->identity.state) || vitals->wait_status;
    const bool is_felt = refusal->type == HAFT_REFUSED_MEMORY ||
                         (failed && refusal->ns >= evidence_since_ns(vitals));
    if (!refusal->bytes || (!is_felt && refusal->type == HAFT_REFUSED_RESERVATION))
        return;
    process_usage *const process = usage_process(in->job, &in->identity);
    process->refused =
        (refused_block){.bytes = signed_bytes(refusal->bytes),
                        .kind = arena_copy(&in->job->memory, refusal->kind,
                                           strnlen(refusal->kind, sizeof refusal->kind)),
                        .site = refusal->site ? findings_site(in, refusal->site - 1) : NULL,
                        .was_replaced = !is_felt};
    /* A program that ends itself has given much back by then. */
    if (is_felt && refusal->address_space && !state_may_run(process->state)) {
        process->used[HAFT_LIMIT_ADDRESS_SPACE] = signed_bytes(refusal->address_space);
        process->used[HAFT_LIMIT_DATA] = signed_bytes(refusal->data);
    }
}
