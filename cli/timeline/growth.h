/* Tells a site whose live count keeps rising from one that sets up, churns or fills a cache.
 *
 * A run is split into windows of equally many allocations, and not of equal time: waiting then
 * counts for nothing, and neither does freeing everything at the end. A site is judged by its
 * floor, the least that it held in each window, which short-lived objects do not raise. */
#ifndef HAFT_CLI_TIMELINE_GROWTH_H
#define HAFT_CLI_TIMELINE_GROWTH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    GROWTH_WINDOWS = 64
};

/* One site in one process. All zero is a site that has held nothing. */
typedef struct growth_track {
    size_t count; /* of windows */
    uint32_t live;
    uint32_t peak;
    uint64_t first_ns; /* of the first allocation */
    uint64_t peak_ns;
    uint64_t fell_ns; /* of the first free after the peak; 0 if there was none */
    uint32_t floors[GROWTH_WINDOWS];
} growth_track;

/* Records the site's new count, in a window no earlier than the last. */
void growth_record(growth_track *track, size_t window, uint64_t ns, int64_t live);

/* Joins the windows in pairs. */
void growth_widen(growth_track *track);

/* Ends the track with its run, and returns whether the site kept rising. If so, @p from is what
 * it held when the rise began. */
bool growth_judge(growth_track *track, size_t windows, uint64_t end_ns, uint32_t *from);

#endif
