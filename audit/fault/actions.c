/* Stands in for sigaction and its older relatives, and gives a program that is started by exec the
 * state that it would have inherited. */
#include "audit/fault/actions.h"

#include "audit/hook/hook.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

#define FOLLOWED (AUDIT_FAULTS | AUDIT_BIT(SIGABRT))
#define UNBLOCKABLE (AUDIT_BIT(SIGKILL) | AUDIT_BIT(SIGSTOP))
#define RESTORER_FLAG 0x04000000U /* the C library adds it, and does not take it off again */

static audit_handler *first_handler;

/* For a signal that is not followed, `mask` has the faults that were taken out of the real one. */
static audit_action actions[NSIG];

/* It is held with all signals blocked. It names its process, so that a child which was forked
 * meanwhile can tell that nobody will drop it. */
static _Atomic pid_t lock;

static void take_lock(void)
{
    for (const pid_t self = getpid(); atomic_exchange(&lock, self) == self;)
        sched_yield();
}

static bool is_followed(int number)
{
    return number > 0 && number < NSIG && AUDIT_BIT(number) & FOLLOWED;
}

audit_action audit_action_take(int number)
{
    take_lock();
    const audit_action action = actions[number];
    if (action.flags & SA_RESETHAND && !audit_action_is(action, SIG_IGN))
        actions[number].handler = NULL;
    lock = 0;
    return action;
}

static __typeof__(sigaction) *real_sigaction, *real___sigaction;

static int install_first(int number, audit_action programs, struct sigaction *old)
{
    const bool restarts = programs.flags & SA_RESTART || audit_action_is(programs, SIG_IGN) ||
                          audit_action_is(programs, SIG_DFL);
    struct sigaction own = {.sa_sigaction = first_handler,
                            .sa_flags = SA_SIGINFO | SA_ONSTACK | (restarts ? SA_RESTART : 0)};
    audit_mask_store(&own.sa_mask, UINT64_MAX);
    return real_sigaction(number, &own, old);
}

static audit_action action_of(const struct sigaction *given)
{
    return (audit_action){given->sa_sigaction, audit_mask_of(&given->sa_mask) & ~UNBLOCKABLE,
                          (unsigned)given->sa_flags};
}

/* Either pointer may be NULL. @p wanted is a copy, since a bad pointer must not fault under the
 * lock. */
static int exchange_followed(int number, const struct sigaction *wanted, struct sigaction *old)
{
    const bool remembers = wanted && !audit_is_bare_child();
    struct sigaction kernels = {0};
    const audit_mask mask = audit_mask_swap(UINT64_MAX);
    take_lock();
    const audit_action before = actions[number];
    const int result = remembers ? install_first(number, action_of(wanted), &kernels)
                                 : real_sigaction(number, wanted, &kernels);
    if (remembers && result == 0) {
        actions[number] = action_of(wanted);
#ifdef __x86_64__
        actions[number].flags |= RESTORER_FLAG;
#endif
    }
    lock = 0;
    audit_mask_swap(mask);
    /* Otherwise the program has gone straight to the kernel, which then knows best. */
    if (kernels.sa_sigaction == first_handler) {
        kernels.sa_sigaction = before.handler;
        kernels.sa_flags = (int)before.flags;
        audit_mask_store(&kernels.sa_mask, before.mask);
        if (!(before.flags & RESTORER_FLAG))
            kernels.sa_restorer = NULL;
    }
    if (old && result == 0)
        *old = kernels;
    return result;
}

/* A fault in the handler of another signal must reach haft too. */
static int exchange_other(int number, struct sigaction *wanted, struct sigaction *old)
{
    const audit_action before = actions[number];
    if (wanted && wanted->sa_handler != SIG_DFL && wanted->sa_handler != SIG_IGN) {
        const audit_mask mask = audit_mask_of(&wanted->sa_mask);
        actions[number] = (audit_action){wanted->sa_sigaction, mask & AUDIT_FAULTS, 0};
        audit_mask_store(&wanted->sa_mask, mask & ~AUDIT_FAULTS);
    }
    const int result = real_sigaction(number, wanted, old);
    if (result == 0 && old && old->sa_sigaction == before.handler)
        audit_mask_store(&old->sa_mask, audit_mask_of(&old->sa_mask) | before.mask);
    return result;
}

int audit_action_change(int number, const struct sigaction *given, struct sigaction *old)
{
    if (number <= 0 || number >= NSIG)
        return real_sigaction(number, given, old);
    struct sigaction copy, *const wanted = given ? memcpy(&copy, given, sizeof copy) : NULL;
    return is_followed(number) ? exchange_followed(number, wanted, old)
                               : exchange_other(number, wanted, old);
}
#define wrap_sigaction audit_action_change
#define wrap___sigaction audit_action_change

static sighandler_t set_handler(int number, sighandler_t handler, unsigned flags, audit_mask mask)
{
    struct sigaction wanted = {.sa_handler = handler, .sa_flags = (int)flags}, old;
    audit_mask_store(&wanted.sa_mask, mask);
    return exchange_followed(number, &wanted, &old) == 0 ? old.sa_handler : SIG_ERR;
}

/* The C library builds these on sigaction without passing its wrapper. */
#define SETS_HANDLER(name, flags, mask)                               \
    static sighandler_t (*real_##name)(int, sighandler_t);            \
    static sighandler_t wrap_##name(int number, sighandler_t handler) \
    {                                                                 \
        return is_followed(number) && handler != SIG_ERR              \
                   ? set_handler(number, handler, flags, mask)        \
                   : real_##name(number, handler);                    \
    }
SETS_HANDLER(signal, SA_RESTART, AUDIT_BIT(number))
SETS_HANDLER(bsd_signal, SA_RESTART, AUDIT_BIT(number))
SETS_HANDLER(ssignal, SA_RESTART, AUDIT_BIT(number))
SETS_HANDLER(sysv_signal, SA_RESETHAND | SA_NODEFER, 0)
SETS_HANDLER(__sysv_signal, SA_RESETHAND | SA_NODEFER, 0)

static sighandler_t (*real_sigset)(int, sighandler_t);
static sighandler_t wrap_sigset(int number, sighandler_t handler)
{
    if (!is_followed(number))
        return real_sigset(number, handler);
    sigset_t one = {0}, blocked;
    struct sigaction old = {0};
    sigaddset(&one, number);
    if (handler == SIG_HOLD)
        exchange_followed(number, NULL, &old);
    else
        old.sa_handler = set_handler(number, handler, 0, 0);
    audit_mask_change(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &one, &blocked);
    return sigismember(&blocked, number) ? SIG_HOLD : old.sa_handler;
}

static int (*real_sigignore)(int);
static int wrap_sigignore(int number)
{
    return is_followed(number) ? -(set_handler(number, SIG_IGN, 0, 0) == SIG_ERR)
                               : real_sigignore(number);
}

audit_inheritance audit_signals_hand_down(void)
{
    audit_inheritance undo = {0};
    if (audit_thread_pretence.blocked) {
        undo = (audit_inheritance){audit_mask_swap(UINT64_MAX), 0, true};
        audit_mask_swap(audit_mask_shown(undo.mask));
    }
    for (int number = 1; number < NSIG; number++) {
        struct sigaction kernels;
        if (is_followed(number) && audit_action_is(actions[number], SIG_IGN) &&
            real_sigaction(number, NULL, &kernels) == 0 && kernels.sa_sigaction == first_handler &&
            real_sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL) == 0)
            undo.ignored |= AUDIT_BIT(number);
    }
    return undo;
}

void audit_signals_take_back(const audit_inheritance *undo)
{
    const int saved_errno = errno;
    for (int number = 1; number < NSIG; number++)
        if (undo->ignored & AUDIT_BIT(number))
            install_first(number, actions[number], NULL);
    if (undo->changed_mask)
        audit_mask_swap(undo->mask);
    errno = saved_errno;
}

void audit_actions_start(audit_handler *first)
{
    static const audit_hook hooks[] = {
        AUDIT_HOOK(sigaction),     AUDIT_HOOK(__sigaction), AUDIT_HOOK(signal),
        AUDIT_HOOK(bsd_signal),    AUDIT_HOOK(ssignal),     AUDIT_HOOK(sysv_signal),
        AUDIT_HOOK(__sysv_signal), AUDIT_HOOK(sigset),      AUDIT_HOOK(sigignore)};
    first_handler = first;
    audit_hook_c_library(hooks, HAFT_COUNT_OF(hooks));
    for (int number = 1; real_sigaction && number < NSIG; number++) {
        struct sigaction inherited;
        if (is_followed(number) && real_sigaction(number, NULL, &inherited) == 0) {
            actions[number] = action_of(&inherited);
            install_first(number, actions[number], NULL);
        }
    }
}
