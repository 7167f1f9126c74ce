/* What a job's processes hold on GPUs. Each pair of a process and a device is read like one
 * process's heap, into a usage of its own, so lines, callers and growth are found in the same way.
 * Pinned memory counts as one more device of each process. */
#ifndef HAFT_CLI_TIMELINE_DEVICES_H
#define HAFT_CLI_TIMELINE_DEVICES_H

#include "cli/timeline/usage.h"
#include "finding/record/device_format.h"

typedef struct device_holder {
    const source_site *site;
    const char *kind;
    int64_t bytes;
} device_holder;

/* A card at the moment when it refused a process. The five parts add up to `used`, if that is known
 * and no managed memory was on the host. */
typedef struct device_refusal {
    uint64_t ns; /* since the process started */
    int64_t bytes;
    const source_site *site;
    bool ended_process; /* or else the program got over it */
    int64_t used;       /* the driver's figure; 0 if it gave none */

    int64_t own;
    ARRAY(device_holder) holders; /* its largest lines, largest first */
    int64_t pool_unused;
    int64_t others; /* the job's other processes on this card, with their pools */
    share_list other_ranks;
    int64_t kept_by_peers; /* freed by its owner, and still mapped by another process */
    const struct shared_block *largest_kept, *its_mapping;
    int64_t rest;
} device_refusal;

typedef struct device_use {
    process_usage held; /* a copy of the process, whose heap is what it has on the device */
    int32_t number;     /* or HAFT_NO_DEVICE */
    uint64_t card;
    int64_t capacity, most_used, used;
    int64_t pool_unused, most_pool;
    device_refusal *refusal; /* or NULL */
} device_use;

/* For one of the `processes` of a gpu_usage's `sum`. */
static inline const device_use *device_of(const process_usage *held)
{
    return (const device_use *)held;
}

/* One process's part in a block that several map. */
typedef struct shared_block {
    const process_usage *process;
    const source_site *site;
    uint64_t name, card;
    int64_t bytes;     /* 0 for a peer's mapping */
    uint64_t ended_ns; /* since 1970; 0 if it has not */
} shared_block;

typedef struct gpu_usage {
    usage sum;                   /* its `processes` are each device's `held` */
    ARRAY(device_use *) devices; /* by rising rank and number */
    ARRAY(shared_block) shared;
    int64_t device_peak, pinned_peak; /* sums of the peaks */
    int64_t device_live, pinned_live;
    heap_lines device_lines, pinned_lines; /* the `lines` of the sum, apart */
    const device_use *highest;             /* by its peak; NULL if there is only pinned memory */
    size_t device_count;                   /* without pinned memory */
} gpu_usage;

/* The report's, which the first call creates. */
gpu_usage *gpu_usage_of(report *job);

bool devices_share_card(const device_use *one, const device_use *other);

/* After usage_close: sorts and sums, explains refusals, and adds the growth to the job's. */
void devices_close(report *job);

/* The device whose refusal ended a process first; NULL if none did. */
const device_use *devices_first_full(const report *job);

#endif
