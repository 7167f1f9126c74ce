/* Stands in for syscall, by which a program can change signals without passing sigaction and
 * pthread_sigmask. The next trap of a watchpoint would then kill it, or be left pending.
 *
 * So an action for SIGTRAP and a mask are kept like any other; see actions.h and masks.h. */
#include "audit/fault/actions.h"
#include "audit/fault/watch.h"
#include "audit/hook/hook.h"
#include "finding/site/unwind.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct kernels_action {
    audit_handler *handler;
    unsigned long flags;
    void (*restorer)(void);
    audit_mask mask;
} kernels_action;

static bool can_read(const void *start, size_t size)
{
    return haft_is_readable((uintptr_t)start & -sizeof(int)) &&
           haft_is_readable(((uintptr_t)start + size - 1) & -sizeof(int));
}

static long change_action(const kernels_action *given, kernels_action *old)
{
    const bool is_given = given && can_read(given, sizeof *given);
    struct sigaction wanted = {0}, before;
    if (is_given) {
        wanted = (struct sigaction){.sa_sigaction = given->handler, .sa_flags = (int)given->flags};
        audit_mask_store(&wanted.sa_mask, given->mask);
    }
    /* The kernel says whether the pointers are bad. */
    if (syscall(SYS_rt_sigaction, SIGTRAP, is_given ? NULL : given, old, sizeof(audit_mask)) != 0 ||
        audit_action_change(SIGTRAP, is_given ? &wanted : NULL, &before) != 0)
        return -1;
    if (old)
        *old = (kernels_action){before.sa_sigaction, (unsigned)before.sa_flags, before.sa_restorer,
                                audit_mask_of(&before.sa_mask)};
    return 0;
}

/* Unlike pthread_sigmask, it can block the C library's own signals too. */
static int ask_the_kernel(int how, const sigset_t *set, sigset_t *old)
{
    return syscall(SYS_rt_sigprocmask, how, set, old, sizeof(audit_mask)) == 0 ? 0 : errno;
}

static long change_mask(int how, const sigset_t *set, sigset_t *old)
{
    if (set && !can_read(set, sizeof(audit_mask)))
        return syscall(SYS_rt_sigprocmask, how, set, old, sizeof(audit_mask));
    sigset_t given = {0}, shown = {0};
    audit_mask_store(&given, set ? audit_mask_of(set) : 0);
    /* The kernel says whether `old` is bad, and like this only after the change. */
    if (audit_mask_change_by(ask_the_kernel, how, set ? &given : NULL, &shown) != 0 ||
        (old && ask_the_kernel(SIG_BLOCK, NULL, old) != 0))
        return -1;
    if (old)
        audit_mask_store(old, audit_mask_of(&shown));
    return 0;
}

static long (*real_syscall)(long number, ...);

/* The last call is a jump, which clone needs if it changes the stack. */
static long wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    const bool is_action = number == SYS_rt_sigaction && (int)a == SIGTRAP;
    const bool is_mask = number == SYS_rt_sigprocmask;
    if ((is_action || is_mask) && d == sizeof(audit_mask) && !audit_is_bare_child())
        return is_action ? change_action((const kernels_action *)b, (kernels_action *)c)
                         : change_mask((int)a, (const sigset_t *)b, (sigset_t *)c);
    return real_syscall(number, a, b, c, d, e, f);
}

__attribute__((constructor)) static void start_bare_calls(void)
{
    static const audit_hook hooks[] = {AUDIT_HOOK(syscall)};
    const int saved_errno = errno;
    if (audit_watches_are_expected())
        audit_hook_c_library(hooks, HAFT_COUNT_OF(hooks));
    errno = saved_errno;
}
