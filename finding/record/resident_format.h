/* What a findings file says of its process's peak of resident memory, and of a refused allocation.
 * Both follow the vitals in the file's header, so that haft run can write them from outside.
 *
 * The peak is known in two ways. A *sample* is three sums from the kernel, and costs microseconds.
 * A *survey* goes through all mappings, and costs milliseconds for each gibibyte. So the latest
 * survey is at or somewhat below the highest sample, and a reader makes up the difference. */
#ifndef HAFT_FINDING_RECORD_RESIDENT_FORMAT_H
#define HAFT_FINDING_RECORD_RESIDENT_FORMAT_H

#include <stdint.h>

/* What the 32-bit sizes below count. */
#define HAFT_RESIDENT_UNIT UINT64_C(4096)

typedef enum haft_resident_part {
    HAFT_IN_HEAP, /* 0 in a survey, which has the live blocks in ALLOCATOR and OTHER */
    HAFT_IN_ALLOCATOR,
    HAFT_IN_STATIC,
    HAFT_IN_STACKS,
    HAFT_IN_SHARED,
    HAFT_IN_FILES,
    HAFT_IN_HAFT,
    HAFT_IN_OTHER,
    HAFT_RESIDENT_PARTS
} haft_resident_part;

/* In bytes, from /proc/PID/status. The first three add up to the resident memory. */
typedef struct haft_resident_sample {
    uint64_t anonymous, files, shared;
    uint64_t address_space;
} haft_resident_sample;

static inline uint64_t haft_resident_bytes(haft_resident_sample sample)
{
    return sample.anonymous + sample.files + sample.shared;
}

/* A range of a module's static data that is resident, wholly or in part. */
typedef struct haft_static_range {
    uint32_t start, size; /* the start is an address as the module's symbols give it */
    uint32_t resident;
    uint32_t path; /* where it starts in `paths` */
} haft_static_range;

#define HAFT_STATIC_RANGES 20

typedef struct haft_survey {
    uint64_t parts[HAFT_RESIDENT_PARTS];
    uint64_t sampled_files, sampled_shared; /* the kernel's sums just before */
    uint64_t rising;                        /* the part that grew most since the survey before */
    uint64_t largest_file_bytes;
    char largest_file[64];
    haft_static_range statics[HAFT_STATIC_RANGES]; /* an unused one has the size 0 */
    char paths[384];
} haft_survey;

/* A large block with untouched pages. The process looks at it only when it allocates, so haft run
 * looks too: a job is often killed while it fills what it allocated at its start. */
typedef struct haft_watched_block {
    _Atomic uint64_t address; /* 0 while the row is unused or being written */
    _Atomic uint32_t size;
    _Atomic uint32_t counted; /* what the totals have as touched */
    _Atomic uint32_t seen;    /* what haft run has found resident */
    _Atomic uint32_t site;    /* the number of its total's, plus 1 */
} haft_watched_block;

#define HAFT_WATCHED_BLOCKS 8

typedef struct haft_resident {
    _Atomic uint64_t highest_anonymous, highest_files, highest_shared; /* the highest sample */
    _Atomic int64_t heap_at_highest; /* `heap_bound` then, less the shared memory */
    /* The process was at its peak at some moment between these, which count from its start. */
    _Atomic uint64_t peak_after_ns, peak_by_ns;

    _Atomic uint64_t inherited; /* the anonymous memory that a forked process began with */
    _Atomic uint64_t host_peak; /* the most that haft run saw the job hold on this host; or 0 */

    /* From the process's own accounts. */
    _Atomic int64_t heap_bound;     /* the bytes in the totals, with the untouched ones */
    _Atomic int64_t counted_shared; /* how many of them are shared memory */
    _Atomic uint32_t in_slabs;      /* units of haft's own pages that serve as the program's heap */
    _Atomic uint32_t in_guarded;    /* the spare bytes of the pages of blocks with guard pages */
    _Atomic uint32_t other_malloc;  /* the allocator is not glibc's, so its areas are not known */

    _Atomic uint32_t being_written; /* guards `survey` */
    _Atomic uint64_t surveyed;      /* the sum of its parts */
    haft_survey survey;

    _Atomic uint64_t watched_at; /* the resident bytes when haft run last looked at these */
    haft_watched_block watched[HAFT_WATCHED_BLOCKS];
} haft_resident;

typedef enum haft_refusal_type {
    HAFT_REFUSED_MEMORY = 0,
    HAFT_REFUSED_RESERVATION = 1,  /* only addresses were asked for, as runtimes do on trial */
    HAFT_REFUSED_AND_REPLACED = 2, /* the program at once asked for another block, and got it */
} haft_refusal_type;

typedef struct haft_refusal {
    _Atomic uint64_t bytes;       /* 0 while there is none, or it is being written */
    uint64_t ns;                  /* since the process's start */
    uint64_t address_space, data; /* what the process had then */
    uint32_t site;                /* its number plus 1; 0 if there was no memory left to save it */
    _Atomic uint32_t type;
    char kind[24];
} haft_refusal;

#endif
