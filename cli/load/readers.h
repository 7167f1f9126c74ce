/* The readers of a process's files, and of the parts of a findings file. None trusts a length or
 * a number that it reads. */
#ifndef HAFT_CLI_LOAD_READERS_H
#define HAFT_CLI_LOAD_READERS_H

#include "base/common.h"
#include "cli/load/runs.h"
#include "cli/support/input.h"
#include "cli/timeline/usage.h"
#include "finding/record/store.h"
#include "finding/record/totals_format.h"

/* As input_read, for a findings file that may still be written: nothing in the copy is half
 * written. Sets @p seen to what can be told of the process from outside its file: STATE_RUNNING,
 * STATE_UNKNOWN, STATE_KILLED if it went with its haft run, or STATE_ENDED. Takes no lock, and
 * writes nothing. */
const char *live_read(input *into, const char *path, process_state *seen);

/* Whether the file system of @p device shows the locks of other hosts. */
bool live_shares_locks(dev_t device);

/* The name of the event log that would go with the findings file called @p name. */
const char *log_name_beside(arena *memory, const char *name);

typedef struct site_record {
    cursor bytes;
    bool is_short;
    const source_site *site; /* once it has been needed */
} site_record;

typedef ARRAY(site_record) site_list;

/* A findings file that is being read. Its strings point into the file's bytes. */
typedef struct findings_file {
    report_file identity;   /* without its paths */
    haft_store_start start; /* the vitals are all zero in a file that has none */
    size_t size;
    cursor records;
    site_list host_sites; /* of the host's file that it is in, if it is; the caller sets this */

    /* The rest lasts as long as findings_read. */
    report *job;
    arena scratch;
    judge judge;
    bool has_lost_blocks; /* of the program's */
    report_finding crash;
    site_list sites;
    cursor host_numbers; /* in place of those */
    char *expanded;
    ARRAY(haft_frame) shared_frames;
    map modules;
    map leaks;
    ARRAY(cursor) later[HAFT_RECORD_WITHDRAWN]; /* by type: what is read once all sites are known */
    ARRAY(struct stored_total) totals;
} findings_file;

/* Reads the start of a file's bytes. Returns NULL, or what is wrong in a few words, and then there
 * is nothing more to read. */
const char *findings_identify(const char *bytes, size_t size, process_state seen,
                              findings_file *in);

/* Adds the findings of an identified file to @p job. Returns NULL, or what is wrong; all that came
 * before the fault has been added. */
const char *findings_read(report *job, findings_file *file);

/* Keeps a record if it describes sites, and returns whether it does. */
bool findings_take_site(findings_file *file, uint32_t type, cursor body);

/* A site as haft_site_encode writes it; a short one lasts until the next call. Both of these give
 * NULL for a bad number. */
cursor findings_site_bytes(findings_file *file, uint64_t number);
const source_site *findings_site(findings_file *file, uint64_t number);

/* Judges blocks that were still on a device at exit. Returns false for a bad @p site_number. */
bool findings_add_device_leak(findings_file *file, uint64_t site_number, report_finding found);

/* A site whose frames are numbers of `shared_frames`. */
typedef struct short_site {
    const char *file;
    const char *function;
    int32_t line;
    uint32_t frame_count;
    uint32_t frames[UINT8_MAX];
} short_site;

/* Returns false for a bad number, and for a site that is stored in another form. */
bool findings_short_site(const findings_file *file, uint64_t number, short_site *site);
const source_site *findings_symbolise(findings_file *file, const short_site *site);

typedef struct sized_stack {
    const char *kind;
    int64_t bytes; /* the most that it held; 0 to leave it alone */
    uint32_t site;
    uint32_t group;           /* counted from 1; 0 for a stack that stays whole */
    const source_site *brief; /* if not NULL, it serves in place of `site` */
} sized_stack;

typedef ARRAY(const source_site *) small_groups;

/* If there are very many stacks, sets the `group` of the small ones. Returns each group's site. */
small_groups small_stacks_group(findings_file *file, sized_stack *stacks, size_t count);

/* Sets the `brief` of the stacks that are in no group. @p peak is that of their heap. */
void brief_sites_choose(findings_file *file, sized_stack *stacks, size_t count, int64_t peak);

typedef struct memcheck_file {
    run_set *runs; /* nothing is added from a file that these do not admit */
    /* The reader sets the rest. */
    const char *run_id; /* NULL unless the file is admitted */
    const char *program;
    int32_t rank;
    bool cut_short; /* Memcheck did not get to its end */
    bool left_by_exec;
} memcheck_file;

/* Adds the errors in Memcheck's XML to @p job. @p bytes has a terminator, and is changed. Returns
 * NULL, or what is wrong in a few words. */
const char *memcheck_read(report *job, char *bytes, size_t size, memcheck_file *file);

/* Takes one record. Returns false at the end, and sets `failed` if that is within a record. */
static inline bool next_record(cursor *records, uint32_t *type, cursor *body)
{
    haft_record_head head;
    if (!records->left)
        return false;
    cursor_take(records, &head, sizeof head);
    const size_t padded = haft_round_up(head.size, HAFT_STORE_ALIGNMENT);
    /* A type of 0 is zeros, where a file system lost a page. */
    records->failed |= !head.type || MAX(padded, head.size) > records->left;
    if (records->failed)
        return false;
    *type = head.type;
    *body = (cursor){.at = records->at, .left = head.size};
    records->at += padded;
    records->left -= padded;
    return true;
}

/* The process's state, from what its file records and from what live_read has @p seen. */
process_state vitals_state(const haft_store_start *start, process_state seen);

/* Whether a process that was cut short can have ended because it was asked to. */
bool vitals_fit_a_dismissal(const haft_vitals *vitals, process_state state);

/* Adds the process to the report's usage; see finding/record/vitals.h. */
void vitals_read(findings_file *in);

/* Adds the parts of its peak, after the totals. */
void resident_read(findings_file *in);

/* Adds a refused allocation, once the sites are known. */
void refusal_read(findings_file *in);

/* Adds the heap of --heap to the report's usage. Totals of another kind of run become unfinished
 * objects, if the process has not finalized. Returns false if a record is damaged. */
bool totals_read(findings_file *in);

/* After that, these return false in the same case. The first adds each device to the report. It
 * uses the second, which adds one account's totals to @p all and @p process, and then the third. */
bool devices_read(findings_file *in);
bool totals_add_account(findings_file *in, uint16_t account, const haft_heap_record *heap,
                        usage *all, process_usage *process);
bool totals_add_device_leaks(findings_file *in);

#endif
