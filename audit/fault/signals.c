/* haft's handler, and the three ways out of it: back to the interrupted code, into the program's
 * handler, or to the end of the process. */
#include "audit/fault/signals.h"

#include "audit/fault/crash.h"
#include "audit/fault/frame.h"
#include "audit/fault/stacks.h"
#include "audit/hook/hook.h"
#include "base/options.h"
#include "base/pages.h"
#include "valgrind/annotate.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CLAIMANT_LIMIT = 2,
    FRAME_ALIGNMENT = 64, /* of the vector registers in it */
    BY_PERF_EVENT = 6,    /* TRAP_PERF, which older headers lack */
};

bool audit_signals_handled;
static _Atomic(audit_claimant *) claimants[NSIG][CLAIMANT_LIMIT];

void audit_signals_claim(int number, audit_claimant *claimant)
{
    for (size_t place = 0; place < CLAIMANT_LIMIT; place++) {
        audit_claimant *seen = NULL;
        if (atomic_compare_exchange_strong(&claimants[number][place], &seen, claimant) ||
            seen == claimant)
            return;
    }
}

/* One signal on its way. */
typedef struct delivery {
    audit_signal signal;
    char *frame;            /* NULL if another handler has called haft's as a function */
    const void *back;       /* where a handler returns to */
    ptrdiff_t distance;     /* by which the frame must move */
    audit_handler *handler; /* the program's, if that is to run */
    audit_mask mask;        /* for that */
} delivery;

static bool is_claimed(const audit_signal *signal)
{
    for (size_t place = 0; place < CLAIMANT_LIMIT; place++) {
        audit_claimant *const claimant = claimants[signal->number][place];
        if (claimant && claimant(signal))
            return true;
    }
    return false;
}

/* The kernel lets only the main thread pass a signal on to the process under its sender's name. */
static void send_again(const audit_signal *signal, bool to_this_thread)
{
    const pid_t process = getpid(), thread = (pid_t)syscall(SYS_gettid);
    if (!to_this_thread) {
        if (syscall(SYS_rt_sigqueueinfo, process, signal->number, signal->info) != 0)
            kill(process, signal->number);
    } else if (syscall(SYS_rt_tgsigqueueinfo, process, thread, signal->number, signal->info) != 0) {
        syscall(SYS_tgkill, process, thread, signal->number);
    }
}

/* The signal comes again as the handler returns, so a core file shows the fault and not haft. */
static void end_process(const audit_signal *signal)
{
    sigaction(signal->number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    audit_mask_store(&signal->context->uc_sigmask, ~AUDIT_BIT(signal->number));
    send_again(signal, true);
}

static size_t frame_size(const delivery *now)
{
    const stack_t *const stack = &now->signal.context->uc_stack;
    return (size_t)((char *)stack->ss_sp + stack->ss_size - now->frame);
}

/* Works out where the program's handler expects to run. Returns false if there is no room. One that
 * asks for a signal stack gets haft's if need be: Go finds that by asking the kernel, and adopts
 * it. */
static bool place_frame(delivery *now, audit_action action)
{
    const stack_t *const stack = &now->signal.context->uc_stack;
    const uintptr_t sp = audit_signal_registers(&now->signal).sp, base = (uintptr_t)stack->ss_sp;
    const bool has_switched =
        (uintptr_t)now->frame - base < stack->ss_size && sp - base > stack->ss_size;
    if (!has_switched || action.flags & SA_ONSTACK)
        return true;
    const uintptr_t end = sp - AUDIT_RED_ZONE;
    now->distance = (ptrdiff_t)((end - (base + stack->ss_size)) & -(uintptr_t)FRAME_ALIGNMENT);
    return haft_is_readable((end - 1) & -sizeof end) &&
           haft_is_readable((uintptr_t)now->frame + (uintptr_t)now->distance);
}

static void decide(void *argument)
{
    delivery *const now = argument;
    const audit_signal *const signal = &now->signal;
    if (is_claimed(signal))
        return;
    const audit_mask bit = AUDIT_BIT(signal->number),
                     mask = audit_mask_of(&signal->context->uc_sigmask);
    const bool is_blocked = audit_mask_shown(mask) & ~mask & bit;
    const bool was_sent = signal->info->si_code <= SI_USER;
    if (is_blocked && was_sent) { /* it must wait, as for sigwait */
        audit_mask_store(&signal->context->uc_sigmask, mask | bit);
        send_again(signal, signal->info->si_code == SI_TKILL);
        return;
    }
    const audit_action action = audit_action_take(signal->number);
    const bool is_ignored = audit_action_is(action, SIG_IGN);
    const bool has_handler = !is_ignored && !audit_action_is(action, SIG_DFL);
    /* A watchpoint's trap can be left over from before an exec. */
    if ((is_ignored && was_sent) ||
        (!has_handler && signal->number == SIGTRAP && signal->info->si_code == BY_PERF_EVENT))
        return;
    if (!has_handler || (is_blocked && audit_thread_pretence.is_certain) ||
        !place_frame(now, action)) {
        audit_crash_now(signal);
        end_process(signal);
        return;
    }
    audit_crash_passed_on(signal, (const void *)action.handler, now->back, now->distance);
    now->handler = action.handler;
    now->mask = audit_mask_for_handler(mask | action.mask | (action.flags & SA_NODEFER ? 0 : bit),
                                       mask, signal->number);
}

static void move_frame(delivery *now)
{
    memcpy(now->frame + now->distance, now->frame, frame_size(now));
    now->frame += now->distance;
    now->signal.info = (siginfo_t *)((char *)now->signal.info + now->distance);
    now->signal.context = (ucontext_t *)((char *)now->signal.context + now->distance);
    audit_frame_adjust(now->signal.context, now->distance);
}

static void handle(int number, siginfo_t *info, void *context)
{
    const int saved_errno = errno;
    audit_crash_check_nesting();
    delivery now = {.signal = {number, info, context}, .back = __builtin_return_address(0)};
    now.frame = AUDIT_FRAME_START(&now.signal);
    audit_on_own_stack(decide, &now);
    errno = saved_errno;
    if (!now.handler)
        return;
    if (now.distance)
        move_frame(&now);
    audit_mask_swap(now.mask);
    if (now.frame)
        audit_frame_enter(now.handler, now.signal, now.frame);
    now.handler(number, info, context);
}

/* Keeps a loop that writes on past a large array from what haft needs to explain its crash. The
 * main thread's variables lie below the libraries, and the first such array would lie right below
 * them. So a read-only mapping goes there, as large as the least that malloc maps. */
static void fence_off_records(void)
{
    enum {
        FENCE_SIZE = 128 << 10
    };
    (void)haft_pages_reserve(FENCE_SIZE, 0);
    haft_pages_move_away();
}

/* This runs before any library's constructor, and so before any handler is installed. */
__attribute__((constructor(102))) static void start_signals(void)
{
    static atomic_bool begun;
    if (atomic_exchange(&begun, true) || !*haft_option_text(HAFT_OPTION_OUT) ||
        haft_tool_owns_malloc())
        return;
    fence_off_records();
    audit_masks_start();
    audit_stacks_start();
    audit_crash_start();
    audit_actions_start(handle);
    audit_mask_take_over();
    audit_signals_handled = true;
}
AUDIT_WATCH_LIBRARIES(start_signals);
