/* What a job's event logs say: live objects and bytes over time, who held them at the peak, and
 * which sites kept growing. A log's own figures are exact. The job's are sums over its logs, each
 * taken at its own peak, since processes share no clock that could order their events. */
#ifndef HAFT_CLI_TIMELINE_TIMELINE_H
#define HAFT_CLI_TIMELINE_TIMELINE_H

#include "cli/report/report.h"
#include "cli/timeline/log_reader.h"
#include "cli/timeline/series.h"

enum {
    TIMELINE_SOURCE_LIMIT = 1 << 20, /* pairs of a kind and a source line */
    TIMELINE_KIND_LIMIT = 4096,
    TIMELINE_MARK_LIMIT = 256, /* kept, evenly thinned; the same for phases */
    TIMELINE_TOP_SITES = 20,
};

typedef struct timeline_log {
    size_t file; /* its place in the report's files */
    log_state state;
    uint64_t allocations;
    uint64_t frees;
    uint64_t inherited_frees; /* of a forked process, which are left out of all counts */
    uint64_t start_ns;        /* all times are since the job's start */
    uint64_t end_ns;
    uint64_t peak_ns[MEASURES];
    level peak;
    level final;
} timeline_log;

typedef struct timeline_kind {
    const char *name;
    level peak;
    series line;   /* `now` is the final level */
    series in_log; /* private: the same in the log that is being read */
} timeline_kind;

/* The objects of one kind from one source line. */
typedef struct timeline_source {
    timeline_kind *kind;
    const source_site *site;
    level at_peak[MEASURES];
    struct source_in_log *in_log; /* private; NULL unless the log that is being read has it */
} timeline_source;

typedef struct timeline_mark {
    char label[HAFT_LOG_LABEL_LIMIT + 1];
    uint64_t ns;
    level live; /* in the process that made it */
} timeline_mark;

typedef ARRAY(timeline_source *) source_list;
typedef ARRAY(timeline_mark) mark_list;

typedef struct timeline {
    ARRAY(timeline_log) logs; /* by rising rank */
    uint64_t started_ns;      /* since 1970 */
    uint64_t end_ns;
    uint64_t allocations;
    uint64_t frees;
    level peak;
    series line;                  /* `now` is the final level; all kinds have the same steps */
    ARRAY(timeline_kind *) kinds; /* by falling peak of objects */
    source_list sources;
    source_list holders[MEASURES]; /* the TIMELINE_TOP_SITES that held most at the peak */
    mark_list marks;               /* of the first log that has any, like the phases */
    mark_list phases;

    arena *memory; /* the report's */
    map kinds_by_name;
    map sources_by_place;
} timeline;

/* Reads the logs of @p job's files, and sets its timeline if there are any. A log that ends early
 * becomes a note, and an unreadable one an error. */
void timeline_load(report *job);

#endif
