/* The findings file that each process keeps in HAFT_OUT, for haft report. Without that option
 * nothing is saved. These functions keep errno, and take HAFT_RANK_FINDING: the caller may hold
 * locks of lower rank only. After fork the child starts with no file and no counters. */
#ifndef HAFT_FINDING_RECORD_STORE_H
#define HAFT_FINDING_RECORD_STORE_H

#include <haft/finding.h>

#include "base/io.h"
#include "finding/record/store_format.h"
#include "finding/site/site.h"

#include <stdatomic.h>

/* The most clues of a misuse, and the most that are printed of a leak. */
#define HAFT_CLUE_LIMIT 16

/* Appends a finding. @p first is false for a repeat of its problem, kind and first site.
 * Returns false if HAFT_OUT is set and the finding could not be saved, so that the caller prints
 * it whatever HAFT_PRINT says.
 *
 * A site with a function and no file names the call that was made there, such as "MPI_Send";
 * haft report finds the caller's line from its frames. */
bool haft_store_finding(const haft_finding *finding, bool first);

/* Saves a finding that holds only if the process now dies. If it lives on, pass the result, which
 * may be NULL, to the second function. */
void *haft_store_in_case_of_death(const haft_finding *finding);
void haft_store_withdraw(void *saved_finding);

/* Records that @p what, such as "leaks of memory", was not checked, and why. Both are plain phrases
 * without a rank or a pid, so that processes which say the same are listed once. If that cannot be
 * saved it is printed, and the result is NULL; else haft_store_withdraw takes the result. */
__attribute__((format(printf, 3, 4))) void *haft_store_unchecked(haft_gap gap, const char *what,
                                                                 const char *why_format, ...);

/* What the file says of its process, which is what a reader sees if the process dies now. */
typedef enum haft_store_phase {
    HAFT_STORE_RUNNING = 1,    /* being audited; the first such call creates the file. Live
                                  counters are read as unfinished objects */
    HAFT_STORE_FINALIZING = 2, /* the program has begun or ended MPI_Finalize: live counters are
                                  read as leaks, but for those that outlive finalize */
    HAFT_STORE_FINISHED = 3,   /* every leak has been saved as a finding, and live counters are
                                  ignored; RUNNING may follow again */
} haft_store_phase;

void haft_store_set_phase(haft_store_phase phase);

/* Records the process's place in its job, from which a reader tells that a rank's file is
 * missing. Until then the rank is haft_rank() and the size is unknown. */
void haft_store_set_world(int32_t rank, int32_t size);

/* How many objects are live. It lies in the file's shared mapping, so the file is right however
 * the process ends. Change it with relaxed operations; under a lock a load and a store do. */
typedef _Atomic int64_t haft_store_counter;

/* A new counter, at 0, for objects of @p kind created at @p site. NULL if it cannot be saved.
 * The pointer stays writable for good, also in a forked child. Counters of one kind and site add
 * up. */
haft_store_counter *haft_store_counter_new(const char *kind, const haft_site *site,
                                           bool outlives_finalize);

/* The file's header, or NULL if there is no file and @p create is false or fails. */
const haft_store_header *haft_store_header_get(bool create);

/* Appends a record to an existing file, for the caller to change in place; NULL if it cannot. It
 * is @p size bytes, zeros if @p bytes is NULL, followed by @p text unless that is NULL. */
void *haft_store_append(haft_record_type type, const void *bytes, uint64_t size, const char *text);

/* Appends a site in its short form to an existing file, and gives its number there. Nothing is
 * remembered, so call it once for each site. */
bool haft_store_site(haft_site_id site, uint32_t *number);

/* Where the file could not be mapped, writes out what has been changed in place. */
void haft_store_flush(void);

/* The FIFO of a haft run that prints a misuse before the program goes on is named as HAFT_RUN_LIST,
 * with this added. */
#define HAFT_WATCHER_SUFFIX ".fifo"

#endif
