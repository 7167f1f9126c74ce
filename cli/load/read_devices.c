/* A process's devices: their figures, a refusal, the blocks that it shares, and its leaks. As
 * elsewhere, no number is trusted. */
#include "cli/load/readers.h"

#include "cli/support/text.h"
#include "cli/timeline/devices.h"

#include <sys/wait.h>

#define WAY_OUT_NS (5 * SECOND_NS)

static int64_t bounded(uint64_t bytes)
{
    return (int64_t)MIN(bytes, (uint64_t)HEAP_MOST);
}

static int largest_first(const void *left, const void *right)
{
    return ORDER(((const device_holder *)right)->bytes, ((const device_holder *)left)->bytes);
}

static bool add_holder(findings_file *in, device_refusal *refusal, struct haft_device_holder saved)
{
    static const char *const kinds[] = HAFT_DEVICE_KIND_NAMES;
    const source_site *const site = findings_site(in, saved.site);
    if (!site || saved.kind >= HAFT_DEVICE_KINDS)
        return false;
    FOR_EACH_AT (line, refusal->holders)
        if (line->site->place == site->place && line->kind == kinds[saved.kind]) {
            line->bytes += bounded(saved.bytes);
            return true;
        }
    ARRAY_ADD(&in->job->memory, refusal->holders,
              (device_holder){site, kinds[saved.kind], bounded(saved.bytes)});
    return true;
}

static bool has_failed(const findings_file *in, const haft_device_record *device)
{
    return state_is_cut_short(in->identity.state) || in->start.vitals.wait_status ||
           device->flags & HAFT_DEVICE_EXIT_FAILED;
}

/* A process that fails may still allocate a little on its way out. One that is killed after it has
 * allocated again, or fails much later, had got over the refusal. One that never allocates again
 * has not, whatever its status: Fortran's `stop` gives 0. */
static bool ended_by_refusal(findings_file *in, const haft_device_record *device)
{
    if (!device->refusal.went_on)
        return true;
    const uint64_t lifetime_ns = usage_lifetime_ns(usage_process(in->job, &in->identity));
    return has_failed(in, device) && in->identity.state != STATE_KILLED &&
           lifetime_ns - MIN(device->refusal.time_ns, lifetime_ns) < WAY_OUT_NS;
}

/* NULL if there is none. A site that is not there is one that found no room in the file. */
static device_refusal *read_refusal(findings_file *in, const haft_device_record *device)
{
    const haft_device_refusal *const saved = &device->refusal;
    const source_site *const site = saved->time_ns ? findings_site(in, saved->site) : NULL;
    if (!site)
        return NULL;
    device_refusal *const refusal = arena_new(&in->job->memory, sizeof *refusal);
    *refusal = (device_refusal){.ns = saved->time_ns,
                                .bytes = (int64_t)MIN(saved->bytes, INT64_MAX),
                                .site = site,
                                .ended_process = ended_by_refusal(in, device),
                                .used = bounded(saved->used_bytes),
                                .own = bounded(saved->live_bytes),
                                .pool_unused = bounded(saved->pool_unused_bytes)};
    for (size_t index = 0; index < MIN(saved->holder_count, HAFT_DEVICE_HOLDERS); index++)
        if (!add_holder(in, refusal, saved->holders[index]))
            break;
    ARRAY_SORT(refusal->holders, largest_first);
    return refusal;
}

/* Why what the process still holds is not taken for leaks, or NULL if it is. The reason is empty
 * where the report says enough without it. */
static const char *why_no_leaks(const findings_file *in, bool was_refused)
{
    const haft_vitals *const vitals = &in->start.vitals;
    const bool knows_status = vitals->flags & HAFT_VITALS_STATUS;
    if (was_refused)
        return "";
    if (in->identity.state == STATE_GONE && knows_status && !vitals->wait_status)
        return "the program left without calling exit";
    if (in->identity.state != STATE_FINISHED)
        return "";
    /* After MPI_Finalize, destructors may still be about to free much. */
    return vitals->flags & HAFT_VITALS_EXITING &&
                   !(knows_status && WIFSIGNALED(vitals->wait_status))
               ? NULL
               : "a process did not come to the end of its exit";
}

static bool add_shared(findings_file *in, cursor body, const process_usage *process)
{
    haft_shared_block_record saved;
    cursor_take(&body, &saved, sizeof saved);
    const source_site *const site = body.failed ? NULL : findings_site(in, saved.site);
    if (site)
        ARRAY_ADD(&in->job->memory, in->job->gpu->shared,
                  (shared_block){process, site, saved.name, saved.card, bounded(saved.bytes),
                                 saved.ended_ns ? process->started_ns + saved.ended_ns : 0});
    return !body.failed;
}

bool devices_read(findings_file *in)
{
    if (!in->later[HAFT_RECORD_DEVICE].count && !in->later[HAFT_RECORD_SHARED_BLOCK].count)
        return true;
    report *const job = in->job;
    gpu_usage *const gpu = gpu_usage_of(job);
    const process_usage *const process = usage_process(job, &in->identity);
    bool sound = true, checks_leaks = true, was_refused = false;
    uint16_t account = 0;
    FOR_EACH (body, in->later[HAFT_RECORD_DEVICE]) {
        haft_device_record saved;
        cursor_take(&body, &saved, sizeof saved);
        if (body.failed || ++account == 0)
            return false;
        device_use *const device = arena_new(&job->memory, sizeof *device);
        *device = (device_use){.held = *process,
                               .number = MAX(saved.number, HAFT_NO_DEVICE),
                               .card = saved.card,
                               .capacity = bounded(saved.capacity_bytes),
                               .most_used = bounded(saved.most_used_bytes),
                               .used = bounded(saved.used_bytes),
                               .pool_unused = bounded(saved.pool_unused_bytes),
                               .most_pool = bounded(saved.most_pool_bytes),
                               .refusal = read_refusal(in, &saved)};
        device->held.has_heap = false;
        device->held.heap = (holding){0};
        memset(device->held.top, 0, sizeof device->held.top);
        ARRAY_ADD(&job->memory, gpu->devices, device);
        sound &= totals_add_account(in, account, &saved.account, &gpu->sum, &device->held);
        checks_leaks &= !(saved.flags & HAFT_DEVICE_NO_LEAK_CHECK);
        was_refused |= device->refusal && device->refusal->ended_process && has_failed(in, &saved);
    }
    FOR_EACH (body, in->later[HAFT_RECORD_SHARED_BLOCK])
        sound &= add_shared(in, body, process);

    const char *const why_not = why_no_leaks(in, was_refused);
    if (checks_leaks && why_not && *why_not)
        report_unchecked(job, false, in->identity.rank, "leaks of device memory", why_not);
    return (!checks_leaks || why_not || totals_add_device_leaks(in)) && sound;
}
