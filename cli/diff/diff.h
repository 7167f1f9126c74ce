/* haft diff: the figures of a run, and how its lines differ from those of another. */
#ifndef HAFT_CLI_DIFF_DIFF_H
#define HAFT_CLI_DIFF_DIFF_H

#include "cli/report/report.h"

/* The figures that a limit applies to. */
typedef enum peak_kind {
    PEAK_HEAPS,
    PEAK_LARGEST_HEAP,
    PEAK_LOGGED,
    PEAK_DEVICE,
    PEAK_RESIDENT,
    PEAK_HOST,
    PEAK_KINDS
} peak_kind;

#define NO_FIGURE (-1)

/* What a line held at the peak; or its part for one caller, or for one of a pool's labels. */
typedef struct run_entry {
    report_finding *line; /* `bytes` and `count` are the line's whole bytes */
    int64_t bytes;
    const char *label;
    const source_frame *via; /* the nearest caller that tells it from the line's others, or NULL */
    frame_list
        callers; /* of its largest stack; none if it is what remains of a line that was split */
    bool is_remainder;
} run_entry;

typedef struct resident_share {
    const char *name;
    int64_t bytes;
} resident_share;

typedef struct run_figures {
    const char *name; /* as the user gave it */
    size_t processes;
    size_t hosts;
    bool is_sampled;
    bool is_observed;
    bool names_callers;    /* earlier releases have one entry for a line */
    const char *shortfall; /* why its peaks may be too low, or NULL */
    int64_t peaks[PEAK_KINDS];
    ARRAY(resident_share) parts; /* of the largest process's resident peak */
    finding_list lines;
    ARRAY(run_entry) entries;
} run_figures;

/* Reads a run's folder or its JSON report, into @p job's memory and with its folders of debug
 * files. Returns false after adding the cause to its errors. */
bool figures_read(report *job, const char *path, run_figures *run);

/* Adds the rows of text on the lines that rose and fell. They hold users' text as it is. */
void lines_compare(arena *memory, run_figures *old, run_figures *new, text_list *rows);

/* "+40 MiB", "-1 KiB" */
const char *change_text(arena *memory, int64_t bytes);

#endif
