/* The kernel's side of watch.h: a perf event for each of the processor's watchpoints, and two for
 * ticks. Each raises SIGTRAP in the thread that caused it. They hold in the thread that opens them
 * and in all that it then starts, but not after a fork or an exec. The caller serialises. */
#ifndef HAFT_AUDIT_FAULT_PERF_H
#define HAFT_AUDIT_FAULT_PERF_H

#include "base/common.h"

#include <signal.h>

#define AUDIT_WATCHPOINTS 4

/* Of one thread's processor time. A tick comes only in the program's code, so it interrupts no
 * system call. */
#define AUDIT_TICK_NANOSECONDS 2000000

/* Opens them all, switched off. Returns NULL, or why that cannot be done. */
const char *audit_perf_open(void);

/* Closes the descriptors that the program has not taken over. */
void audit_perf_close(void);

/* These return false if the event is gone, as when the program has closed its descriptor. */
bool audit_perf_watch(uint32_t watchpoint, const void *start, uint32_t length, bool only_stores);
bool audit_perf_unwatch(uint32_t watchpoint);
bool audit_perf_set_ticking(bool ticking);

/* The second tick; 0 stops it. Other threads keep the period that it had when they began. */
bool audit_perf_set_quick_tick(uint64_t nanoseconds);

typedef enum audit_trap {
    AUDIT_TRAP_OTHER, /* not from these events */
    AUDIT_TRAP_LATE,  /* it was blocked, so the thread is no longer where it arose */
    AUDIT_TRAP_TICK,
    AUDIT_TRAP_HIT, /* `si_addr` is the start of what was watched */
} audit_trap;

audit_trap audit_perf_trap(const siginfo_t *info);

#endif
