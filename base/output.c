/* The host owns the signal handlers, so the two signals that write can raise are blocked for the
 * call and, if it raised one, taken back. */
#include "base/output.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static int write_fully(int fd, const char *data, size_t size)
{
    while (size > 0) {
        const ssize_t written = write(fd, data, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return written < 0 ? errno : EIO;
        data += written;
        size -= (size_t)written;
    }
    return 0;
}

bool haft_write_all(int fd, const void *data, size_t size)
{
    sigset_t signals, mask, pending;
    int cancel_state;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_sigmask(SIG_BLOCK, &signals, &mask);
    sigpending(&pending);

    const int error = write_fully(fd, data, size);

    const int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
    if (raised && !sigismember(&pending, raised)) {
        sigemptyset(&signals);
        sigaddset(&signals, raised);
        sigtimedwait(&signals, NULL, &(const struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_setcancelstate(cancel_state, NULL);
    if (error)
        errno = error;
    return !error;
}
