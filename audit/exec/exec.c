/* Follows what a process does to other programs, in every process of a job, shells included. It
 * records the programs that cannot be audited, and the workers that their own parent ends.
 *
 * The wrappers may run in a child of vfork, or in a signal handler. So they write no variable but
 * their own, and take no lock; see finding/record/notice.h. */
#include "audit/fault/actions.h"
#include "audit/fault/crash.h"
#include "audit/hook/hook.h"
#include "audit/start.h"
#include "base/launcher.h"
#include "finding/record/handover.h"
#include "finding/record/notice.h"
#include "finding/record/vitals.h"
#include "valgrind/annotate.h"

#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool under_memcheck;
static bool ends_jobs; /* a launcher or a time limit; what it kills has failed */
static int32_t first_rank;

typedef enum lookup {
    BY_PATH,
    BY_SEARCH, /* in PATH */
} lookup;

static haft_notice_name check(const char *name, lookup how, char *const *environment)
{
    const int saved_errno = errno;
    char path[PATH_MAX];
    haft_notice_name gap = {0};
    if (name && (how == BY_PATH || haft_program_find(name, path) == 0))
        gap = haft_program_check(how == BY_PATH ? name : path, environment, false);
    errno = saved_errno;
    return gap;
}

static haft_notice_name before_exec(const char *name, lookup how, char *const *environment)
{
    if (audit_heap_before_exec)
        audit_heap_before_exec();
    if (under_memcheck)
        haft_tool_print(HAFT_MEMCHECK_EXEC);
    return check(name, how, environment);
}

/* Returns @p result, which is 0 if the program did start. */
static int withdraw_if_failed(const haft_notice_name *gap, int result)
{
    const int saved_errno = errno;
    if (result && *gap->text)
        haft_notice_remove(gap->text);
    errno = saved_errno;
    return result;
}

/* Defines the wrapper of a function that starts a program. @p checked is its gap. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define STARTS_PROGRAM(name, parameters, arguments, checked)    \
    static int(*real_##name) parameters;                        \
    static int wrap_##name parameters                           \
    {                                                           \
        const haft_notice_name gap = checked;                   \
        AUDIT_HAND_DOWN_SIGNALS;                                \
        return withdraw_if_failed(&gap, real_##name arguments); \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

static haft_notice_name before_exec_at(int folder, const char *name, char *const *environment)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d%s%s", folder, *name ? "/" : "", name);
    return before_exec(folder == AT_FDCWD || *name == '/' ? name : path, BY_PATH, environment);
}

typedef char *const *words;

STARTS_PROGRAM(execve, (const char *path, words argv, words envp), (path, argv, envp),
               before_exec(path, BY_PATH, envp))
STARTS_PROGRAM(execv, (const char *path, words argv), (path, argv),
               before_exec(path, BY_PATH, environ))
STARTS_PROGRAM(execvpe, (const char *name, words argv, words envp), (name, argv, envp),
               before_exec(name, BY_SEARCH, envp))
STARTS_PROGRAM(execvp, (const char *name, words argv), (name, argv),
               before_exec(name, BY_SEARCH, environ))
STARTS_PROGRAM(fexecve, (int file, words argv, words envp), (file, argv, envp),
               before_exec_at(file, "", envp))
STARTS_PROGRAM(execveat, (int folder, const char *name, words argv, words envp, int flags),
               (folder, name, argv, envp, flags), before_exec_at(folder, name, envp))

#define SPAWNS_PROGRAM(name, how)                                                             \
    STARTS_PROGRAM(name,                                                                      \
                   (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions, \
                    const posix_spawnattr_t *attributes, words argv, words envp),             \
                   (pid, path, actions, attributes, argv, envp), check(path, how, envp))
SPAWNS_PROGRAM(posix_spawn, BY_PATH)
SPAWNS_PROGRAM(posix_spawnp, BY_SEARCH)

/* Defines the wrapper of a function that takes the arguments as a list, which ends with NULL. */
#define TAKES_LIST(name, with_array, environment)                   \
    static void *real_##name;                                       \
    static int wrap_##name(const char *path, char *first, ...)      \
    {                                                               \
        va_list list;                                               \
        size_t count = 1;                                           \
        va_start(list, first);                                      \
        for (char *each = first; each; each = va_arg(list, char *)) \
            count++;                                                \
        const words envp = environment;                             \
        va_end(list);                                               \
        char **const argv = alloca(count * sizeof *argv);           \
        va_start(list, first);                                      \
        for (size_t index = 0; index < count; index++)              \
            argv[index] = index ? va_arg(list, char *) : first;     \
        va_end(list);                                               \
        return with_array(path, argv, envp);                        \
    }
TAKES_LIST(execl, wrap_execve, environ)
TAKES_LIST(execlp, wrap_execvpe, environ)
TAKES_LIST(execle, wrap_execve, va_arg(list, words))

/* The C library starts the shell for these two without passing a wrapper. */
static int (*real_system)(const char *command);
static int wrap_system(const char *command)
{
    check("/bin/sh", BY_PATH, environ);
    AUDIT_HAND_DOWN_SIGNALS;
    return real_system(command);
}

static FILE *(*real_popen)(const char *command, const char *mode);
static FILE *wrap_popen(const char *command, const char *mode)
{
    check("/bin/sh", BY_PATH, environ);
    AUDIT_HAND_DOWN_SIGNALS;
    return real_popen(command, mode);
}

/* A worker need not be a child: Python's are started by a server, and a shell may stand between. */
static bool is_descendant(pid_t process)
{
    const pid_t self = getpid();
    while (process > 1 && process != self)
        process = (pid_t)haft_process_read(process, HAFT_PROCESS_PARENT);
    return process == self;
}

/* @p target is a pid, or a negated process group, whose first process may have ended already. */
static bool is_own_worker(pid_t target)
{
    if (target > 1)
        return target != getpid() && is_descendant(target);
    return target < -1 && target != INT32_MIN && -target != getpgrp() &&
           (!haft_process_read(-target, HAFT_PROCESS_START_TICKS) || is_descendant(-target));
}

static void note_dismissal(pid_t worker)
{
    if (audit_observes()) {
        haft_handover_kill(HAFT_ERRAND_DISMISS, worker);
        return;
    }
    /* A forked worker has the rank that MPI gave, and any other the environment's. */
    const int32_t ranks[] = {haft_rank(), first_rank};
    for (size_t row = 0; row < HAFT_COUNT_OF(ranks); row++)
        haft_notice(HAFT_NOTICE_WORKER_ENDED,
                    haft_notice_worker_key(haft_notice_this_host(), ranks[row], worker));
}

static void before_signal(pid_t target, int number)
{
    if (target == 0 || target == getpid() || target == -getpgrp())
        audit_crash_signalling(number);
    if (number != SIGTERM && number != SIGKILL && number != SIGINT && number != SIGHUP)
        return;
    const int saved_errno = errno;
    if (!ends_jobs && is_own_worker(target))
        note_dismissal(target);
    /* Hydra kills every rank alike, also the one whose death it is answering. */
    else if (ends_jobs && audit_observes() && target != INT32_MIN &&
             haft_process_read(abs(target), HAFT_PROCESS_ADDRESS_SPACE))
        haft_handover_kill(HAFT_ERRAND_SWEEP, target);
    errno = saved_errno;
}

static int (*real_kill)(pid_t target, int number);
static int wrap_kill(pid_t target, int number)
{
    before_signal(target, number);
    return real_kill(target, number);
}

static int (*real_killpg)(pid_t group, int number);
static int wrap_killpg(pid_t group, int number)
{
    before_signal(group > 0 ? -group : 0, number);
    return real_killpg(group, number);
}

/* An MPI that is linked statically is called without the loader, and a stripped file does not even
 * name it. But as it starts it reads its settings, so one setting of each family gives it away. */
static char *(*real_getenv)(const char *name);
static char *wrap_getenv(const char *name)
{
    if (strcmp(name, "MPIR_CVAR_PRINT_ERROR_STACK") == 0 ||
        strcmp(name, "OMPI_MCA_mpi_show_handle_leaks") == 0) {
        const int saved_errno = errno;
        const char *const module = audit_elf_at(__builtin_return_address(0)).path;
        const char *const program = module[0] ? module : program_invocation_name;
        if (!ends_jobs && (!module[0] || !audit_find_definition("PMPI_Init").address))
            haft_notice_gap(haft_hash_bytes((uint64_t)first_rank, program, strlen(program)),
                            HAFT_GAP_WHOLE, program,
                            "it has MPI linked into it statically, so no MPI call can be seen; "
                            "link it with the shared library");
        errno = saved_errno;
    }
    return real_getenv(name);
}

static void hook_c_library(void)
{
    /* haft record lists no gaps, so it needs only the first two. */
    static const audit_hook hooks[] = {
        AUDIT_HOOK(kill),         AUDIT_HOOK(killpg),   AUDIT_HOOK(execve),
        AUDIT_HOOK(execv),        AUDIT_HOOK(execvpe),  AUDIT_HOOK(execvp),
        AUDIT_HOOK(fexecve),      AUDIT_HOOK(execveat), AUDIT_HOOK(posix_spawn),
        AUDIT_HOOK(posix_spawnp), AUDIT_HOOK(execl),    AUDIT_HOOK(execlp),
        AUDIT_HOOK(execle),       AUDIT_HOOK(system),   AUDIT_HOOK(popen),
        AUDIT_HOOK(getenv)};
    static atomic_bool begun;
    if (atomic_exchange(&begun, true) || (!audit_observes() && !haft_program_checks_begin()))
        return;
    under_memcheck = getenv("HAFT_MEMCHECK") != NULL;
    ends_jobs = haft_is_launcher(program_invocation_name) ||
                strcmp(program_invocation_short_name, "timeout") == 0 ||
                strcmp(program_invocation_short_name, "haft") == 0;
    first_rank = haft_rank();
    audit_hook_by_mark("gnu_get_libc_version", hooks, audit_observes() ? 2 : HAFT_COUNT_OF(hooks));
}
AUDIT_WATCH_LIBRARIES(hook_c_library);
