/* Reads a process's memory and limits from /proc and from its cgroup. This runs inside malloc, so
 * it makes its system calls directly: a tool that wraps open or read may allocate, and both are
 * points at which a thread can be cancelled. */
#include "finding/record/vitals.h"

#include "base/common.h"
#include "finding/record/event_log_clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define TICK_NS (UINT64_C(1) << 24)
#define LONGEST_INTERVAL_NS (64 * TICK_NS) /* about a second */
#define PATH_SIZE sizeof(((haft_vitals *)NULL)->oom_file)

/* Enough for the lines that are wanted, and little enough for a small thread's stack. */
typedef char file_text[2048];

static haft_store_start *_Atomic own;

/* Reads on until @p last is in the text, which then has at least half its size of what came before.
 * Leaves "" if the file cannot be read. */
static const char *read_up_to(const char *last, int folder, const char *path, file_text text)
{
    const long descriptor = syscall(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC);
    text[0] = '\0';
    if (descriptor < 0)
        return text;
    const size_t full = sizeof(file_text) - 1;
    for (size_t kept = 0;; kept = full / 2) {
        const long got = syscall(SYS_read, descriptor, text + kept, full - kept);
        const size_t size = kept + (got < 0 ? 0 : (size_t)got);
        text[size] = '\0';
        if (size < full || strstr(text, last))
            break;
        memmove(text, text + full - full / 2, full / 2);
    }
    syscall(SYS_close, descriptor);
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
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

/* Field 22 of a process's "stat"; 0 if it has ended. Its name, field 2, may hold anything. */
static uint64_t start_ticks(int folder, const char *path)
{
    file_text text;
    const char *field = strrchr(read_text(folder, path, text), ')');
    if (!field || strncmp(field, ") Z", 3) == 0)
        return 0;
    for (int number = 2; field && number < 22; number++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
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
    read_text(AT_FDCWD, "/proc/self/cgroup", text);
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

static uint64_t elapsed_ns(const haft_store_start *start)
{
    const uint64_t ns = haft_log_nanoseconds(CLOCK_REALTIME);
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
    const uint64_t ns = elapsed_ns(start);
    haft_poke(&start->vitals.peak_resident, peak);
    haft_poke(&start->vitals.history[slot_of(ns)], sample_of(ns, resident));
    haft_poke(&start->vitals.resident, sample_of(ns, resident));
}

static bool record_sample(haft_store_start *start, int folder, const char *status_path)
{
    haft_vitals *const vitals = &start->vitals;
    const uint64_t kills = count_oom_kills(vitals);
    if (kills > haft_peek(&vitals->oom_kills)) {
        haft_poke(&vitals->oom_kill_ns, elapsed_ns(start));
        haft_poke(&vitals->oom_kills, kills);
    }
    file_text text;
    /* The user's groups come first, and there may be thousands. */
    read_up_to("\nVmStk:", folder, status_path, text);
    const uint64_t resident = 1024 * number_after(text, "\nVmRSS:");
    if (!resident)
        return false;
    haft_poke(&vitals->address_space, 1024 * number_after(text, "\nVmSize:"));
    haft_poke(&vitals->data, 1024 * number_after(text, "\nVmData:"));
    haft_poke(&vitals->private_resident, 1024 * number_after(text, "\nRssAnon:"));
    haft_vitals_record(start, resident, 1024 * number_after(text, "\nVmHWM:"));
    return true;
}

/* Samples the calling process, and adds @p flags. Returns its vitals, or NULL without a file. */
static haft_vitals *sample_self(uint32_t flags)
{
    haft_store_start *const start = own;
    if (!start)
        return NULL;
    const int error = errno;
    record_sample(start, AT_FDCWD, "/proc/self/status");
    errno = error;
    start->vitals.flags |= flags;
    return &start->vitals;
}

static void describe_self(haft_vitals *vitals)
{
    const int error = errno;
    struct sysinfo host = {0};
    sysinfo(&host);
    vitals->kernel = this_kernel();
    vitals->pid_space = this_pid_space();
    vitals->start_ticks = start_ticks(AT_FDCWD, "/proc/self/stat");
    vitals->limits[HAFT_LIMIT_ADDRESS_SPACE] = resource_limit(RLIMIT_AS);
    vitals->limits[HAFT_LIMIT_DATA] = resource_limit(RLIMIT_DATA);
    vitals->limits[HAFT_LIMIT_HOST] = (uint64_t)host.totalram * host.mem_unit;
    find_cgroup(vitals);
    haft_poke(&vitals->oom_kills, count_oom_kills(vitals));
    errno = error;
}

void haft_vitals_begin(haft_store_start *start)
{
    if (start)
        describe_self(&start->vitals);
    own = start;
    sample_self(0);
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
    const uint64_t ns = elapsed_ns(start);
    if (ns >= haft_sample_ns(haft_peek(&start->vitals.resident)) + 2 * haft_vitals_interval_ns(ns))
        sample_self(0);
}

uint64_t haft_store_resident_bytes(void)
{
    const haft_vitals *const vitals = sample_self(0);
    return vitals ? haft_sample_bytes(haft_peek(&vitals->resident)) : 0;
}

void haft_store_note_refusal(size_t bytes)
{
    haft_store_start *const start = own;
    if (start)
        haft_poke(&start->vitals.refused, sample_of(elapsed_ns(start), bytes));
    sample_self(0);
}

void haft_store_note_abort(void)
{
    sample_self(HAFT_VITALS_ABORTED);
}

__attribute__((destructor)) static void note_exit(void)
{
    sample_self(HAFT_VITALS_EXITING);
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
    const int folder =
        haft_vitals_same_pids(&start->vitals) ? open(path, O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0 || start_ticks(folder, "stat") == start->vitals.start_ticks)
        return folder;
    close(folder);
    return -1;
}

bool haft_vitals_sample(haft_store_start *start, int process)
{
    return record_sample(start, process, "status");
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
