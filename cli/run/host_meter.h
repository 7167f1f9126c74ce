/* Measures what a job's processes hold on this host at one time, with each shared page once. */
#ifndef HAFT_CLI_RUN_HOST_METER_H
#define HAFT_CLI_RUN_HOST_METER_H

#include "base/budget.h"
#include "cli/support/memory.h"

#include <sys/types.h>

typedef ARRAY(pid_t) pid_list;

/* All zero is unused. */
typedef struct host_meter {
    uint64_t peak; /* in bytes */

    /* Private to host_meter.c. */
    arena memory;
    ARRAY(struct metered *) processes;
    map by_pid;
    struct {
        haft_budget listing, measuring;
        uint64_t sharable, members; /* at the latest measurement; the second is a digest */
    } state;
} host_meter;

/* Takes a sample of the @p members, and of all that descend from them or from the @p starters, such
 * as haft run. Raises the peak if they hold more. */
void host_meter_sample(host_meter *meter, pid_list starters, pid_list members);

void host_meter_free(host_meter *meter);

#endif
