/* Counts misuses by problem, kind and site, so that one in a loop is printed once. */
#ifndef HAFT_FINDING_REPEATS_H
#define HAFT_FINDING_REPEATS_H

#include <haft/finding.h>

/* Counts @p finding, and says whether it is the first of its sort. */
bool haft_repeats_count(const haft_finding *finding);

/* Notes that a repeat was not printed, for haft_report_repeats. */
void haft_repeats_hold_back(const haft_finding *finding);

#endif
