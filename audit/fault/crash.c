/* A process that has crashed may be damaged in any way, and may hold any lock. So each step of the
 * explanation is an attempt, which is given up if it faults or takes too long. */
#include "audit/fault/crash.h"

#include "audit/fault/cause.h"
#include "audit/fault/masks.h"
#include "audit/fault/stacks.h"
#include "audit/hook/hook.h"
#include "audit/hook/names.h"
#include "audit/python.h"
#include "audit/start.h"
#include "base/launcher.h"
#include "base/pages.h"
#include "base/section.h"
#include "finding/record/vitals.h"
#include "trmem/poison.h"

#include <errno.h>
#include <setjmp.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LEAST_DEPTH = 32, /* a crash inside MPI may lie twenty frames below the program's line */
    HANDLERS_STACK = 256 << 10,
    NESTING_LIMIT = 8,
    SPARE_SIZE = 2 << 20,
    PATIENCE_SECONDS = 3,
};

typedef struct crash {
    audit_fault fault;
    bool is_certain; /* otherwise the process may yet live on */
    haft_site_id site;
    audit_cause cause;
} crash;

/* The faults whose handlers may still be running, the outermost first. A handler may cause faults
 * of its own, as the JVM's does while it writes its report. */
static HAFT_THREAD_LOCAL struct {
    struct handled {
        audit_fault fault;
        const ucontext_t *context; /* in the signal's frame, below which the handler runs */
    } each[NESTING_LIMIT];
    size_t count;
    const void *back; /* where handlers return to */
} passed_on;

static HAFT_THREAD_LOCAL sigjmp_buf *way_out;

/* Each names a process, so that a forked child starts afresh. */
static _Atomic pid_t saving, saved, gave_up;
static pid_t first_process;

/* Room for the explanation under ulimit -v, since an endless recursion may have used up the rest.
 */
static _Atomic(void *) spare;

void (*audit_before_immediate_exit)(int status);
int audit_quick_exit_status;

static uint32_t depth(void)
{
    return (uint32_t)haft_max(audit_stack_depth(), LEAST_DEPTH);
}

static void find_instruction(crash *it)
{
    it->site = audit_native_site(it->fault.at, 1);
}

/* After a call to nowhere the line of interest is the caller's. */
static void find_stack(crash *it)
{
    audit_registers at = it->fault.at;
    if (it->fault.access == AUDIT_ACCESS_JUMP) {
        at.pc = (at.link ?: *(const char *const *)at.sp) - 1;
        at.sp += at.link ? 0 : sizeof at.pc;
        at.link = NULL;
        if (!*haft_module_at(at.pc)->path)
            return;
    }
    it->site = audit_native_site(at, depth());
}

static void find_python_frames(crash *it)
{
    it->site = audit_python_site(it->site, depth());
}

static void find_cause(crash *it)
{
    audit_cause_find(&it->fault, &it->cause);
}

static void find_block(crash *it)
{
    if (it->cause.may_be_in_heap && audit_cause_in_heap)
        audit_cause_in_heap(&it->fault, &it->cause);
}

/* store_format.h describes the record. A write in or beside a block is a finding about that block.
 */
static void save(crash *it)
{
    const audit_cause *const cause = &it->cause;
    const bool wrote = it->fault.access == AUDIT_ACCESS_WRITE;
    const bool is_of_block =
        wrote && cause->created && strcmp(cause->problem, "invalid-write") != 0;
    const haft_site *const site = haft_site_get(it->site);
    const haft_clue access = {.role = strcmp(cause->problem, "stack-overflow") == 0 ? "overflowed"
                                      : wrote                                       ? "written"
                                                                                    : "read",
                              .site = site};
    const haft_clue wanted[] = {{.role = "crashed", .site = site},
                                is_of_block ? (haft_clue){0} : access,
                                haft_clue_at("created", cause->created),
                                haft_clue_at("freed", cause->freed),
                                is_of_block ? access : (haft_clue){0}};
    haft_clue clues[HAFT_COUNT_OF(wanted)];
    uint32_t count = 0;
    for (size_t i = 0; i < (*cause->problem ? HAFT_COUNT_OF(wanted) : 1); i++)
        if (wanted[i].site)
            clues[count++] = wanted[i];
    haft_store_in_case_of_death(&(haft_finding){HAFT_CRASH, cause->problem, cause->detail, 1,
                                                (uint64_t)it->fault.number, clues, count});
    haft_vitals_sample_self(it->is_certain ? HAFT_VITALS_CRASHED : 0);
    haft_store_flush();
}

void audit_crash_check_nesting(void)
{
    if (way_out)
        siglongjmp(*way_out, 1);
}

static void attempt(void (*step)(crash *it), crash *it, int timer)
{
    sigjmp_buf back;
    if (!sigsetjmp(back, false)) {
        way_out = &back;
        syscall(SYS_timer_settime, timer, 0,
                &(struct itimerspec){.it_value.tv_sec = PATIENCE_SECONDS}, NULL);
        audit_mask_swap(~(AUDIT_BIT(SIGSEGV) | AUDIT_BIT(SIGBUS)));
        step(it);
    }
    syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){0}, NULL);
    audit_mask_swap(UINT64_MAX);
    way_out = NULL;
}

static void explain(crash *it)
{
    static void (*const steps[])(crash *) = {find_instruction, find_stack, find_python_frames,
                                             find_cause,       find_block, save};
    struct sigevent alarm = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGBUS};
    alarm._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    int timer = -1;
    syscall(SYS_timer_create, CLOCK_MONOTONIC, &alarm, &timer);
    /* If this is not the signal stack, another signal would overwrite the frame that lies there. */
    stack_t signal_stack;
    const bool disabled = sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &signal_stack) == 0;
    for (size_t step = 0; step < HAFT_COUNT_OF(steps); step++)
        attempt(steps[step], it, timer);
    if (disabled)
        sigaltstack(&signal_stack, NULL);
    syscall(SYS_timer_delete, timer);
}

/* Without haft the process would be gone, so no other thread may end it meanwhile. */
static void await_other_thread(void)
{
    for (int left = 1000 * PATIENCE_SECONDS; saving && saving == getpid() && left; left--)
        haft_sleep(1000000);
}

/* Shells and timeout repeat the signal of their child, and a test may fork just to see an abort. */
static bool is_of_interest(const audit_fault *fault, bool is_certain)
{
    const bool was_sent = audit_fault_was_sent(fault);
    if (audit_is_bare_child() || (was_sent && gave_up == getpid()))
        return false;
    if ((!was_sent && (fault->number == SIGSEGV || fault->number == SIGBUS)) ||
        haft_vitals_sample_self(0))
        return true;
    return is_certain && getpid() == first_process &&
           haft_role_of(program_invocation_name) == HAFT_ROLE_PROGRAM;
}

static void record(const audit_fault *fault, bool is_certain)
{
    const pid_t self = getpid();
    if (is_certain && !audit_is_bare_child())
        haft_pages_unmap(atomic_exchange(&spare, NULL), SPARE_SIZE);
    if (saved == self || !is_of_interest(fault, is_certain))
        return;
    if (atomic_exchange(&saving, self) == self) {
        await_other_thread();
        return;
    }
    explain(&(crash){*fault, is_certain, .cause.problem = ""});
    saved = is_certain ? self : 0;
    saving = 0;
}

static audit_fault fault_of(const audit_signal *signal)
{
    const siginfo_t *const info = signal->info;
    audit_fault fault = {signal->number, info->si_code, .at = audit_signal_registers(signal)};
    fault.address =
        audit_fault_was_sent(&fault) ? (uintptr_t)info->si_pid : (uintptr_t)info->si_addr;
    if (!audit_fault_was_sent(&fault) && (fault.number == SIGSEGV || fault.number == SIGBUS))
        fault.access = audit_signal_access(signal);
    fault.holds_poison = audit_signal_holds(signal, HAFT_POISON_WORD);
    return fault;
}

/* A later signal may interrupt the same instruction, and put its frame in the same place. So a
 * fault's frame is marked in `uc_link`, which the kernel clears in each frame and never reads. */
static bool frame_is_intact(const struct handled *it)
{
    return haft_is_readable((uintptr_t)&it->context->uc_link) &&
           it->context->uc_link == it->context;
}

/* Whether @p sp lies on the same stack as that frame: the signal stack, or the ordinary one. */
static bool shares_stack(const struct handled *it, uintptr_t sp)
{
    const stack_t *const stack = &it->context->uc_stack;
    const uintptr_t base = (uintptr_t)stack->ss_sp;
    return (sp - base < stack->ss_size) == ((uintptr_t)it->context - base < stack->ss_size);
}

/* The outermost fault within whose handler code with these registers runs, or NULL. A jump out of a
 * handler goes unseen, so only the stack can tell. */
static const audit_fault *fault_being_handled(audit_registers at)
{
    if (!passed_on.count || haft_lock_any_held())
        return NULL;
    const haft_return_point *frames[HAFT_STACK_LIMIT];
    const uint32_t count = haft_site_stack(audit_native_site(at, HAFT_STACK_LIMIT), frames).count;
    uint32_t innermost = 0;
    while (innermost < count && frames[innermost]->address != passed_on.back)
        innermost++;
    for (uint32_t i = count; i-- > innermost;) {
        if (frames[i]->address != passed_on.back)
            continue;
        const bool knows_interrupted = i + 1 < count && frames[i]->rule.from_signal;
        for (size_t each = passed_on.count; each-- > 0;) {
            const struct handled *const it = &passed_on.each[each];
            if ((knows_interrupted ? frames[i + 1]->address == it->fault.at.pc + 1
                                   : (uintptr_t)it->context - at.sp < HANDLERS_STACK) &&
                frame_is_intact(it) && (i != innermost || shares_stack(it, at.sp)))
                return &it->fault;
        }
    }
    return NULL;
}

/* The fault whose handler led to @p fault, or else that itself. A handler that returns after it has
 * raised the signal again gets it at the place of the first. */
static const audit_fault *origin_of(const audit_fault *fault)
{
    for (size_t each = 0; each < passed_on.count && audit_fault_was_sent(fault); each++)
        if (passed_on.each[each].fault.at.pc == fault->at.pc &&
            passed_on.each[each].fault.at.sp == fault->at.sp)
            return &passed_on.each[each].fault;
    return fault_being_handled(fault->at) ?: fault;
}

void audit_crash_now(const audit_signal *signal)
{
    const audit_fault fault = fault_of(signal);
    record(origin_of(&fault), true);
}

static void remember(const audit_fault *fault, ucontext_t *context, ptrdiff_t distance)
{
    context->uc_link = (ucontext_t *)((char *)context + distance); /* where it will be */
    size_t count = passed_on.count;
    while (count && (uintptr_t)passed_on.each[count - 1].context - fault->at.sp >= HANDLERS_STACK)
        count--;
    /* So many are rather ever deeper calls, with no handler between. */
    if (count == NESTING_LIMIT)
        memmove(passed_on.each, passed_on.each + 1, --count * sizeof *passed_on.each);
    passed_on.each[count] = (struct handled){*fault, context->uc_link};
    passed_on.count = count + 1;
}

/* These print a backtrace and die. That can take seconds, in which the launcher may kill this rank
 * because another has crashed too. */
static bool never_recovers(const void *handler)
{
    static const char *const libraries[] = {"libucs.so*", "libopen-pal.so*", "libgfortran*.so*",
                                            NULL};
    haft_loaded module;
    return haft_loader_find(handler, &module) && audit_matches_any(module.name, libraries);
}

void audit_crash_passed_on(const audit_signal *signal, const void *handler, const void *back,
                           ptrdiff_t distance)
{
    const audit_fault fault = fault_of(signal);
    const bool was_sent = audit_fault_was_sent(&fault);
    const audit_fault origin = *(was_sent ? origin_of(&fault) : &fault);
    if (origin.code == fault.code && origin.number == fault.number)
        remember(&fault, signal->context, distance);
    passed_on.back = back;
    /* If the handler returns, abort goes on to end the process in a way that haft does not see. */
    const bool is_abort = fault.number == SIGABRT && (pid_t)fault.address == getpid();
    const bool is_certain = (!was_sent || is_abort) && never_recovers(handler);
    if (is_certain || is_abort)
        record(&origin, is_certain);
}

static void record_if_in_handler(void *registers)
{
    const audit_fault *const fault = fault_being_handled(*(const audit_registers *)registers);
    if (fault)
        record(fault, true);
}

__attribute__((noinline)) static void end_any_handler(void)
{
    const int saved_errno = errno;
    if (passed_on.count) {
        const haft_caller caller = HAFT_CALLER;
        audit_registers at = {(const char *)caller.return_address - 1, caller.sp, caller.fp, NULL};
        const audit_mask mask = audit_mask_swap(UINT64_MAX);
        audit_on_own_stack(record_if_in_handler, &at);
        audit_mask_swap(mask);
    }
    errno = saved_errno;
}

void audit_crash_giving_up(void)
{
    end_any_handler();
    if (!audit_is_bare_child())
        gave_up = getpid();
}

static bool is_termination(int number)
{
    return number == SIGKILL || number == SIGTERM || number == SIGINT || number == SIGQUIT;
}

/* haft's handler would see the signal of a crash, but perhaps in another thread. */
void audit_crash_signalling(int number)
{
    if (is_termination(number) || number == SIGSEGV || number == SIGBUS || number == SIGFPE ||
        number == SIGILL || number == SIGABRT)
        end_any_handler();
}

static int (*real_raise)(int);

static int wrap_raise(int number)
{
    if (is_termination(number))
        end_any_handler();
    return real_raise(number);
}

static void before_exit(int status)
{
    if (status & 0xff)
        audit_crash_giving_up();
    await_other_thread();
}

void (*audit_real_exit)(int);
#define real_exit audit_real_exit
static void (*real__exit)(int), (*real__Exit)(int), (*real_quick_exit)(int);

static void wrap_exit(int status)
{
    before_exit(status);
    real_exit(status);
}

static void wrap_quick_exit(int status)
{
    before_exit(status);
    audit_quick_exit_status = status;
    real_quick_exit(status);
}

static void wrap__exit(int status)
{
    before_exit(status);
    if (audit_before_immediate_exit)
        audit_before_immediate_exit(status);
    real__exit(status);
}
#define wrap__Exit wrap__exit

void audit_crash_start(void)
{
    static const audit_hook hooks[] = {AUDIT_HOOK(exit), AUDIT_HOOK(_exit), AUDIT_HOOK(_Exit),
                                       AUDIT_HOOK(quick_exit), AUDIT_HOOK(raise)};
    first_process = getpid();
    if (haft_address_space_limit() != UINT64_MAX)
        spare = haft_pages_reserve(SPARE_SIZE, 0);
    audit_hook_c_library(hooks, HAFT_COUNT_OF(hooks));
}
