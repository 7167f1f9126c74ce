/* One job's report: every process's findings, symbolised and merged. The readers fill it, and each
 * format renders it. Strings are never NULL and may hold any bytes; see text.h. */
#ifndef HAFT_CLI_REPORT_REPORT_H
#define HAFT_CLI_REPORT_REPORT_H

#include "cli/report/owner.h"
#include "cli/report/suppress.h"

#include <stdio.h>

/* What has become of a process, as far as the reader of its file can tell. */
typedef enum process_state {
    STATE_FINISHED, /* its audit ran to the end */
    STATE_RUNNING,  /* or waiting, stopped or hung */
    STATE_UNKNOWN,  /* on another host, and the file system does not show whether it still runs */
    STATE_GONE, /* used no MPI, and left without exit: by _exit or exec, or unseen by a signal */
    /* The rest were cut short. */
    STATE_ENDED,   /* nobody recorded how */
    STATE_EXITED,  /* by its own call, with no finalize */
    STATE_KILLED,  /* by a signal from outside */
    STATE_CRASHED, /* by a fault or abort */
    STATES
} process_state;

static inline bool state_is_cut_short(process_state state)
{
    return state >= STATE_ENDED;
}

static inline bool state_may_run(process_state state)
{
    return state == STATE_RUNNING || state == STATE_UNKNOWN;
}

static inline const char *state_name(process_state state)
{
    static const char *const names[STATES] = {"finished", "running", "unknown", "gone",
                                              "ended",    "exited",  "killed",  "crashed"};
    return names[state];
}

/* Something that was not checked. Processes that say the same share one. */
typedef struct report_gap {
    const char *what;
    const char *why;
    bool whole; /* a check that was asked for could not be made at all, so the run does not pass */
    share_list shares; /* by rising rank, each rank once */
} report_gap;

/* What it means if a process did not make a check that was due at its end. */
typedef enum missed_check {
    MISSED_NOTHING, /* it still runs, or the report shows already that it failed */
    MISSED_UNSEEN,  /* nobody saw how it ended, so the gap is partial */
    MISSED_WHOLLY,  /* it called exit, or ended with status 0 */
} missed_check;

/* One findings file. A process has two if it is audited and also uses libhaft. */
typedef struct report_file {
    const char *log_path; /* its event log, or NULL if there is none */
    const char *host;
    const char *program;
    const char *run_id;
    uint64_t process;    /* equal for the files of one process */
    uint64_t started_ns; /* since 1970 */
    int32_t pid;
    int32_t rank;       /* or NO_RANK */
    int32_t world_size; /* 0 if unknown */
    process_state state;
    missed_check missed_at_end;
    bool heap_only; /* its process uses neither MPI nor libhaft */
    bool audited;   /* false if it holds only findings about settings, or from untraced code */
} report_file;

typedef struct report {
    const char *folder;
    const char *command; /* what haft run ran, or "" */
    bool observed;       /* by haft record, which checks nothing */
    symbolizer *symbols;
    bool borrows_symbols;
    arena memory; /* lives as long as the report */

    ARRAY(report_file) files; /* by rising rank */
    size_t processes;
    size_t cut_short;        /* processes that ended before their audit did */
    size_t running;          /* those that still run, or may */
    finding_list findings;   /* misuse first, then by falling count */
    finding_list unfinished; /* objects that are or were live in those two kinds */
    finding_list known;      /* findings that the baseline already has, which do not fail */
    size_t fixed;            /* findings of the baseline that are gone */
    bool has_baseline;
    runtime_list runtimes;     /* the rules on what is a runtime's own */
    text_list leaky_runtimes;  /* the names of those that lost something */
    uint64_t lost_by_runtimes; /* bytes */
    bool lists_runtime_leaks;  /* set this before loading, to get the next */
    finding_list runtime_leaks;
    suppression_list suppressions;
    uint64_t suppressed;
    ARRAY(report_gap *) unchecked;
    text_list errors; /* sentences on missing and unreadable files: the status is 2 */
    text_list notes;  /* other sentences that the reader should see */

    struct usage *usage;       /* the processes' memory, and growth; set by loading */
    struct gpu_usage *gpu;     /* their memory on GPUs; NULL if none was followed */
    struct timeline *timeline; /* what the event logs say; NULL without any */

    /* Private to report.c. */
    map words;             /* each is stored once, so equal words have equal pointers */
    map stacks;            /* by problem, kind and site */
    map findings_by_place; /* by problem, kind and line */
    map held;              /* by finding, role, kind and line: the number of the clue */
    map runtimes_by_name;  /* the set of leaky_runtimes */
    map gaps;              /* by their text */
} report;

/* An empty report. It has the symbolizer of @p first, unless that is NULL, so that their sites
 * agree. */
report *report_new(const report *first);
void report_free(report *job);

/* Merges what a reader @p found in one process, unless a suppression hides it. It is copied. */
void report_add(report *job, int32_t rank, report_finding found);

/* The same for a finding whose only clue is where its objects were created. */
void report_add_created(report *job, int32_t rank, const source_site *site, report_finding found);

/* Counts bytes that a runtime lost for itself. @p name is NULL if an older file does not tell. */
void report_lost_by_runtime(report *job, const char *name, uint64_t bytes);

/* Whether a suppression hides @p finding. If so, its count is added to what that one hid. */
bool report_suppresses(report *job, const report_finding *finding);

/* Adds to a finding, and to a rank's share of it. Merge the shares after the last. */
void report_add_share(arena *memory, report_finding *finding, int32_t rank, uint64_t count,
                      uint64_t bytes);
void report_merge_shares(share_list *list);

/* Orders frames by file and line. */
int report_compare_frames(const source_frame *left, const source_frame *right);

/* Sorts and counts, after the last report_add and report_unchecked. */
void report_close(report *job);

/* The sum, or INT64_MAX if that is less: JSON holds no more. */
static inline uint64_t report_sum(uint64_t left, uint64_t right)
{
    return left >= INT64_MAX || right >= INT64_MAX - left ? INT64_MAX : left + right;
}

static inline void report_add_to(int64_t *sum, int64_t part)
{
    *sum = (int64_t)report_sum((uint64_t)*sum, (uint64_t)part);
}

/* Lists a gap of @p rank, which may be NO_RANK. */
void report_unchecked(report *job, bool whole, int32_t rank, const char *what, const char *why);

/* Whether something is missing that keeps the run from passing: an error, or a whole check. */
bool report_is_incomplete(const report *job);

/* Whether nothing is missing at all: every process has also come to the end of its audit. */
bool report_is_final(const report *job);

#define report_error(job, ...) TEXT_ADD(&(job)->memory, (job)->errors, __VA_ARGS__)
#define report_note(job, ...) TEXT_ADD(&(job)->memory, (job)->notes, __VA_ARGS__)

/* Whether a source file was written after the job began, so that its lines may be others. */
bool report_source_changed(const report *job, const char *path);

/* Whether a clue counts things that a leak holds. */
bool report_clue_is_held(const report_finding *finding, const report_clue *clue);

/* Each format has this shape. */
typedef void report_renderer(const report *job, FILE *out);

#endif
