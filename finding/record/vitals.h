/* A process's vitals: its resident memory over time, its limits, and how it ended. They lie in the
 * header of its findings file. The process writes them now and then, and so does the haft run on
 * its host, which can go on while the process waits and after it has died.
 *
 * No writer takes a lock. Each field is one word that means something by itself, so a reader sees
 * nothing torn, wherever a writer is interrupted or killed. */
#ifndef HAFT_FINDING_RECORD_VITALS_H
#define HAFT_FINDING_RECORD_VITALS_H

#include "finding/record/resident_format.h"
#include "finding/record/store_format.h"
#include "finding/record/survey.h"

#include <stdbool.h>
#include <stddef.h>

/* The length of the history. It must be odd; slot_of in vitals.c says why. */
#define HAFT_VITALS_SLOTS 63

/* The process keeps an open-file-description lock on one byte of its file, and the haft run that
 * started it on another. The kernel drops a lock when its owner is gone, and not before. */
enum {
    HAFT_LOCKED_BY_PROCESS = 0,
    HAFT_LOCKED_BY_PARENT = 1,
};

enum {
    HAFT_VITALS_LOCKED = 1,     /* the process got its lock */
    HAFT_VITALS_PARENT = 2,     /* so did its parent, a haft run that will record how it ends */
    HAFT_VITALS_EXITING = 4,    /* it called exit, or returned from main */
    HAFT_VITALS_STATUS = 8,     /* it has ended, with `wait_status` */
    HAFT_VITALS_UNMAPPED = 16,  /* the file could not be mapped, so its counters may be behind */
    HAFT_VITALS_ABORTED = 32,   /* it called MPI_Abort, and the launcher may kill it too */
    HAFT_VITALS_CRASHED = 1024, /* it has saved a crash that it will not survive */
    /* Under haft record, which has no notices: who told it to end. */
    HAFT_VITALS_DISMISSED = 1 << 12, /* a process that had started it as a worker */
    HAFT_VITALS_SWEPT = 1 << 13,     /* a launcher or a time limit, while it still ran */
};

typedef enum haft_limit_kind {
    HAFT_LIMIT_CGROUP,        /* on the memory of all processes in the cgroup */
    HAFT_LIMIT_ADDRESS_SPACE, /* ulimit -v */
    HAFT_LIMIT_DATA,          /* ulimit -d */
    HAFT_LIMIT_HOST,          /* all the memory that the host has */
    HAFT_LIMIT_KINDS
} haft_limit_kind;

/* A time and an amount of memory in one word: the upper half counts units of 2^24 ns since the
 * process started, and the lower half units of 4 KiB. 0 is no sample. */
typedef uint64_t haft_sample;

static inline uint64_t haft_sample_ns(haft_sample sample)
{
    return sample >> 32 << 24;
}

static inline uint64_t haft_sample_bytes(haft_sample sample)
{
    return (sample & UINT32_MAX) << 12;
}

typedef struct haft_vitals {
    uint64_t kernel;      /* a digest of the boot id */
    uint64_t pid_space;   /* the inode of the pid namespace */
    uint64_t start_ticks; /* as /proc gives it, which tells the process from a later one */
    _Atomic uint32_t flags;
    _Atomic int32_t wait_status;
    uint64_t limits[HAFT_LIMIT_KINDS]; /* in bytes; 0 for none */
    _Atomic uint64_t address_space;
    _Atomic uint64_t data;
    _Atomic uint64_t private_resident; /* what no other process shares, and no file backs */
    _Atomic uint64_t peak_resident;
    _Atomic haft_sample resident;
    _Atomic haft_sample refused;  /* only in files without a haft_refusal: the latest one */
    _Atomic uint64_t oom_kills;   /* how many processes of the cgroup the kernel has killed */
    _Atomic uint64_t oom_kill_ns; /* when that count was last seen to rise; 0 if never */
    _Atomic haft_sample history[HAFT_VITALS_SLOTS]; /* of `resident`, in no order */
    uint64_t cgroup;    /* a digest of the folder of the cgroup that sets the limit */
    char oom_file[256]; /* where `oom_kills` is read, or "" */
} haft_vitals;

/* What a findings file starts with. In older files `header_size` is less, and the rest is missing.
 */
typedef struct haft_store_start {
    haft_store_header header;
    haft_vitals vitals;
    haft_resident resident;
    haft_refusal refusal;
} haft_store_start;

#define HAFT_VITALS_END offsetof(haft_store_start, resident)

/* Describes the calling process in @p start, whose header is filled in, and makes that the place
 * to which the next four functions write. NULL, for a forked child, leaves them with none.
 * Those four keep errno, allocate nothing and take no lock, so malloc may call them. */
void haft_vitals_begin(haft_store_start *start);

/* Takes a sample of the calling process, unless there is a recent one. */
void haft_store_sample_vitals(void);

/* Takes one in any case, and adds @p flags. Returns the resident bytes; 0 without a file. */
uint64_t haft_vitals_sample_self(uint32_t flags);

/* Takes one, and then a survey if that is due; see survey.h. Returns the same. */
uint64_t haft_vitals_survey_self(haft_survey_reason reason);

/* Where the process's own accounts leave their figures. It is never NULL, but without a file it
 * is in private memory. */
haft_resident *haft_own_resident(void);

/* The time since the process of @p start began its file. */
uint64_t haft_vitals_elapsed_ns(const haft_store_start *start);

/* The sample in the text of a /proc/PID/status; all zero for a process that has ended. */
haft_resident_sample haft_resident_sample_of(const char *status);

/* Whether the writer of @p vitals ran under this kernel, and if so whether its pid is the same
 * here. */
bool haft_vitals_same_kernel(const haft_vitals *vitals);
bool haft_vitals_same_pids(const haft_vitals *vitals);

/* A digest of this kernel and pid namespace. A pid means one process wherever it is equal. */
uint64_t haft_vitals_this_host(void);

/* The numbers of some fields of /proc/PID/stat. */
typedef enum haft_process_fact {
    HAFT_PROCESS_PARENT = 4,
    HAFT_PROCESS_FLAGS = 9,
    HAFT_PROCESS_THREADS = 20,
    HAFT_PROCESS_START_TICKS = 22,
    HAFT_PROCESS_ADDRESS_SPACE = 23, /* 0 from early in its death on */
} haft_process_fact;

/* Returns 0 if the process has ended. */
uint64_t haft_process_read(int32_t pid, haft_process_fact fact);

/* Whether the process has been forked, and has not called exec since. */
static inline bool haft_process_is_forked(int32_t pid)
{
    return haft_process_read(pid, HAFT_PROCESS_FLAGS) & 0x40;
}

/* Opens the folder in /proc of the process that wrote @p start. Returns -1 if it has ended, or
 * cannot be seen from here. */
int haft_vitals_open_process(const haft_store_start *start);

/* Takes a sample through that folder. Returns false if the process has ended; the cgroup's count
 * of kills is read even then, and also if @p process is -1. With @p surveys, those that are due
 * follow. */
bool haft_vitals_sample(haft_store_start *start, int process, bool surveys);

/* Records a sample that the caller has come by in another way. */
void haft_vitals_record(haft_store_start *start, uint64_t resident, uint64_t peak);

/* How long to wait for the next sample, @p elapsed_ns into a run. */
uint64_t haft_vitals_interval_ns(uint64_t elapsed_ns);

/* Takes the lock on @p byte of a findings file, or tells whether somebody holds it. A lock lasts
 * as long as @p descriptor or a mapping made from it. */
bool haft_vitals_lock(int descriptor, int byte);
bool haft_vitals_is_locked(int descriptor, int byte);

#endif
