/* Lets the haft runs of one job's ranks on a host find each other, so that one of them can measure
 * all the ranks at one time. */
#ifndef HAFT_CLI_RUN_NEIGHBOURS_H
#define HAFT_CLI_RUN_NEIGHBOURS_H

#include "cli/run/host_meter.h"

#include <poll.h>

/* Set the folder, and leave the rest zero. */
typedef struct neighbours {
    const char *folder; /* runs that write to the same one belong together */
    arena memory;
    bool leads;
    ARRAY(struct pollfd) sockets; /* the leader's first is the one that it listens on */
    pid_list runs;                /* for each socket of the leader's */
} neighbours;

/* The haft runs whose commands this one is to measure now. There are none while another leads. */
pid_list neighbours_to_measure(neighbours *all);

void neighbours_leave(neighbours *all);

/* The process at the other end; 0 if it is another user's, or cannot be seen from here. */
pid_t neighbour_at(int socket);

#endif
