/* The auditor's own hidden copies of functions that glibc 2.28 lacks, but that newer headers call
 * in place of old ones. No header that declares them is included, since it would rename the calls
 * here too. */
#include <linux/fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Declares a function, and begins its definition. */
#define DEFINE(prototype) \
    prototype;            \
    prototype

/* Before 2.33, the headers turned these into calls of __xstat64 and its relatives. On a 64-bit
 * system the kernel's struct stat is glibc's. */
DEFINE(int fstatat64(int folder, const char *path, void *status, int flags))
{
    return (int)syscall(SYS_newfstatat, folder, path, status, flags);
}

DEFINE(int stat64(const char *path, void *status))
{
    return fstatat64(AT_FDCWD, path, status, 0);
}

DEFINE(int lstat64(const char *path, void *status))
{
    return fstatat64(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

DEFINE(int fstat64(int file, void *status))
{
    return (int)syscall(SYS_fstat, file, status);
}

/* From 2.38, the headers call C23's parsers of numbers, which differ only in that they know 0b. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define BEFORE_C23(type, name)                                           \
    type name(const char *text, char **end, int base);                   \
    DEFINE(type __isoc23_##name(const char *text, char **end, int base)) \
    {                                                                    \
        return name(text, end, base);                                    \
    }

BEFORE_C23(long, strtol)
BEFORE_C23(long long, strtoll)
BEFORE_C23(unsigned long, strtoul)
BEFORE_C23(unsigned long long, strtoull)

int __isoc99_vsscanf(const char *text, const char *format, va_list arguments);

DEFINE(int __isoc23_sscanf(const char *text, const char *format, ...))
{
    va_list arguments;
    va_start(arguments, format);
    const int count = __isoc99_vsscanf(text, format, arguments);
    va_end(arguments);
    return count;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
