/* A message goes out in one write of at most PIPE_BUF bytes, which a pipe never interleaves with
 * another rank's. One that is longer goes out in several, each of whole lines. */
#include "base/output.h"

#include "base/launcher.h"
#include "base/lock.h"
#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define LINE_LIMIT PIPE_BUF

static haft_lock message_lock = HAFT_LOCK_INIT(HAFT_RANK_MESSAGE);
static struct {
    size_t length;        /* of the whole lines that wait */
    size_t prefix_length; /* of what the next line starts with */
    char text[PIPE_BUF + LINE_LIMIT];
} message;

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

/* The host owns the signal handlers, so the two signals that write can raise are blocked for the
 * call and, if it raised one, taken back. */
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

void haft_message_begin(void)
{
    haft_lock_take(&message_lock);
    const int32_t rank = haft_rank();
    message.length = 0;
    message.prefix_length = (size_t)(rank < 0 ? sprintf(message.text, "haft: ")
                                              : sprintf(message.text, "haft[rank %d]: ", rank));
}

void haft_message_line(const char *format, ...)
{
    char *const line = &message.text[message.length];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + message.prefix_length, LINE_LIMIT - message.prefix_length, format, arguments);
    va_end(arguments);
    message.prefix_length = 0;
    size_t length = strlen(haft_text_escape(line, LINE_LIMIT));
    line[length++] = '\n';

    if (message.length + length > PIPE_BUF) {
        haft_write_all(STDERR_FILENO, message.text, message.length);
        memmove(message.text, line, length);
        message.length = 0;
    }
    message.length += length;
}

void haft_message_end(void)
{
    haft_write_all(STDERR_FILENO, message.text, message.length);
    haft_lock_drop(&message_lock);
}
