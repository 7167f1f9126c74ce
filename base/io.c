/* Direct system calls for files and waiting; the header says why. */
#include "base/io.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NANOSECONDS_IN_SECOND 1000000000

int haft_open_at(int folder, const char *path, int flags)
{
    const int first = (int)syscall(SYS_openat, folder, path, flags | O_CLOEXEC, 0666);
    if (first < 0 || first > STDERR_FILENO)
        return first;
    const int moved = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    haft_close(first);
    return moved;
}

void haft_close(int descriptor)
{
    const int saved_errno = errno;
    if (descriptor >= 0)
        syscall(SYS_close, descriptor);
    errno = saved_errno;
}

ssize_t haft_read(int descriptor, void *buffer, size_t size, off_t offset)
{
    return TEMP_FAILURE_RETRY(offset == HAFT_IN_SEQUENCE
                                  ? syscall(SYS_read, descriptor, buffer, size)
                                  : syscall(SYS_pread64, descriptor, buffer, size, offset));
}

/* Returns 0 or an errno. */
static int write_fully(int descriptor, const char *data, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written = TEMP_FAILURE_RETRY(
            offset == HAFT_IN_SEQUENCE
                ? syscall(SYS_write, descriptor, data + done, size - done)
                : syscall(SYS_pwrite64, descriptor, data + done, size - done, offset + done));
        if (written <= 0)
            return written < 0 ? errno : EIO;
        done += (size_t)written;
    }
    return 0;
}

/* The host owns the signal handlers, so the two signals that a write can raise are blocked for the
 * call and, if it raised one, taken back. */
bool haft_write(int descriptor, const void *data, size_t size, off_t offset)
{
    sigset_t signals, mask, pending;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals, &mask);
    sigpending(&pending);

    const int error = write_fully(descriptor, data, size, offset);

    const int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
    if (raised && !sigismember(&pending, raised)) {
        sigemptyset(&signals);
        sigaddset(&signals, raised);
        syscall(SYS_rt_sigtimedwait, &signals, NULL, &(const struct timespec){0}, _NSIG / 8);
    }
    /* pthread_sigmask would unblock the C library's own two signals. */
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, _NSIG / 8);
    if (error)
        errno = error;
    return !error;
}

void haft_sleep(uint64_t nanoseconds)
{
    const int saved_errno = errno;
    struct timespec rest = {(time_t)(nanoseconds / NANOSECONDS_IN_SECOND),
                            (long)(nanoseconds % NANOSECONDS_IN_SECOND)};
    TEMP_FAILURE_RETRY(syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &rest, &rest));
    errno = saved_errno;
}

uint64_t haft_nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NANOSECONDS_IN_SECOND + (uint64_t)now.tv_nsec;
}

bool haft_kept_file_create(haft_kept_file *file)
{
    struct stat status;
    file->descriptor = haft_open(file->path, O_RDWR | O_CREAT | O_EXCL);
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return false;
    file->device = status.st_dev;
    file->inode = status.st_ino;
    return true;
}

static bool is_open(const haft_kept_file *file)
{
    struct stat status;
    return fstat(file->descriptor, &status) == 0 && status.st_dev == file->device &&
           status.st_ino == file->inode;
}

int haft_kept_file_descriptor(haft_kept_file *file)
{
    if (is_open(file))
        return file->descriptor;
    file->descriptor = haft_open(file->path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
    if (file->descriptor >= 0 && !is_open(file)) { /* another file has taken its name */
        haft_close(file->descriptor);
        file->descriptor = -1;
        errno = ENOENT;
    }
    return file->descriptor;
}

void haft_kept_file_close(haft_kept_file *file)
{
    if (is_open(file))
        haft_close(file->descriptor);
    file->descriptor = -1;
}
