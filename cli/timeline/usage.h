/* Where a job's memory is: each process's state, resident memory and limit, and with --heap what
 * each line holds now and held at the peak. Sums take each process at its own peak. */
#ifndef HAFT_CLI_TIMELINE_USAGE_H
#define HAFT_CLI_TIMELINE_USAGE_H

#include "cli/report/report.h"
#include "cli/timeline/callers.h"
#include "cli/timeline/series.h"
#include "finding/record/vitals.h"

enum {
    USAGE_TOP_LINES = 4 /* kept for each process */
};

typedef struct holding {
    level live;
    level at_peak;
    int64_t untouched_bytes; /* address space that is in no other figure */
    double bytes_per_second; /* lately; 0 unless it is growth */
} holding;

void holding_add(holding *sum, const holding *part);

static inline int64_t heap_size_of(const holding *held)
{
    return MAX(held->live.bytes, held->at_peak.bytes);
}

/* One kind of memory from one line, or from one large caller or label of it; see callers.h. */
typedef struct heap_line {
    report_finding finding; /* `site` is its largest stack; the shares only name ranks */
    holding held;
} heap_line;

typedef ARRAY(heap_line *) heap_lines;

typedef struct heap_stack {
    const source_site *site;
    holding held;
} heap_stack;

/* An allocation that failed for lack of memory. */
typedef struct refused_block {
    int64_t bytes; /* 0 if there was none */
    const char *kind;
    const source_site *site; /* NULL if it is not known */
    bool was_replaced;       /* the program took another block, and went on */
} refused_block;

/* What is resident of a variable; without a name, of all the others in its module. */
typedef struct static_array {
    const char *name;
    const char *module;
    int64_t bytes;
} static_array;

/* What a process saved of its crash; see crash.h. */
typedef struct process_crash {
    const source_site *site; /* NULL if it saved nothing */
    const char *cause;
    const char *problem; /* of the finding that it also is, or NULL */
    size_t finding_place;
} process_crash;

typedef struct process_usage {
    const char *host;
    const char *program;
    uint64_t started_ns; /* since 1970 */
    uint64_t ended_ns;   /* likewise, if a watcher saw it; else 0 */
    int32_t rank;
    int32_t pid;
    process_state state;
    int signal;     /* that ended it; 0 if none is known */
    bool was_swept; /* its launcher is known to have ended it */
    bool aborted;   /* it called MPI_Abort */
    bool oom_kill;  /* the kernel killed in its cgroup just as it died */
    refused_block refused;
    process_crash crash;

    history resident; /* empty for a file of haft's first release */
    int64_t peak_resident;
    bool has_parts; /* of that peak; earlier releases did not record what follows */
    int64_t
        resident_parts[HAFT_RESIDENT_PARTS]; /* without a heap, ALLOCATOR and OTHER are in HEAP */
    ARRAY(static_array) static_arrays;       /* largest first */
    const char *largest_file;
    int64_t largest_file_bytes;
    struct { /* for its host's peak; haft_resident explains these */
        uint64_t after_ns, by_ns;
        int64_t files, shared, inherited, of_host;
    } peak;

    uint64_t kernel;
    uint64_t cgroup;
    int64_t limits[HAFT_LIMIT_KINDS];
    int64_t used[HAFT_LIMIT_KINDS]; /* a cgroup's and a host's are sums over the job's processes */
    size_t sharers;                 /* how many processes are in that sum, for the nearest limit */
    haft_limit_kind limit;          /* the nearest; the host's memory if no other is set */
    double seconds_left;            /* until it is reached; 0 if that is over a month away */

    bool has_heap;
    holding heap;
    uint64_t peak_ns;
    history heap_history;
    struct process_line {
        const heap_line *line; /* NULL past the last */
        holding held;
    } top[USAGE_TOP_LINES]; /* by falling live bytes; or, with the flag, by those at the peak */
    bool top_is_of_peak;
} process_usage;

/* A line's shared memory, summed over hosts. */
typedef struct shared_line {
    const source_site *site;
    int64_t bytes;
} shared_line;

typedef struct host_usage {
    const char *name;
    ARRAY(process_usage *) processes;
    int64_t peak_bytes; /* that the job held there at one time, shared pages once */
    bool is_measured;   /* by a haft run there; else the peak may lack some shared memory */
} host_usage;

/* One stack in one process. */
typedef struct heap_share {
    const process_usage *process;
    heap_stack stack;
} heap_share;

/* A kind and a line, or a caller of it, summed over the processes in which it grew. */
typedef struct growing_line {
    report_finding finding; /* `count` and `bytes` are the most that it held */
    measure by;
    uint64_t from; /* these two count in that measure */
    uint64_t final;
    double bytes_per_second; /* if it grew BY_BYTES */
    int64_t highest;
    history most; /* the floors of the process in which it got that high */
} growing_line;

typedef ARRAY(growing_line *) growth_list;

typedef struct usage {
    arena *memory;                     /* the report's */
    ARRAY(process_usage *) processes;  /* by rising rank */
    size_t states[STATES];             /* how many of them are in each */
    const process_usage *soonest_full; /* NULL if none is coming near its limit */
    growth_list growth;
    ARRAY(host_usage *) hosts; /* these three are set by resident_close; there may be none */
    const host_usage *fullest_host;
    const process_usage *highest_resident;
    ARRAY(shared_line *) shared_lines; /* largest first */
    map shared_by_place;

    size_t heaps; /* processes that ran under --heap */
    bool sampled; /* the heap's figures are estimates */
    holding heap;
    heap_lines lines; /* by falling bytes at the peak */
    ARRAY(heap_stack *) stacks;
    bool keeps_shares; /* set this before loading, to get them */
    bool draws_stacks; /* and this, to have more of the small stacks kept apart */
    bool is_brief;     /* and this, if only render_closing will read the report */
    ARRAY(heap_share) shares;

    map crash_sites;
    map processes_by_token;
    map sharers; /* of each limit */
    ARRAY(struct growth_part *) growth_parts;
    map growth_by_site;
    map growing_entries; /* from the site of a stack that grew to that of its entry in `lines` */
    map lines_by_site;   /* those in the processes' `top` */
    caller_index callers;
    map stacks_by_site;
    map notes; /* those from the processes that the report has already */
} usage;

/* The report's usage, which the first call creates. */
usage *usage_of(report *job);

/* The process that wrote @p file, which the first call creates. */
process_usage *usage_process(report *job, const report_file *file);

/* A stack that holds or held something, and its live bytes at each point of the process's
 * `heap_history` but the last, which is the present. No figure is negative or above HEAP_MOST. */
typedef struct heap_reading {
    const char *kind; /* of memory */
    heap_stack stack;
    bool is_group; /* of small stacks that begin alike */
    int64_t history[HISTORY_POINTS - 1];
} heap_reading;

#define HEAP_MOST (INT64_C(1) << 52)

/* Adds a process's heap to the job's usage: by stack, and as growth. Sets the process's
 * `heap` and `top`, and the bytes of its history's last point. Reorders @p stacks. */
void heap_add(usage *all, process_usage *process, heap_reading *stacks, size_t count);

/* Orders readings by line and kind. */
int heap_compare_lines(const void *left, const void *right);

/* Fills the lists of lines and of growth, after the last heap_add. */
void heap_close(report *job, usage *all);

/* Sorts and sums, after the last file and the last event log. */
void usage_close(report *job);

/* Of the processes that may still run, or else of all, the one that holds most. NULL if none. */
const process_usage *usage_largest(const usage *all);

/* The process whose heap peaked highest; NULL if there is none. */
const process_usage *usage_highest_peak(const usage *all);

/* The process whose end best explains a job that was cut short or ran out of memory; else NULL. */
const process_usage *usage_first_to_blame(const usage *all);

/* Whether @p process was only cut short because @p first, the one to blame, was. */
bool usage_followed(const process_usage *process, const process_usage *first);

/* The ranks of which that is true. */
share_list usage_followers(arena *from, const usage *all);

static inline bool usage_is_out_of_memory(const process_usage *process)
{
    return process->oom_kill || (process->refused.bytes && !process->refused.was_replaced);
}

/* Whether the last lines of haft record may say more of it than its peak. */
static inline bool usage_may_be_explained(const process_usage *process)
{
    return process->state != STATE_FINISHED || usage_is_out_of_memory(process);
}

/* Whether a GPU's driver took the host's memory, during the call at @p site; or that or MPI. */
bool usage_is_in_driver(const source_site *site);
bool usage_is_in_call(const source_site *site);

/* From its start until it was last seen. */
uint64_t usage_lifetime_ns(const process_usage *process);

/* Whether the heap was followed, and explains much of what is resident. */
bool usage_is_mostly_heap(const process_usage *process);

/* These go by the heap if usage_is_mostly_heap, and else by the resident memory. */
int64_t usage_held(const process_usage *process);
double usage_rate(const process_usage *process);

#endif
