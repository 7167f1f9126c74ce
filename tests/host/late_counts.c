/* Linked into everything in a coverage build. gcov writes a library's counts from its destructor,
 * but the auditor does much of its work later, in an exit handler, and may then end the process by
 * a system call. So the auditor's counts are written at those two points. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>

typedef void exit_handler(int status, void *argument);

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): gcov's and the linker's */
void __gcov_dump(void);
void __gcov_reset(void);
void __real___gcov_exit(void);
void __wrap___gcov_exit(void);
int __wrap_on_exit(exit_handler *handler, void *argument);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f);

int __real_on_exit(exit_handler *handler, void *argument);
long __real_syscall(long number, ...);

static bool is_auditor;

__attribute__((constructor(101))) static void look_at_own_name(void)
{
    Dl_info file;
    is_auditor = dladdr(&is_auditor, &file) && strstr(file.dli_fname, "/libhaft-audit");
}

static void write_counts(int status, void *unused)
{
    (void)status, (void)unused;
    if (is_auditor) {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL); /* gcov has cancellation points */
        __gcov_dump();
        __gcov_reset(); /* or nothing more would be written */
    }
}

/* gcov's destructor calls this. */
void __wrap___gcov_exit(void)
{
    if (!is_auditor)
        __real___gcov_exit();
}

int __wrap_on_exit(exit_handler *handler, void *argument)
{
    __real_on_exit(write_counts, NULL); /* handlers run in reverse order */
    return __real_on_exit(handler, argument);
}

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_exit_group)
        write_counts(0, NULL);
    return __real_syscall(number, a, b, c, d, e, f);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
