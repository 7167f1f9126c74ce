/* The short way for a detector to report a misuse. */
#ifndef HAFT_FINDING_MISUSE_H
#define HAFT_FINDING_MISUSE_H

#include "finding/site/site.h"

typedef struct haft_misuse {
    const char *problem;
    const char *kind;
    /* In the order of the finding's clues. One without a role or a known site is left out. */
    struct haft_misuse_site {
        const char *role;
        haft_site_id id;
    } sites[4];
} haft_misuse;

/* Reports @p misuse as haft_report_in does; the rest of the arguments make its detail. */
__attribute__((format(printf, 3, 4), cold)) void
haft_report_misuse_in(const haft_scope *scope, const haft_misuse *misuse, const char *format, ...);

#define haft_report_misuse(...) haft_report_misuse_in(NULL, __VA_ARGS__)

#endif
