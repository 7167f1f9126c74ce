/* Opens and steers the perf events. */
#include "audit/fault/perf.h"

#include "base/io.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    TICK = AUDIT_WATCHPOINTS,
    QUICK_TICK,
    EVENT_COUNT,
    TRAP_OF_PERF = 6, /* TRAP_PERF, which the C library's headers may lack */
    /* The descriptors go near here, so that the program's own get their usual numbers. */
    HIGH_DESCRIPTOR = 1024,
};

/* Comes back with each signal, and tells it from those of the program's own events. */
#define MARK UINT64_C(0x6861667477617463)

static struct event {
    int descriptor; /* 0 if it is not open */
    uint64_t id;    /* the kernel's */
} events[EVENT_COUNT];

static bool control(uint32_t event, unsigned long request, const void *argument)
{
    return events[event].descriptor &&
           syscall(SYS_ioctl, events[event].descriptor, request, argument) == 0;
}

static struct perf_event_attr attributes_of(uint32_t type)
{
    return (struct perf_event_attr){
        .type = type,
        .size = sizeof(struct perf_event_attr),
        .inherit = true,
        .exclude_kernel = true,
        .exclude_hv = true,
#ifdef PERF_ATTR_SIZE_VER7
        .inherit_thread = true,
        .remove_on_exec = true,
        .sigtrap = true,
        .sig_data = MARK,
#endif
    };
}

static struct perf_event_attr watchpoint_on(const void *start, uint32_t length, bool only_stores)
{
    struct perf_event_attr attributes = attributes_of(PERF_TYPE_BREAKPOINT);
    attributes.bp_type = only_stores ? HW_BREAKPOINT_W : HW_BREAKPOINT_RW;
    attributes.bp_addr = (uintptr_t)start;
    attributes.bp_len = length;
    attributes.sample_period = 1;
    return attributes;
}

static bool open_event(uint32_t event, struct perf_event_attr attributes)
{
    attributes.disabled = true;
    const int low = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (low < 0)
        return false;
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    const uint64_t least = haft_max(haft_min(files.rlim_cur, HIGH_DESCRIPTOR), 64) - 32;
    const int high = (int)syscall(SYS_fcntl, low, F_DUPFD_CLOEXEC, least);
    haft_close(low);
    events[event].descriptor = high < 0 ? 0 : high;
    if (high < 0)
        errno = EMFILE;
    return control(event, PERF_EVENT_IOC_ID, &events[event].id);
}

/* Before Linux 5.18 such a signal kills a thread that blocks it, as the C library at times does. */
static bool kernel_is_new_enough(void)
{
    struct utsname system;
    char *rest = NULL;
    const long major = uname(&system) == 0 ? strtol(system.release, &rest, 10) : 0;
    return major > 5 || (major == 5 && strtol(rest + 1, NULL, 10) >= 18);
}

/* A debugger would stop at each of these signals. */
static bool is_traced(void)
{
    char status[512] = "";
    const int file = haft_open("/proc/self/status", O_RDONLY);
    haft_read(file, status, sizeof status - 1, 0);
    haft_close(file);
    return strstr(status, "TracerPid:") && !strstr(status, "TracerPid:\t0\n");
}

const char *audit_perf_open(void)
{
#if !defined(__x86_64__)
    return "haft uses hardware watchpoints only on x86-64";
#elif !defined(PERF_ATTR_SIZE_VER7)
    return "haft was built with headers from before Linux 5.13, which lack what watchpoints need";
#endif
    if (!kernel_is_new_enough())
        return "hardware watchpoints need Linux 5.18";
    if (is_traced())
        return "a debugger or tracer is attached, which haft's watchpoints would disturb";
    struct perf_event_attr tick = attributes_of(PERF_TYPE_SOFTWARE);
    tick.config = PERF_COUNT_SW_TASK_CLOCK;
    tick.sample_period = AUDIT_TICK_NANOSECONDS;
    bool opened = true;
    for (uint32_t event = 0; event < EVENT_COUNT && opened; event++)
        opened = open_event(event, event >= TICK ? tick : watchpoint_on(events, 1, true));
    if (opened)
        return NULL;
    const int error = errno;
    audit_perf_close();
    return error == EACCES || error == EPERM
               ? "the system refuses hardware watchpoints; see kernel.perf_event_paranoid, and a "
                 "container's rule for perf_event_open"
           : error == EMFILE ? "no file descriptors are left for hardware watchpoints"
                             : "the system has no hardware watchpoints to spare";
}

void audit_perf_close(void)
{
    for (uint32_t event = 0; event < EVENT_COUNT; event++) {
        uint64_t id = 0;
        if (control(event, PERF_EVENT_IOC_ID, &id) && id == events[event].id)
            haft_close(events[event].descriptor);
        events[event].descriptor = 0;
    }
}

bool audit_perf_watch(uint32_t watchpoint, const void *start, uint32_t length, bool only_stores)
{
    const struct perf_event_attr attributes = watchpoint_on(start, length, only_stores);
    return control(watchpoint, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attributes);
}

bool audit_perf_unwatch(uint32_t watchpoint)
{
    return control(watchpoint, PERF_EVENT_IOC_DISABLE, NULL);
}

bool audit_perf_set_ticking(bool ticking)
{
    return control(TICK, ticking ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, NULL);
}

bool audit_perf_set_quick_tick(uint64_t nanoseconds)
{
    return nanoseconds ? control(QUICK_TICK, PERF_EVENT_IOC_PERIOD, &nanoseconds) &&
                             control(QUICK_TICK, PERF_EVENT_IOC_ENABLE, NULL)
                       : control(QUICK_TICK, PERF_EVENT_IOC_DISABLE, NULL);
}

audit_trap audit_perf_trap(const siginfo_t *info)
{
    /* The kernel's fields after `si_addr`, which the C library does not name. */
    struct {
        uint64_t data;
        uint32_t type, is_late;
    } perf;
    memcpy(&perf, (const char *)info + offsetof(siginfo_t, si_addr) + sizeof(void *), sizeof perf);
    return info->si_code != TRAP_OF_PERF || perf.data != MARK ? AUDIT_TRAP_OTHER
           : perf.is_late & 1                                 ? AUDIT_TRAP_LATE
           : perf.type == PERF_TYPE_BREAKPOINT                ? AUDIT_TRAP_HIT
                                                              : AUDIT_TRAP_TICK;
}
