/* Writes messages to standard error. A message goes out in one write of at most PIPE_BUF bytes,
 * which a pipe never interleaves with another rank's. One that is longer goes out in several,
 * each of whole lines. */
#include "base/output.h"

#include "base/io.h"
#include "base/launcher.h"
#include "base/lock.h"
#include "base/text.h"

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
        haft_write(STDERR_FILENO, message.text, message.length, HAFT_IN_SEQUENCE);
        memmove(message.text, line, length);
        message.length = 0;
    }
    message.length += length;
}

void haft_message_end(void)
{
    haft_write(STDERR_FILENO, message.text, message.length, HAFT_IN_SEQUENCE);
    haft_lock_drop(&message_lock);
}
