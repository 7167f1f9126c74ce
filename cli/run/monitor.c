/* Maps the start of each process's findings file, and writes its vitals there. Files are looked
 * for, and processes sampled, often at first and ever more rarely. So a short job is seen, and a
 * long one puts no load on a shared file system. */
#include "cli/run/monitor.h"

#include "base/io.h"
#include "cli/report/report.h"
#include "cli/run/child.h"
#include "cli/run/neighbours.h"
#include "cli/support/input.h"
#include "cli/support/text.h"
#include "finding/record/store.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

#define LONGEST_SEARCH_PAUSE_NS UINT64_C(60000000000)

/* A launcher that fails does not wait for the ranks that it has killed, nor a process for those
 * that it has spawned. */
enum {
    DYING_TRIES = 200,
    DYING_MICROSECONDS = 10000,
};

typedef struct monitored {
    haft_store_start *start; /* mapped */
    int folder;              /* in /proc */
    int pidfd;               /* -1 where the kernel has none */
} monitored;

/* PIDFD_GET_INFO, which gives the status of any process that has been waited for, from Linux 6.15
 * on. Few systems have its header yet. */
typedef struct exit_query {
    uint64_t mask;
    uint32_t other_fields[13];
    int32_t wait_status;
} exit_query;

#define EXIT_QUERY _IOWR(0xFF, 11, exit_query)
#define EXIT_QUERY_MASK 8U

/* Even a page that a file has already may find no room when the disk is full, on a file system that
 * copies on write. SIGBUS would then end haft, and the job with it. So the page is given up. */
static void on_bus_error(int number, siginfo_t *fault, void *context)
{
    const size_t page = (size_t)getpagesize();
    if (fault->si_code > SI_USER &&
        mmap((void *)((uintptr_t)fault->si_addr & ~(page - 1)), page, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
        return;
    /* A process sent it, so it must wait to be passed on. */
    sigaddset(&((ucontext_t *)context)->uc_sigmask, number);
    syscall(SYS_rt_sigqueueinfo, getpid(), number, fault);
}

/* Call this before and after touching the mappings. */
static void catch_bus_errors(bool catches)
{
    static struct sigaction before;
    const struct sigaction handler = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    sigset_t bus;
    sigemptyset(&bus);
    sigaddset(&bus, SIGBUS);
    if (catches)
        sigaction(SIGBUS, &handler, &before);
    sigprocmask(catches ? SIG_UNBLOCK : SIG_BLOCK, &bus, NULL);
    if (!catches)
        sigaction(SIGBUS, &before, NULL);
}

static void record_status(haft_store_start *start, int wait_status)
{
    start->vitals.wait_status = wait_status;
    start->vitals.flags |= HAFT_VITALS_STATUS;
}

/* Returns false while there is more to learn of the process. */
static bool follow(const monitored *process)
{
    if (haft_vitals_sample(process->start, process->folder, true))
        return false;
    /* It has given up its memory; its folder goes once it has been waited for. */
    if (faccessat(process->folder, "stat", F_OK, 0) == 0)
        return false;
    exit_query query = {.mask = EXIT_QUERY_MASK};
    if (ioctl(process->pidfd, EXIT_QUERY, &query) == 0 && query.mask & EXIT_QUERY_MASK)
        record_status(process->start, query.wait_status);
    return true;
}

static void release(const monitored *process)
{
    munmap(process->start, sizeof *process->start);
    close(process->folder);
    close(process->pidfd);
}

int monitor_open_pidfd(pid_t process)
{
    return (int)syscall(SYS_pidfd_open, process, 0);
}

bool monitor_adopt(monitor *all, int descriptor)
{
    haft_store_start copy;
    if (pread(descriptor, &copy, sizeof copy, 0) != sizeof copy ||
        copy.header.length <= sizeof copy)
        return false;
    if (copy.header.header_size < sizeof copy || !haft_vitals_same_pids(&copy.vitals))
        return true;
    const monitored process = {
        .pidfd = monitor_open_pidfd(copy.header.pid),
        .folder = haft_vitals_open_process(&copy),
        .start = mmap(NULL, sizeof copy, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0),
    };
    const bool is_child = copy.header.pid == all->child;
    if (process.start == MAP_FAILED || (process.folder < 0 && !is_child)) {
        release(&process);
        return true;
    }
    if (is_child && haft_vitals_lock(descriptor, HAFT_LOCKED_BY_PARENT))
        process.start->vitals.flags |= HAFT_VITALS_PARENT;
    ARRAY_ADD(all->memory, all->processes, process);
    return true;
}

void monitor_forget(monitor *all, uint64_t process)
{
    for (size_t index = all->processes.count; index-- > 0;) {
        monitored *const each = &all->processes.items[index];
        if (each->start->header.process == process) {
            release(each);
            *each = all->processes.items[--all->processes.count];
        }
    }
}

/* Adopts the findings files that are not among the @p known yet. */
static void search(monitor *all, const run_folder *folder, map *known)
{
    arena scratch = {0};
    run_record listed = {0};
    if (folder->record.rank == NO_RANK)
        folder_list(&scratch, folder->path, &listed.files);
    else
        record_read(&scratch, folder->record.path, &listed);
    FOR_EACH (name, listed.files) {
        if (!text_ends_with(name, HAFT_STORE_SUFFIX) || map_has(&folder->older, name) ||
            map_has(known, name))
            continue;
        const int descriptor = open(arena_format(&scratch, "%s/%s", folder->path, name),
                                    O_RDWR | O_CLOEXEC | O_NONBLOCK);
        if (descriptor < 0 || monitor_adopt(all, descriptor))
            map_add(all->memory, known, name);
        close(descriptor);
    }
    arena_free(&scratch);
}

/* Every file on the host gets the peak, since any of them may be the last to be written. */
static void measure_host(monitor *all)
{
    arena scratch = {0};
    pid_list members = {0};
    FOR_EACH_AT (process, all->processes)
        ARRAY_ADD(&scratch, members, process->start->header.pid);
    if (!all->leaves_host_to_another)
        host_meter_sample(&all->meter, all->starters, members);
    FOR_EACH_AT (process, all->processes)
        process->start->resident.host_peak = all->meter.peak;
    arena_free(&scratch);
}

/* The child stays, since record_ends records its end. */
void monitor_sample(monitor *all)
{
    measure_host(all);
    size_t kept = 0;
    FOR_EACH_AT (process, all->processes) {
        if (follow(process) && process->start->header.pid != all->child)
            release(process);
        else
            all->processes.items[kept++] = *process;
    }
    all->processes.count = kept;
}

uint64_t monitor_peak_of_child(const struct rusage *used)
{
    /* The figure also covers the time before exec, when the child was a copy of this process. */
    struct rusage own;
    getrusage(RUSAGE_SELF, &own);
    return used->ru_maxrss > own.ru_maxrss ? (uint64_t)used->ru_maxrss * 1024 : 0;
}

void monitor_record_end(haft_store_start *start, int wait_status, uint64_t peak)
{
    haft_vitals_sample(start, -1, false);
    /* If the kernel saw more than the last sample did, the process grew until it died. */
    if (WIFSIGNALED(wait_status) && peak > start->vitals.peak_resident)
        haft_vitals_record(start, peak, peak);
    record_status(start, wait_status);
}

/* A process that uses neither MPI nor libhaft (phase 0), and outlives a command that succeeded, is
 * most likely a daemon. */
static bool is_worth_a_wait(const monitored *process, int childs_status)
{
    const uint32_t phase = process->start->header.phase;
    return phase != HAFT_STORE_FINISHED && (phase || childs_status);
}

static void record_ends(monitor *all, int wait_status, const struct rusage *used)
{
    int tries = DYING_TRIES;
    FOR_EACH_AT (process, all->processes) {
        process->start->resident.host_peak = all->meter.peak;
        if (process->start->header.pid == all->child)
            monitor_record_end(process->start, wait_status, monitor_peak_of_child(used));
        else
            while (!follow(process) && is_worth_a_wait(process, wait_status) && tries-- > 0)
                usleep(DYING_MICROSECONDS);
        release(process);
    }
}

int monitor_wait(const run_folder *folder, pid_t child, void (*on_input)(void *context),
                 void *context)
{
    monitor all = {.memory = folder->memory, .child = child};
    map known = {0};
    neighbours others = {.folder = folder->path};
    const uint64_t started_ns = haft_nanoseconds(CLOCK_MONOTONIC);
    uint64_t sample_due_ns = haft_vitals_interval_ns(0), search_due_ns = 0;
    struct rusage used;
    int status = 0;
    while (!child_has_ended(&status, &used)) {
        const uint64_t ns = haft_nanoseconds(CLOCK_MONOTONIC) - started_ns;
        if (ns >= sample_due_ns) {
            catch_bus_errors(true);
            if (ns >= search_due_ns) {
                search(&all, folder, &known);
                search_due_ns = ns + haft_min(ns / 8, LONGEST_SEARCH_PAUSE_NS);
            }
            all.starters = neighbours_to_measure(&others);
            all.leaves_host_to_another = !all.starters.count;
            monitor_sample(&all);
            catch_bus_errors(false);
            sample_due_ns = ns + haft_vitals_interval_ns(ns);
        }
        const uint64_t pause_ns = sample_due_ns - ns;
        const struct timespec pause = {(time_t)(pause_ns / SECOND_NS),
                                       (long)(pause_ns % SECOND_NS)};
        if (signals_take(&pause, WIFSTOPPED(status)) == SIGIO)
            on_input(context);
    }
    neighbours_leave(&others);
    catch_bus_errors(true);
    search(&all, folder, &known);
    record_ends(&all, status, &used);
    catch_bus_errors(false);
    host_meter_free(&all.meter);
    return status;
}
