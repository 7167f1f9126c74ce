/* The phrases that the formats of a report and haft top share.
 * They hold users' text as it is. */
#ifndef HAFT_CLI_RENDER_WORDS_H
#define HAFT_CLI_RENDER_WORDS_H

#include "cli/timeline/crash.h"
#include "cli/timeline/usage.h"

/* "leak of comm: 6 not freed", or "double-free of datatype 0xcc100007". */
const char *words_headline(arena *from, const report_finding *finding);

/* "in all it holds 60, 6000 bytes, from 30 lines" */
const char *words_holdings(arena *from, const report_finding *finding);

/* "2 KiB lost by MPI, Python is no finding" */
const char *words_runtimes(arena *from, const report *job);

/* "unchecked on ranks 0-3: what: why" */
const char *words_gap(arena *from, const report_gap *gap);

/* "0-3,7"; "" if there are no ranks. */
const char *words_ranges(arena *from, share_list list);

/* "ranks 0-3,7" between @p before and @p after, and short however many there are; or "". */
const char *words_ranks(arena *from, const char *before, share_list list, const char *after);

/* "src/a.c:12 in setup", "app+0x11d3 in setup" without lines, or "an unknown place". */
const char *words_place(arena *from, const source_frame *frame);

/* "rank 1 on n7", or "app (pid 12) on n7". */
const char *words_process(arena *from, const process_usage *process);

/* "1,200", or "1.2 KiB". */
const char *words_amount(arena *from, measure by, int64_t amount);

/* "a.c:12 in solve", or "a.c:12 in solve, inside MPI_Recv". */
const char *words_line(arena *from, const source_site *site);

/* "+12 MiB/s", "+3 MiB/min"; "" if it is too slow to matter. */
const char *words_rate(arena *from, double bytes_per_second);

/* "180 MiB in use, of the 200 MiB that ulimit -v allows" */
const char *words_limit(arena *from, const process_usage *process);

/* "; full in 12 min at this rate", or "". */
const char *words_time_left(arena *from, const process_usage *process);

/* "183 MiB of heap, 197 MiB resident, growing by 12 MiB/s" */
const char *words_held(arena *from, const usage *all, const process_usage *process);

/* "rank 1 on n7 was killed by SIGKILL after 2 min" */
const char *words_end(arena *from, const process_usage *process);

/* "ranks 0-3 crashed with SIGSEGV after 2 min" */
const char *words_crash(arena *from, const job_crash *crash);

/* The same with its place and cause, for a format that has only one line for it. */
const char *words_whole_crash(arena *from, const job_crash *crash);

/* Why the process is known to have run out of memory; "" if it is not. */
const char *words_evidence(arena *from, const process_usage *process);

/* "ranks 0,2-3 only followed rank 1 on n7", or "". */
const char *words_followers(arena *from, const usage *all);

/* "memory to ask for: 1.2 GiB for the largest rank, ..."; "" for files of earlier releases. */
const char *words_scheduler(arena *from, const usage *all);

/* "3 running, 1 killed" */
const char *words_states(arena *from, const usage *all);

#endif
