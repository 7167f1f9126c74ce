/* Stands in for sigprocmask and pthread_sigmask. */
#include "audit/fault/masks.h"

#include "audit/hook/hook.h"
#include "base/lock.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STAND_IN AUDIT_BIT(SIGSTKFLT)

HAFT_THREAD_LOCAL audit_pretence audit_thread_pretence;
static pid_t process;

bool audit_is_bare_child(void)
{
    return getpid() != process;
}

audit_mask audit_mask_swap(audit_mask mask)
{
    audit_mask old = 0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof mask);
    return old;
}

static bool pretence_holds(audit_mask real)
{
    const audit_mask handlers = audit_thread_pretence.handlers_mask;
    return handlers ? (real & ~AUDIT_FAULTS) == handlers : real & STAND_IN;
}

audit_mask audit_mask_shown(audit_mask real)
{
    const audit_pretence now = audit_thread_pretence;
    return pretence_holds(real) ? (real | now.blocked) & ~(now.added_stand_in ? STAND_IN : 0)
                                : real;
}

/* Remembers that the program wants @p wanted in place of @p real, and returns what to block. */
static audit_mask pretend(audit_mask wanted, audit_mask real)
{
    audit_pretence *const now = &audit_thread_pretence;
    if (!(wanted & AUDIT_FAULTS)) {
        *now = (audit_pretence){0};
        return wanted;
    }
    *now = (audit_pretence){(uint16_t)(wanted & AUDIT_FAULTS), !(wanted & STAND_IN),
                            !(real & STAND_IN) || (now->is_certain && pretence_holds(real)), 0};
    return (wanted & ~AUDIT_FAULTS) | STAND_IN;
}

/* haft does not see a handler end, so its mask must be one that the program does not use elsewhere.
 * A JVM's, with all signals but the faults, is not. */
audit_mask audit_mask_for_handler(audit_mask wanted, audit_mask real, int number)
{
    const audit_mask faults = wanted & AUDIT_FAULTS;
    if (real & (STAND_IN | AUDIT_FAULTS) || !faults ||
        (wanted & STAND_IN && faults != AUDIT_FAULTS) || audit_is_bare_child())
        return wanted & (real | AUDIT_BIT(number) | ~AUDIT_FAULTS);
    return audit_thread_pretence.handlers_mask = pretend(wanted, real);
}

static __typeof__(pthread_sigmask) *real_pthread_sigmask, *real_sigprocmask;

int audit_mask_change_by(audit_mask_changer *change, int how, const sigset_t *set, sigset_t *old)
{
    const audit_mask given = set ? audit_mask_of(set) : 0;
    const bool blocks_faults = how != SIG_UNBLOCK && given & AUDIT_FAULTS;
    if ((!blocks_faults && !audit_thread_pretence.blocked) ||
        (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK))
        return change(how, set, old);

    sigset_t real = {0};
    change(SIG_BLOCK, NULL, &real);
    const audit_mask before = audit_mask_of(&real), shown = audit_mask_shown(before);
    if (old)
        audit_mask_store(old, shown);
    if (!set)
        return 0;
    const audit_mask wanted = how == SIG_BLOCK     ? shown | given
                              : how == SIG_UNBLOCK ? shown & ~given
                                                   : given;
    audit_mask_store(&real, audit_is_bare_child() ? wanted : pretend(wanted, before));
    return change(SIG_SETMASK, &real, NULL);
}

int audit_mask_change(int how, const sigset_t *set, sigset_t *old)
{
    return audit_mask_change_by(real_pthread_sigmask, how, set, old);
}

#define wrap_pthread_sigmask audit_mask_change

static int wrap_sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    const int error = audit_mask_change(how, set, old);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

void audit_mask_take_over(void)
{
    audit_mask real = 0;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &real, sizeof real);
    if (real & AUDIT_FAULTS) /* no older mask can come back, so none is passed */
        audit_mask_swap(pretend(audit_mask_shown(real), 0));
}

static void note_process(void)
{
    process = getpid();
}

void audit_masks_start(void)
{
    static const audit_hook hooks[] = {AUDIT_HOOK(pthread_sigmask), AUDIT_HOOK(sigprocmask)};
    static haft_fork_hooks fork_hooks = {.rank = HAFT_RANK_LEAF, .in_child = note_process};
    note_process();
    haft_fork_watch(&fork_hooks);
    real_pthread_sigmask = pthread_sigmask;
    audit_hook_c_library(hooks, HAFT_COUNT_OF(hooks));
}
