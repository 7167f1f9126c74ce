/* The command's one record of a finding. A reader fills one for each that a process wrote, the
 * report merges them into more of the same, and suppressions and baselines compare them. */
#ifndef HAFT_CLI_REPORT_FINDING_H
#define HAFT_CLI_REPORT_FINDING_H

#include "cli/symbols/source.h"

#define NO_RANK (-1)

/* One process's part in a finding. */
typedef struct report_share {
    int32_t rank; /* or NO_RANK */
    uint64_t count;
} report_share;

typedef ARRAY(report_share) share_list;

typedef struct report_clue {
    const char *role; /* "created", "first freed", "holds", ... */
    const source_site *site;
    const char *kind; /* of the things that the clue counts, or "" */
    uint64_t count;   /* 0 unless it counts things */
    uint64_t bytes;
} report_clue;

typedef ARRAY(report_clue) clue_list;

typedef enum baseline_state {
    BASELINE_NONE, /* no baseline was given */
    BASELINE_NEW,
    BASELINE_GROWN,
    BASELINE_KNOWN,
} baseline_state;

typedef ARRAY(struct report_finding *) finding_list;

/* In a report, it stands for all findings of one problem and kind at one source line. */
typedef struct report_finding {
    const char *problem; /* "live" for an unfinished object */
    const char *kind;
    const char *detail; /* of one occurrence; may be "" */
    /* The first one's site is `site`. A misuse has those of its commonest occurrence. What a leak
     * holds is summed by line over all stacks and ranks, largest first. */
    clue_list clues;
    uint64_t count; /* summed over ranks, like bytes */
    uint64_t bytes;
    const char *runtime; /* that lost it for itself, or NULL */
    bool unfinished;
    bool from_memcheck;

    /* A reader leaves the rest zero. */
    bool printed; /* while the program ran */
    baseline_state baseline;
    uint64_t baseline_count;
    struct report_finding *partner; /* the same in the baseline, or in another run; or NULL */
    const source_site *site;        /* never NULL; all of it is "" for a finding about a setting */
    share_list shares;              /* by rising rank, each rank once */
    finding_list origins;           /* its part from each distinct stack, by falling count */
    uint64_t line_hash;             /* of the site's source text; 0 if that cannot be read */
} report_finding;

#endif
