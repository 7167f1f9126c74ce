/* Reads a process's memory and limits from /proc and from its cgroup. This runs inside malloc, so
 * it allocates nothing, and reaches files through base/io.h.
 *
 * Once a process's main thread has ended, /proc/PID shows no memory, and the state of a zombie. So
 * a process reads /proc/thread-self, and another process looks for a thread that still runs. */
#include "finding/record/vitals.h"

#include "base/common.h"
#include "base/io.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define TICK_NS (UINT64_C(1) << 24)
#define LONGEST_INTERVAL_NS (64 * TICK_NS) /* about a second */
#define LIMITS_INTERVAL_NS (8 * TICK_NS)
#define AT_PEAK_SHARE 64 /* a process this close to its high-water mark is at its peak */
#define PLATEAU_FACTOR 4
#define PATH_SIZE sizeof(((haft_vitals *)NULL)->oom_file)

/* Enough for the lines that are wanted, and little enough for a small thread's stack. */
typedef char file_text[2048];

static haft_store_start *_Atomic own;
static haft_resident while_without_file;

/* Reads a file until the label @p last has come, keeping at least half a buffer of what precedes
 * it. The text is "" if the file cannot be read. */
static const char *read_up_to(const char *last, int folder, const char *path, file_text text)
{
    const int descriptor = haft_open_at(folder, path, O_RDONLY);
    text[0] = '\0';
    if (descriptor < 0)
        return text;
    const size_t full = sizeof(file_text) - 1;
    for (size_t kept = 0;; kept = full / 2) {
        const ssize_t got = haft_read(descriptor, text + kept, full - kept, HAFT_IN_SEQUENCE);
        const size_t size = kept + (got < 0 ? 0 : (size_t)got);
        text[size] = '\0';
        if (size < full || strstr(text, last))
            break;
        memmove(text, text + full - full / 2, full / 2);
    }
    haft_close(descriptor);
    return text;
}

static const char *read_text(int folder, const char *path, file_text text)
{
    return read_up_to("", folder, path, text);
}

/* 0 if there is none. */
static uint64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static uint64_t digest(const char *text)
{
    uint64_t sum = 0;
    for (; *text; text++)
        sum = haft_mix(sum + (unsigned char)*text);
    return sum;
}

static uint64_t this_kernel(void)
{
    static _Atomic uint64_t known;
    file_text text;
    if (!haft_peek(&known))
        haft_poke(&known, digest(read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", text)));
    return haft_peek(&known);
}

static uint64_t this_pid_space(void)
{
    struct stat space;
    return stat("/proc/thread-self/ns/pid", &space) == 0 ? space.st_ino : 0;
}

uint64_t haft_vitals_this_host(void)
{
    return haft_mix(this_kernel() + this_pid_space());
}

/* @p after_name is the end of field 2, which may itself hold spaces. */
static uint64_t stat_field(const char *after_name, haft_process_fact wanted)
{
    for (unsigned number = 2; after_name && number < wanted; number++)
        after_name = strchr(after_name + 1, ' ');
    return after_name ? strtoull(after_name, NULL, 10) : 0;
}

static uint64_t read_fact(int folder, const char *path, haft_process_fact fact)
{
    file_text text;
    const char *const fields = strrchr(read_text(folder, path, text), ')');
    const bool ended =
        !fields || (strncmp(fields, ") Z", 3) == 0 && stat_field(fields, HAFT_PROCESS_THREADS) < 2);
    return ended ? 0 : stat_field(fields, fact);
}

uint64_t haft_process_read(int32_t pid, haft_process_fact fact)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    return read_fact(AT_FDCWD, path, fact);
}

/* A limit may be set on any cgroup above the process's own, as Slurm sets it on the job's. */
static void find_cgroup(haft_vitals *vitals)
{
    static const struct {
        const char *label; /* of its line in /proc/self/cgroup */
        const char *mount;
        const char *limit;
        const char *events;
    } versions[] = {
        {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.oom_control"},
        {"0::", "/sys/fs/cgroup", "memory.max", "memory.events"},
    };
    file_text text;
    read_text(AT_FDCWD, "/proc/thread-self/cgroup", text);
    const __typeof__(*versions) *version = &versions[!strstr(text, versions[0].label)];
    const char *name = strstr(text, version->label);
    if (!name)
        return;
    name += strlen(version->label);
    char path[PATH_SIZE];
    snprintf(path, sizeof path - sizeof "/memory.limit_in_bytes", "%s%.*s", version->mount,
             (int)strcspn(name, "\n"), name);

    /* Version 1 writes "no limit" as a huge number, and version 2 as a word. */
    uint64_t least = vitals->limits[HAFT_LIMIT_HOST];
    for (char *end = strchr(path, '\0'); end >= path + strlen(version->mount);
         *end = '\0', end = strrchr(path, '/')) {
        stpcpy(stpcpy(end, "/"), version->limit);
        const uint64_t limit = number_after(read_text(AT_FDCWD, path, text), "");
        if (limit && limit < least) {
            vitals->limits[HAFT_LIMIT_CGROUP] = least = limit;
            vitals->cgroup = digest(path);
        }
        if (*text && !*vitals->oom_file) {
            stpcpy(end + 1, version->events);
            stpcpy(vitals->oom_file, path);
        }
    }
}

static uint64_t count_oom_kills(const haft_vitals *vitals)
{
    file_text text;
    /* A reader's copy may come from a damaged file. */
    if (strncmp(vitals->oom_file, "/sys/fs/cgroup/", 15) != 0 ||
        !memchr(vitals->oom_file, '\0', PATH_SIZE))
        return 0;
    return number_after(read_text(AT_FDCWD, vitals->oom_file, text), "\noom_kill ");
}

static uint64_t resource_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur : 0;
}

uint64_t haft_vitals_elapsed_ns(const haft_store_start *start)
{
    const uint64_t ns = haft_nanoseconds(CLOCK_REALTIME);
    return ns - haft_min(ns, start->header.started_ns);
}

static haft_sample sample_of(uint64_t ns, uint64_t bytes)
{
    return ns / TICK_NS << 32 | haft_min(bytes / 4096 + (bytes % 4096 != 0), UINT32_MAX);
}

/* Time is rounded down to steps that double whenever the slots would run out. As the number of
 * slots is odd, the longer steps then fall on just those slots that held every second short one.
 * So the history stays evenly spaced, and nothing in it is ever moved. */
static size_t slot_of(uint64_t ns)
{
    const uint64_t ticks = ns / TICK_NS;
    unsigned shift = 0;
    while (ticks >> shift >= HAFT_VITALS_SLOTS)
        shift++;
    return (size_t)((ticks >> shift << shift) % HAFT_VITALS_SLOTS);
}

void haft_vitals_record(haft_store_start *start, uint64_t resident, uint64_t peak)
{
    const uint64_t ns = haft_vitals_elapsed_ns(start);
    const uint64_t known = haft_peek(&start->vitals.peak_resident);
    const bool is_at_peak = resident >= peak - peak / AT_PEAK_SHARE;
    if (is_at_peak || peak > known + known / AT_PEAK_SHARE) {
        haft_poke(&start->resident.peak_after_ns,
                  is_at_peak ? ns : haft_sample_ns(haft_peek(&start->vitals.resident)));
        haft_poke(&start->resident.peak_by_ns, ns);
    }
    haft_poke(&start->vitals.peak_resident, haft_max(peak, known));
    haft_poke(&start->vitals.history[slot_of(ns)], sample_of(ns, resident));
    haft_poke(&start->vitals.resident, sample_of(ns, resident));
}

haft_resident_sample haft_resident_sample_of(const char *status)
{
    const uint64_t files = 1024 * number_after(status, "\nRssFile:");
    const uint64_t shared = 1024 * number_after(status, "\nRssShmem:");
    /* Linux before 4.5, and some sandboxes, tell only the sum. */
    const uint64_t all = haft_max(1024 * number_after(status, "\nVmRSS:"), files + shared);
    return (haft_resident_sample){all - files - shared, files, shared,
                                  1024 * number_after(status, "\nVmSize:")};
}

/* An allocator that keeps what is freed stays at its peak for long, give or take a few pages. Of
 * those moments the one with the most live heap tells most, since the rest could be used again. So
 * each sample's heap counts, less several times its distance from the highest. */
static void keep_if_highest(haft_resident *resident, haft_resident_sample now)
{
    const int64_t gain = (int64_t)(haft_resident_bytes(now) - resident->highest_anonymous -
                                   resident->highest_files - resident->highest_shared);
    const int64_t heap =
        resident->heap_bound - resident->counted_shared + (gain < 0 ? PLATEAU_FACTOR * gain : 0);
    const int64_t before = resident->heap_at_highest - (gain > 0 ? PLATEAU_FACTOR * gain : 0);
    resident->heap_at_highest = heap > before ? heap : before;
    if (gain < 0)
        return;
    resident->highest_anonymous = now.anonymous;
    resident->highest_files = now.files;
    resident->highest_shared = now.shared;
}

static void record_kills(haft_store_start *start)
{
    haft_vitals *const vitals = &start->vitals;
    const uint64_t kills = count_oom_kills(vitals);
    if (kills > haft_peek(&vitals->oom_kills)) {
        haft_poke(&vitals->oom_kill_ns, haft_vitals_elapsed_ns(start));
        haft_poke(&vitals->oom_kills, kills);
    }
}

/* Returns all zero if the process has ended. */
static haft_resident_sample record_sample(haft_store_start *start, int folder,
                                          const char *status_path)
{
    haft_vitals *const vitals = &start->vitals;
    file_text text;
    /* The user's groups come first, and there may be thousands. */
    read_up_to("\nVmStk:", folder, status_path, text);
    const haft_resident_sample now = haft_resident_sample_of(text);
    if (!haft_resident_bytes(now))
        return now;
    haft_poke(&vitals->address_space, now.address_space);
    haft_poke(&vitals->data, 1024 * number_after(text, "\nVmData:"));
    haft_poke(&vitals->private_resident, now.anonymous);
    keep_if_highest(&start->resident, now);
    haft_vitals_record(start, haft_resident_bytes(now), 1024 * number_after(text, "\nVmHWM:"));
    return now;
}

static void record_own_limits(haft_store_start *start)
{
    record_kills(start);
    start->vitals.limits[HAFT_LIMIT_ADDRESS_SPACE] = resource_limit(RLIMIT_AS);
    start->vitals.limits[HAFT_LIMIT_DATA] = resource_limit(RLIMIT_DATA);
}

uint64_t haft_vitals_sample_self(uint32_t flags)
{
    haft_store_start *const start = own;
    if (!start)
        return 0;
    const int error = errno;
    record_own_limits(start);
    record_sample(start, AT_FDCWD, "/proc/thread-self/status");
    errno = error;
    start->vitals.flags |= flags;
    return haft_sample_bytes(haft_peek(&start->vitals.resident));
}

uint64_t haft_vitals_survey_self(haft_survey_reason reason)
{
    static _Atomic uint64_t limits_due_ns;
    haft_store_start *const start = own;
    if (!start)
        return 0;
    const int error = errno;
    const uint64_t ns = haft_nanoseconds(CLOCK_MONOTONIC);
    if (ns >= haft_peek(&limits_due_ns)) {
        haft_poke(&limits_due_ns, ns + LIMITS_INTERVAL_NS);
        record_own_limits(start);
    }
    const int self = haft_open("/proc/thread-self", O_DIRECTORY);
    const haft_resident_sample now = record_sample(start, self, "status");
    /* A haft run makes the routine surveys from outside, on another core, as long as it can. */
    if (reason != HAFT_SURVEY_ROUTINE || !start->resident.watched_at ||
        haft_resident_bytes(now) / 2 > start->resident.surveyed)
        haft_survey_if_due(&start->resident, self, now, reason);
    haft_close(self);
    errno = error;
    return haft_sample_bytes(haft_peek(&start->vitals.resident));
}

haft_resident *haft_own_resident(void)
{
    haft_store_start *const start = own;
    return start ? &start->resident : &while_without_file;
}

void haft_vitals_begin(haft_store_start *start)
{
    const haft_resident *const before = haft_own_resident();
    haft_resident *const after = start ? &start->resident : &while_without_file;
    after->heap_bound = before->heap_bound;
    after->counted_shared = before->counted_shared;
    after->in_slabs = before->in_slabs;
    after->in_guarded = before->in_guarded;
    after->other_malloc = before->other_malloc;
    own = NULL;
    if (!start) {
        haft_survey_reset();
        return;
    }
    haft_vitals *const vitals = &start->vitals;
    start->header.process_group = getpgrp();
    struct sysinfo host = {0};
    sysinfo(&host);
    vitals->kernel = this_kernel();
    vitals->pid_space = this_pid_space();
    vitals->start_ticks = read_fact(AT_FDCWD, "/proc/self/stat", HAFT_PROCESS_START_TICKS);
    vitals->limits[HAFT_LIMIT_HOST] = (uint64_t)host.totalram * host.mem_unit;
    find_cgroup(vitals);
    haft_poke(&vitals->oom_kills, count_oom_kills(vitals));
    own = start;
    haft_vitals_sample_self(0);
    if (haft_process_is_forked(start->header.pid))
        start->resident.inherited = vitals->private_resident;
}

uint64_t haft_vitals_interval_ns(uint64_t elapsed)
{
    return haft_min(haft_max(elapsed / 32, TICK_NS), LONGEST_INTERVAL_NS);
}

void haft_store_sample_vitals(void)
{
    haft_store_start *const start = own;
    if (!start)
        return;
    /* Twice the interval leaves the work to haft run, where that takes samples too. */
    const uint64_t ns = haft_vitals_elapsed_ns(start);
    if (ns >= haft_sample_ns(haft_peek(&start->vitals.resident)) + 2 * haft_vitals_interval_ns(ns))
        haft_vitals_sample_self(0);
}

__attribute__((destructor)) static void note_exit(void)
{
    haft_vitals_survey_self(HAFT_SURVEY_LAST);
    haft_vitals_sample_self(HAFT_VITALS_EXITING);
}

bool haft_vitals_same_kernel(const haft_vitals *vitals)
{
    return vitals->kernel && vitals->kernel == this_kernel();
}

bool haft_vitals_same_pids(const haft_vitals *vitals)
{
    return haft_vitals_same_kernel(vitals) && vitals->start_ticks &&
           vitals->pid_space == this_pid_space();
}

int haft_vitals_open_process(const haft_store_start *start)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", (int)start->header.pid);
    const int folder = haft_vitals_same_pids(&start->vitals) ? haft_open(path, O_DIRECTORY) : -1;
    if (folder < 0 ||
        read_fact(folder, "stat", HAFT_PROCESS_START_TICKS) == start->vitals.start_ticks)
        return folder;
    haft_close(folder);
    return -1;
}

static bool sample_thread(haft_store_start *start, int thread, bool surveys)
{
    const haft_resident_sample now = record_sample(start, thread, "status");
    if (surveys && haft_resident_bytes(now)) {
        haft_survey_blocks(&start->resident, thread, now);
        haft_survey_if_due(&start->resident, thread, now, HAFT_SURVEY_ROUTINE);
    }
    return haft_resident_bytes(now);
}

static bool sample_any_thread(haft_store_start *start, int process, bool surveys)
{
    if (sample_thread(start, process, surveys))
        return true;
    DIR *const threads = fdopendir(haft_open_at(process, "task", O_DIRECTORY));
    bool sampled = false;
    for (const struct dirent *entry; threads && !sampled && (entry = readdir(threads));) {
        const int thread = haft_open_at(dirfd(threads), entry->d_name, O_DIRECTORY);
        sampled = sample_thread(start, thread, surveys);
        haft_close(thread);
    }
    if (threads)
        closedir(threads);
    return sampled;
}

bool haft_vitals_sample(haft_store_start *start, int process, bool surveys)
{
    const bool sampled = sample_any_thread(start, process, surveys);
    record_kills(start);
    return sampled;
}

bool haft_vitals_lock(int descriptor, int byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(descriptor, F_OFD_SETLK, &lock) == 0;
}

bool haft_vitals_is_locked(int descriptor, int byte)
{
    struct flock lock = {.l_type = F_RDLCK, .l_start = byte, .l_len = 1};
    return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
