/* The findings file that each process keeps in HAFT_OUT, for haft report. Without that option
 * every function here does nothing. */
#ifndef HAFT_FINDING_STORE_H
#define HAFT_FINDING_STORE_H

#include <haft/finding.h>

/* Appends a finding. @p first is false for a repeat of its problem, kind and first site. */
void haft_store_finding(const haft_finding *finding, bool first);

/* What the file says of its process, which is what a reader sees if the process dies now. */
typedef enum haft_store_phase {
    HAFT_STORE_RUNNING,  /* something is being audited; the first such call creates the file */
    HAFT_STORE_FINISHED, /* the audit is complete; RUNNING may follow again */
} haft_store_phase;

void haft_store_set_phase(haft_store_phase phase);

#endif
