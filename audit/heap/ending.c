/* The end of a process whose heap is traced: the last check of guards, and the leak check.
 *
 * Without haft the process would be gone by now, so nothing may come of the time that this takes.
 * It runs after every other exit handler, with the output written, all signals blocked and the
 * other threads stopped for good; and on a stack of its own, since the program's may be a small
 * one. */
#include "audit/fault/crash.h"
#include "audit/fault/own_code.h"
#include "audit/fault/stacks.h"
#include "audit/heap/blame.h"
#include "audit/heap/blocks.h"
#include "audit/heap/mappings.h"
#include "audit/heap/next.h"
#include "audit/heap/start.h"
#include "audit/hook/hook.h"
#include "audit/memory/context.h"
#include "audit/memory/resident.h"
#include "audit/memory/search.h"
#include "audit/memory/space.h"
#include "audit/start.h"
#include "base/section.h"
#include "finding/record/handover.h"
#include "finding/record/vitals.h"
#include "finding/report.h"
#include "trmem/traced.h"

#include <errno.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STACK_SIZE = 256 << 10
};

/* glibc's heap for each further arena is aligned to this, and no larger. */
#define ARENA_SIZE ((uintptr_t)64 << 20)

/* Such a heap starts with its arena, the heap before it, its size, and its writable size. */
static uintptr_t skip_arenas(uintptr_t start, uintptr_t end)
{
    while (start < end && start % ARENA_SIZE == 0 &&
           !audit_space_bytes_from(&audit_host_memory, (const void *)start)) {
        const uintptr_t *const words = (const uintptr_t *)start;
        if (!words[0] || !words[2] || words[2] > words[3] || words[3] > ARENA_SIZE ||
            words[3] % haft_page_size())
            break;
        start += words[3];
    }
    return start;
}

static uintptr_t end_of_executable(void)
{
    const audit_elf executable = audit_elf_at((const void *)getauxval(AT_ENTRY));
    uintptr_t end = 0;
    for (size_t i = 0; i < executable.segment_count; i++)
        end = haft_max(end, executable.base + executable.segments[i].p_vaddr +
                                executable.segments[i].p_memsz);
    return end;
}

/* With sampling, or another allocator, the untraced blocks are among its free memory, so all of
 * that is searched. */
static void leave_out_glibcs_heap(audit_mapping *mapping)
{
    if (!audit_all_blocks_known() || mapping->permissions[1] != 'w')
        return;
    if (!*mapping->name)
        mapping->start = skip_arenas(mapping->start, mapping->end);
    else if (strcmp(mapping->name, "[heap]") == 0 && !audit_program_moved_the_break())
        mapping->end = haft_min(mapping->end, end_of_executable()); /* whose data can share it */
}

static struct {
    pid_t process; /* whose memory this is; a child of vfork has another id */
    bool is_forked;
    void *gap; /* says that there was no leak check, until it is withdrawn */
    int status;
    audit_thread self;
    audit_threads threads;
    ucontext_t programs, own;
} ending;

/* Whether the process has only been one of a job script's tools, such as sed. What those lose fails
 * nothing, and a script may run thousands, which should not each leave a file. */
static bool is_idle_tool(void)
{
    return audit_heap.is_helper && !audit_has_own_code() && !audit_python_is_present() &&
           !haft_store_header_get(false);
}

static void check_leaks(bool threads_listed)
{
    haft_leaks lost = {0};
    const audit_allocator allocator = {leave_out_glibcs_heap, audit_untraced_each};
    if (threads_listed && audit_find_lost(&lost, &ending.threads, &allocator))
        audit_report_lost(&lost);
    else
        haft_store_unchecked(audit_heap.is_helper ? HAFT_GAP_PARTIAL : HAFT_GAP_WHOLE, AUDIT_LEAKS,
                             "%s lacked /proc, a free file descriptor or memory for the check",
                             program_invocation_short_name);
}

static void check(void)
{
    const bool listed = audit_threads_stop(&ending.self, &ending.threads);
    if (listed && !ending.threads.unstopped)
        haft_loader_go_unlocked();
    audit_heap_self.is_last = true;
    audit_heap_self.until_sample = 0;
    audit_heap.sees_every_free = true;
    audit_survive_faults(ending.status);

    const uint64_t earlier_findings = haft_finding_count();
    haft_traced_validate(HAFT_SITE_UNKNOWN);
    haft_totals_step();
    if (!is_idle_tool())
        check_leaks(listed);
    haft_vitals_survey_self(HAFT_SURVEY_LAST); /* the check may have made the peak */
    haft_store_withdraw(ending.gap);
    haft_report_repeats();
    haft_report_end(NULL, haft_finding_count() > earlier_findings);
    /* What is left of exit would take locks that a stopped thread may hold. */
    if (ending.threads.stopped)
        syscall(SYS_exit_group, ending.status);
}

static void expect_check(void)
{
    if (!audit_heap.is_helper && haft_store_header_get(false))
        ending.gap = haft_store_unchecked(HAFT_GAP_WHOLE_AT_EXIT, AUDIT_LEAKS,
                                          "%s ended in a way that left no time for the check",
                                          program_invocation_short_name);
}

/* The program's part of the stack begins at @p sp. */
static void end(int status, uintptr_t sp)
{
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    if (!audit_heap_enter()) /* and never left, so that there is no second check */
        return;
    if (audit_parent_withheld_pages()) {
        haft_store_unchecked(HAFT_GAP_PARTIAL, AUDIT_LEAKS " in a forked child",
                             "its parent kept pages from it with MADV_DONTFORK");
        return;
    }
    if (ending.is_forked)
        expect_check();
    ending.status = status;
    ending.self = (audit_thread){.sp = sp, .registers = &ending.programs};
    sigaltstack(NULL, &ending.programs.uc_stack);
    getcontext(&ending.own);
    ending.own.uc_stack = (stack_t){.ss_sp = haft_pages_map(STACK_SIZE, 0), .ss_size = STACK_SIZE};
    ending.own.uc_link = &ending.programs;
    if (!ending.own.uc_stack.ss_sp)
        return;
    makecontext(&ending.own, check, 0);
    swapcontext(&ending.programs, &ending.own);
}

/* The frames of exit and its handlers lie where the program's deepest calls once were, and have
 * not overwritten all that those left. The registers of exit's caller are saved next to the address
 * at which exit will be returned to. */
static uintptr_t stack_before_exit(uintptr_t *frame)
{
    enum {
        SAVED_REGISTERS = 6,
        FARTHEST = 64
    };
    const audit_elf libc = audit_elf_at((const void *)audit_next.__register_atfork);
    const audit_symbol *const symbol = audit_elf_find(&libc, "exit");
    if (!symbol)
        return (uintptr_t)frame;
    const uintptr_t start = (uintptr_t)audit_real_exit ?: libc.base + symbol->st_value;
    for (size_t i = SAVED_REGISTERS; i < FARTHEST; i++) {
        if (frame[i] - start - 1 >= symbol->st_size)
            continue;
#ifdef __x86_64__
        /* exit's own frame is one word: the frame pointer, or padding with a stale value. */
        const haft_return_point *const in_exit = haft_return_point_at((const void *)frame[i]);
        if (in_exit && in_exit->rule.fp.base == HAFT_UNWIND_UNCHANGED)
            frame[i + 1] = 0;
#endif
        return (uintptr_t)&frame[i - SAVED_REGISTERS];
    }
    return (uintptr_t)frame;
}

static void end_by_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != ending.process)
        return;
    fcloseall(); /* in glibc this closes nothing: it is the flush with which exit itself ends */
    end(status, stack_before_exit(__builtin_frame_address(0)));
    __asm__ volatile(""); /* no tail call: this frame is still needed */
}

/* The thread is about to give back its stack. */
static void note_resident_at_thread_end(void)
{
    if (!audit_heap_enter())
        return;
    audit_resident_before_fall(SIZE_MAX);
    audit_heap_leave();
}

/* This may run in a signal handler, so it takes no lock. A child of vfork has its parent's file. */
static void note_resident_at_end(int status)
{
    (void)status;
    if (getpid() == ending.process)
        haft_vitals_survey_self(HAFT_SURVEY_LAST);
}

/* A child that ends by _exit has usually only failed to exec, or done a worker's share. A program
 * that gives up by _exit has failed anyway, and may be in a signal handler. */
static void end_at_once(int status)
{
    __builtin_unwind_init(); /* saves the caller's registers in this frame */
    volatile uintptr_t lowest = (uintptr_t)&lowest;
    /* A thread that could not be stopped would have been gone by now. */
    while (ending.self.registers && !audit_heap_self.busy && getpid() == ending.process)
        haft_sleep(1000000000);
    if ((status & 0xff) == 0 && getpid() == ending.process && !ending.is_forked &&
        !audit_heap.is_helper)
        end(status, lowest);
    else
        note_resident_at_end(status);
}

/* quick_exit runs its handlers, of which haft's is the last, and then ends as _exit does. */
static void end_by_quick_exit(void)
{
    end_at_once(audit_quick_exit_status);
    _exit(audit_quick_exit_status);
}

void audit_heap_before_exec(void)
{
    note_resident_at_end(0);
    if (getpid() == ending.process && !haft_lock_any_held())
        haft_store_withdraw(ending.gap);
}

static void note_fork(void)
{
    ending = (__typeof__(ending)){.process = getpid(), .is_forked = true};
}

static void end_observed(int status, void *unused)
{
    (void)status, (void)unused;
    if (!haft_store_header_get(false) || !audit_heap_enter())
        return;
    haft_totals_step();
    haft_handover_exit();
    audit_heap_leave();
}

/* This runs before any library's constructor, so that end_by_exit is the last handler. */
static void begin(void)
{
    static haft_fork_hooks fork_hooks = {.rank = HAFT_RANK_CLIENT, .in_child = note_fork};
    audit_heap_start();
    if (ending.process || !audit_heap_enter())
        return;
    ending.process = getpid();
    haft_fork_watch(&fork_hooks);
    audit_before_thread_end = note_resident_at_thread_end;
    if (audit_heap.observes) {
        audit_before_immediate_exit = note_resident_at_end;
        haft_totals_step();
        audit_heap_leave();
        on_exit(end_observed, NULL);
        return;
    }
    haft_totals_step();
    expect_check();
    audit_heap_leave();
    audit_before_immediate_exit = end_at_once;
    on_exit(end_by_exit, NULL);
    at_quick_exit(end_by_quick_exit);
}
AUDIT_WATCH_LIBRARIES(begin);
