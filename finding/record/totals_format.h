/* The records of the findings file that say what is live, by stack.
 *
 * The writer changes them in place, each figure as one aligned word, so a reader that loads whole
 * words never sees a torn one. Figures of different words may be one update apart.
 *
 *   what a stack holds   its total, plus every pending entry that names that total
 *   what it held at peak haft_total_at_peak
 *   the history          the steps whose time is not 0, sorted by time. A reader of a running
 *                        process drops a step whose time changed while it read the figures
 *
 * An account is a set of totals with a peak and a history of its own. The host's is described by
 * the heap record, and any other by a device record (device_format.h).
 *
 * A file with a heap record comes from haft run --heap. In any other, the host's totals are a
 * libhaft program's blocks and objects, which are unfinished while the phase is HAFT_STORE_RUNNING.
 */
#ifndef HAFT_FINDING_RECORD_TOTALS_FORMAT_H
#define HAFT_FINDING_RECORD_TOTALS_FORMAT_H

#include <stdint.h>

#define HAFT_HISTORY_STEPS 63
#define HAFT_PENDING_PLACES 512

/* In a sampled heap these are estimates, already weighted. Either can be below 0 for a moment, when
 * one thread's free is counted before another's allocation. */
typedef struct haft_amount {
    int64_t bytes;
    int64_t blocks;
} haft_amount;

/* A pool that lasts as long as the process hands these blocks out, so they are never leaks. */
#define HAFT_TOTAL_POOLED 1U
/* Windows and other shared segments, which count for one process of their host. */
#define HAFT_TOTAL_SHARED 0x80U

/* HAFT_RECORD_TOTAL, followed by the kind. Totals are numbered from 1 in the order of the file.
 * Memory that MPI took has the site of the program's call, with that call as its function. */
typedef struct haft_total_record {
    uint64_t peak_number; /* of the peak that at_peak is for */
    uint32_t site;
    uint16_t account; /* 0 for the host's memory; else the number, from 1, of a device record */
    uint16_t flags;
    haft_amount live;
    haft_amount at_peak;
    /* Address space in large blocks and mappings that was not resident when the writer last
     * looked. It is not part of any other figure. */
    int64_t untouched_bytes;
} haft_total_record;

/* HAFT_RECORD_HEAP: the whole heap of a process. Times are nanoseconds since started_ns. */
typedef struct haft_heap_record {
    uint64_t sample_interval; /* mean bytes between samples; 0 if every block is counted */
    haft_amount live;         /* without what is pending */
    int64_t peak_bytes;
    uint64_t peak_ns;
    uint64_t peak_number; /* rises with each new peak */
    /* At the last step. What a process has gained since, beyond its live bytes, it has most likely
     * touched of untouched_bytes. */
    uint64_t resident_bytes;
    struct haft_history_step {
        uint64_t time_ns; /* 0 while the step is unused or being written */
        int64_t live_bytes;
        uint64_t resident_bytes;
    } steps[HAFT_HISTORY_STEPS];
    haft_amount lost_by_runtimes; /* at exit: what MPI, the loader or an interpreter leaked */
} haft_heap_record;

/* HAFT_RECORD_HISTORY: one total's live bytes at each step. Only totals that held
 * HAFT_HISTORY_LEAST_BYTES at some step have one, and it says 0 for the steps before that. */
#define HAFT_HISTORY_LEAST_BYTES 4096

typedef struct haft_history_record {
    uint64_t total;
    int64_t live_bytes[HAFT_HISTORY_STEPS];
} haft_history_record;

/* HAFT_RECORD_PENDING: one thread's changes that are not yet in the totals. */
typedef struct haft_pending_entry {
    uint64_t writer_kind; /* these two mean nothing to a reader */
    uint32_t writer_site;
    uint32_t total; /* 0: skip the entry */
    haft_amount change;
} haft_pending_entry;

typedef struct haft_pending_record {
    char apart_before[64]; /* keeps other threads' data off the entries' cache lines */
    haft_pending_entry entries[HAFT_PENDING_PLACES];
    char apart_after[64];
} haft_pending_record;

/* A new peak does not visit the totals. Each saves its figures when it first changes afterwards. */
static inline haft_amount haft_total_at_peak(const haft_total_record *total, uint64_t peak_number)
{
    return total->peak_number == peak_number ? total->at_peak : total->live;
}

#endif
