/* Joins what several processes know of one card. They share a host, and so a clock. */
#include "cli/timeline/devices.h"

#include "cli/support/text.h"

/* A process may have lived this long after it was last seen. */
#define UNSEEN_NS SECOND_NS

gpu_usage *gpu_usage_of(report *job)
{
    if (!job->gpu) {
        job->gpu = arena_new(&job->memory, sizeof *job->gpu);
        job->gpu->sum.memory = job->gpu->sum.callers.memory = &job->memory;
        job->gpu->sum.keeps_shares = usage_of(job)->keeps_shares;
    }
    return job->gpu;
}

bool devices_share_card(const device_use *one, const device_use *other)
{
    return one->card && one->card == other->card && strcmp(one->held.host, other->held.host) == 0;
}

static bool was_there(const process_usage *process, uint64_t when)
{
    return process->started_ns <= when &&
           (process->state != STATE_FINISHED ||
            when - process->started_ns <= usage_lifetime_ns(process) + UNSEEN_NS);
}

/* A step of the history comes just before a change, so it tells what was held until then. A pool
 * seldom gives memory back, so its last size stands for any time. */
static int64_t held_at(const device_use *device, uint64_t when)
{
    const history *const steps = &device->held.heap_history;
    if (!was_there(&device->held, when))
        return 0;
    size_t next = 0;
    while (next + 1 < steps->count && steps->points[next].ns < when - device->held.started_ns)
        next++;
    return MAX(steps->points[next].amount,
               device->most_pool ? device->held.heap.live.bytes + device->pool_unused : 0);
}

static void add_others(report *job, const device_use *refused, uint64_t when)
{
    device_refusal *const refusal = refused->refusal;
    FOR_EACH (other, job->gpu->devices) {
        const int64_t held =
            other != refused && devices_share_card(refused, other) ? held_at(other, when) : 0;
        report_add_to(&refusal->others, held);
        if (held)
            ARRAY_ADD(&job->memory, refusal->other_ranks, (report_share){other->held.rank, 1});
    }
    report_merge_shares(&refusal->other_ranks);
}

static bool was_open(const shared_block *part, uint64_t when)
{
    return was_there(part->process, when) && (!part->ended_ns || part->ended_ns > when);
}

/* Several blocks of one size may share a name, and then nothing tells which a mapping is of. Only
 * the mappings that one peer has beyond the live blocks must be of freed ones. The owners come
 * first, and then the mappings of each peer. */
static void add_kept_of_name(const device_use *refused, uint64_t when, const shared_block *first,
                             const shared_block *end)
{
    device_refusal *const refusal = refused->refusal;
    const shared_block *owner = NULL, *mapping = NULL;
    int64_t live = 0, freed = 0, of_peer = 0, most = 0;
    for (const shared_block *each = first; each < end; each++) {
        if (each->bytes && was_open(each, when)) {
            live++;
        } else if (each->bytes && each->card == refused->card) {
            freed++;
            owner = each;
        } else if (!each->bytes) {
            of_peer = (each > first && each[-1].process == each->process ? of_peer : 0) +
                      was_open(each, when);
            mapping = of_peer > most ? each : mapping;
            most = MAX(most, of_peer);
        }
    }
    const int64_t kept = MIN(freed, most - live);
    for (int64_t count = 0; count < kept; count++)
        report_add_to(&refusal->kept_by_peers, owner->bytes);
    if (kept > 0 && (!refusal->largest_kept || owner->bytes > refusal->largest_kept->bytes)) {
        refusal->largest_kept = owner;
        refusal->its_mapping = mapping;
    }
}

static void add_kept_blocks(const gpu_usage *gpu, const device_use *refused, uint64_t when)
{
    const shared_block *const list = gpu->shared.items;
    for (size_t first = 0, end = 0; first < gpu->shared.count; first = end) {
        while (end < gpu->shared.count && list[end].name == list[first].name)
            end++;
        add_kept_of_name(refused, when, list + first, list + end);
    }
}

static void explain(report *job, const device_use *refused)
{
    device_refusal *const refusal = refused->refusal;
    const uint64_t when = refused->held.started_ns + refusal->ns;
    if (refused->card) {
        add_others(job, refused, when);
        add_kept_blocks(job->gpu, refused, when);
    }
    const int64_t room = MAX(refusal->used - refusal->own - refusal->pool_unused -
                                 MIN(refusal->kept_by_peers, HEAP_MOST),
                             0);
    if (refusal->used)
        refusal->others = MIN(refusal->others, room);
    refusal->rest = MAX(room - refusal->others, 0);
}

static int by_rank_and_number(const void *left_slot, const void *right_slot)
{
    const device_use *left = *(device_use *const *)left_slot;
    const device_use *right = *(device_use *const *)right_slot;
    return ORDER(left->held.rank, right->held.rank)
               ?: ORDER(left->held.started_ns, right->held.started_ns)
                      ?: ORDER(left->number, right->number);
}

static int by_name(const void *left_block, const void *right_block)
{
    const shared_block *left = left_block, *right = right_block;
    return ORDER(left->name, right->name) ?: ORDER(right->bytes, left->bytes)
 ?: ORDER(left->process->started_ns, right->process->started_ns);
}

void devices_close(report *job)
{
    /* Each explanation looks at every device of the job. */
    enum {
        MOST_EXPLAINED = 1000
    };
    gpu_usage *const gpu = job->gpu;
    if (!gpu)
        return;
    ARRAY_SORT(gpu->devices, by_rank_and_number);
    ARRAY_SORT(gpu->shared, by_name);
    const device_use *const first = devices_first_full(job);
    size_t explained = 0;
    FOR_EACH (device, gpu->devices) {
        const bool is_pinned = device->number == HAFT_NO_DEVICE;
        ARRAY_ADD(&job->memory, gpu->sum.processes, &device->held);
        report_add_to(is_pinned ? &gpu->pinned_peak : &gpu->device_peak,
                      device->held.heap.at_peak.bytes);
        report_add_to(is_pinned ? &gpu->pinned_live : &gpu->device_live,
                      device->held.heap.live.bytes);
        if (device->refusal && (device == first || explained++ < MOST_EXPLAINED))
            explain(job, device);
        else
            device->refusal = NULL;
        gpu->device_count += !is_pinned;
        if (!is_pinned && (!gpu->highest ||
                           device->held.heap.at_peak.bytes > gpu->highest->held.heap.at_peak.bytes))
            gpu->highest = device;
    }
    heap_close(job, &gpu->sum);
    static const char *const kinds[] = HAFT_DEVICE_KIND_NAMES;
    FOR_EACH (line, gpu->sum.lines) {
        heap_lines *const list = strcmp(line->finding.kind, kinds[HAFT_PINNED_MEMORY]) == 0
                                     ? &gpu->pinned_lines
                                     : &gpu->device_lines;
        ARRAY_ADD(&job->memory, *list, line);
    }

    /* A device is the scarcer memory, so its growth comes first. */
    growth_list both = {0};
    FOR_EACH (line, gpu->sum.growth)
        ARRAY_ADD(&job->memory, both, line);
    FOR_EACH (line, job->usage->growth)
        ARRAY_ADD(&job->memory, both, line);
    job->usage->growth = both;
}

const device_use *devices_first_full(const report *job)
{
    const device_use *first = NULL;
    if (!job->gpu)
        return NULL;
    FOR_EACH (each, job->gpu->devices)
        if (each->refusal && each->refusal->ended_process &&
            (!first || each->held.started_ns + each->refusal->ns <
                           first->held.started_ns + first->refusal->ns))
            first = each;
    return first;
}
