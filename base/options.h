/* The one table of options. The environment, haft_option_set, the tool interface's control
 * variables and docs/options.md all come from these rows. */
#ifndef HAFT_BASE_OPTIONS_H
#define HAFT_BASE_OPTIONS_H

#include <haft/base.h>

/* ROW(name, type, largest value, choices, default, fixed from the first allocation, meaning) */
/* clang-format off */
#define HAFT_OPTION_ROWS(ROW) \
    ROW(TRACE, SWITCH, 1, "", "0", true, \
        "Guards, sites, poison, a quarantine, and a leak audit at the last finalize.") \
    ROW(STACK_DEPTH, NUMBER, 64, "0 to 64", "0", false, \
        "Frames kept with each site.") \
    ROW(ON_ERROR, CHOICE, 1, "continue or abort", "continue", false, \
        "Whether the first finding ends the process, once it is printed and saved.") \
    ROW(FAIL_ON_LEAK, SWITCH, 1, "", "0", false, \
        "A leak makes the last finalize fail. Without tracing, leaked objects are then counted.") \
    ROW(PRINT, SWITCH, 1, "", "1", false, \
        "Findings are written to standard error.") \
    ROW(LEAK_GROUPS, NUMBER, UINT64_MAX, "", "20", false, \
        "How many groups of leaks are printed; the totals, the hook and the file get all.") \
    ROW(QUARANTINE, NUMBER, UINT64_C(1) << 30, "0 to 1G", "4M", true, \
        "About how many freed bytes are held back, of small blocks, large ones and each table.") \
    ROW(VALIDATE, SWITCH, 1, "", "0", true, \
        "Every traced heap call first checks all blocks. Slow.") \
    ROW(FILL, CHOICE, 2, "none, pattern or zero", "none", true, \
        "What new traced blocks and objects hold; the pattern is 0xda.") \
    ROW(GUARD_PAGES, SWITCH, 1, "", "0", true, \
        "Each traced block ends at an inaccessible page, so that an overrun faults at once.") \
    ROW(BREAK_AT, NUMBER, UINT64_MAX, "", "0", false, \
        "Raises SIGTRAP at the traced allocation of this number.") \
    ROW(FAIL_AT, NUMBER, UINT64_MAX, "", "0", false, \
        "Fails this request for memory, counted from when it is set, haft's own included.") \
    ROW(FAIL_RATE, RATE, 0, "", "0", false, \
        "Fails this share of requests for memory.") \
    ROW(FAIL_SEED, NUMBER, UINT64_MAX, "", "1", false, \
        "Decides which requests HAFT_FAIL_RATE fails.") \
    ROW(CLASS_LIMITS, LIST, UINT64_MAX, "", "", true, \
        "Caps on the traced bytes of memory classes, such as buffer=64M,other=1G.") \
    ROW(MAX_OBJECTS, LIST, UINT64_C(1) << 26, "name=number pairs, numbers up to 64M", "", false, \
        "Replaces max_objects of the tables created with these names, such as request=4M.") \
    ROW(HUGE_PAGES, SWITCH, 1, "", "0", false, \
        "New tables ask for transparent huge pages: faster lookups, 2 MiB steps of memory.") \
    ROW(OUT, TEXT, 0, "a folder", "", true, \
        "Each process saves its findings in this folder, for haft report. haft run sets it.") \
    ROW(LOG, SWITCH, 1, "", "0", true, \
        "With tracing, each process also writes an event log in HAFT_OUT.") \
    ROW(LOG_LIMIT, NUMBER, UINT64_MAX, "", "1G", true, \
        "The most bytes that one event log may take.") \
    ROW(HEAP, CHOICE, 2, "off, exact or sample", "off", true, \
        "Which of the program's own malloc calls are traced. haft run --heap sets it.") \
    ROW(BUFFERS, SWITCH, 1, "", "0", true, \
        "The auditor checks the buffers given to MPI. haft run --buffers sets it.") \
    ROW(GPU, SWITCH, 1, "", "0", true, \
        "The auditor follows device, managed and pinned memory. haft run --gpu sets it.") \
    ROW(CHECK_ACCESSES, SWITCH, 1, "", "1", true, \
        "--heap and --buffers name bad reads and writes, with guard pages and watchpoints.") \
    ROW(WATCHPOINTS, SWITCH, 1, "", "1", true, \
        "--heap and --buffers use the processor's watchpoints. Turn it off to attach a debugger.") \
    ROW(MPI, CHOICE, 2, "auto, mpich or openmpi", "auto", true, \
        "Which MPI the auditor takes the program to use. haft run --mpi sets it.") \
    ROW(RECORD, SWITCH, 1, "", "1", true, \
        "With off, haft record only runs its command.") \
    ROW(RECORD_DIR, TEXT, 0, "a folder", "", true, \
        "Where haft record makes a job's folder, if not in the current one.") \
    ROW(MPI_COUNTS, SWITCH, 1, "", "0", true, \
        "Each audited process prints how many MPI objects of each kind it created.")

/* What haft run tells the processes below it. These are not listed for users. */
#define HAFT_INTERNAL_OPTION_ROWS(ROW) \
    ROW(RUN_ID, TEXT, 0, "any text", "", true, \
        "Tells one job's files from another's in HAFT_OUT.") \
    ROW(RUN_LIST, TEXT, 0, "a file", "", true, \
        "Inside a launcher, each file made in HAFT_OUT is listed in this one.") \
    ROW(WATCHER, TEXT, 0, "a file", "", true, \
        "Under haft record, the haft command, which starts as each host's watcher.") \
    ROW(MEMCHECK, TEXT, 0, "a folder", "", true, \
        "Where Memcheck's suppressions are.")
/* clang-format on */

#define HAFT_OPTION_ID(name, ...) HAFT_OPTION_##name,
typedef enum haft_option {
    HAFT_OPTION_ROWS(HAFT_OPTION_ID) HAFT_INTERNAL_OPTION_ROWS(HAFT_OPTION_ID) HAFT_OPTION_TOTAL,
    HAFT_OPTION_COUNT = HAFT_OPTION_RUN_ID /* of those that are listed */
} haft_option;
#undef HAFT_OPTION_ID

enum {
    HAFT_ON_ERROR_CONTINUE,
    HAFT_ON_ERROR_ABORT
};
enum {
    HAFT_FILL_NONE,
    HAFT_FILL_PATTERN,
    HAFT_FILL_ZERO
};
enum {
    HAFT_HEAP_OFF,
    HAFT_HEAP_EXACT,
    HAFT_HEAP_SAMPLE
};

/* A rate is kept as a number out of this many. */
#define HAFT_RATE_ONE (UINT64_C(1) << 32)

/* The value of a switch, number, rate or choice. The first use of any function here reads the
 * environment. */
uint64_t haft_option_value(haft_option option);

/* The value of a fixed text option, "" if unset. */
const char *haft_option_text(haft_option option);

/* Whether a list option has an entry for @p name, and if so its number. */
bool haft_option_entry(haft_option option, const char *name, uint64_t *number);

/* How often haft_option_set has succeeded for @p option. */
uint64_t haft_option_times_set(haft_option option);

/* Ends the time in which fixed options may be set. */
void haft_options_fix(void);

/* Has @p follow called now and after each change, so that it can keep what it derives from
 * options out of its fast path. It must be quick, and take no lock. There is only one. */
void haft_options_watch(void (*follow)(void));

/* Calls @p complain with a sentence for each unknown HAFT_ name and bad value in the environment.
 */
void haft_options_check_environment(void (*complain)(const char *sentence));

#endif
