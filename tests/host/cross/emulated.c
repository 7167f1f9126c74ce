/* Linked into everything that is built for qemu-user. The emulator runs a thread of its own in each
 * process, which no signal can stop. The leak check would take it for the program's, and hold back
 * most leaks. So it is hidden from listings of /proc/self/task, where it is always the second. */
#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f);

static void hide_emulators_thread(long folder, char *entries, long size)
{
    char link[32], path[64] = "";
    snprintf(link, sizeof link, "/proc/thread-self/fd/%ld", folder);
    if (readlink(link, path, sizeof path - 1) < 0 || strcmp(basename(path), "task") != 0 ||
        ((struct dirent64 *)entries)->d_name[0] != '.')
        return;
    int threads = 0;
    for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
        char *const name = ((struct dirent64 *)at)->d_name;
        if (name[0] != '.' && ++threads == 2)
            name[0] = '.';
    }
}

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    const long result = __real_syscall(number, a, b, c, d, e, f);
    if (number == SYS_getdents64 && result > 0)
        hide_emulators_thread(a, (char *)b, result);
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
