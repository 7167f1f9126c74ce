/* Escapes users' text, and writes messages to standard error. Text is judged as UTF-8 whatever the
 * locale, so that a report reads the same in a batch job as on a desktop. */
#include "base/text.h"

#include "base/io.h"
#include "base/launcher.h"
#include "base/lock.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define LINE_LIMIT PIPE_BUF

static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    const size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> length;
    for (size_t index = 1; index < length; index++) {
        if ((bytes[index] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[index] & 0x3fU);
    }
    const bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

size_t haft_utf8_length(const char *text)
{
    uint32_t code;
    return decode(text, &code);
}

size_t haft_text_plain_length(const char *text)
{
    /* Controls; then what breaks a line or reorders the text around it. */
    static const uint32_t refused[][2] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},
                                          {0x200e, 0x200f}, {0x2028, 0x202e}, {0x2066, 0x2069}};
    uint32_t code;
    const size_t length = decode(text, &code);
    for (size_t row = 0; row < HAFT_COUNT_OF(refused); row++)
        if (code >= refused[row][0] && code <= refused[row][1])
            return 0;
    return length;
}

char *haft_text_escape(char *text, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    const char *const last = text + size - 1;
    for (char *at = text; *at;) {
        const size_t plain = haft_text_plain_length(at);
        const unsigned char byte = (unsigned char)*at;
        const char escape[] = {'\\', 'x', digits[byte >> 4], digits[byte & 15]};
        if (plain) {
            at += plain;
        } else if ((size_t)(last - at) < sizeof escape) {
            *at = '\0';
        } else {
            const size_t rest = strnlen(at + 1, (size_t)(last - at) - sizeof escape);
            memmove(at + sizeof escape, at + 1, rest);
            at = mempcpy(at, escape, sizeof escape);
            at[rest] = '\0';
        }
    }
    return text;
}

/* A message goes out in one write of at most PIPE_BUF bytes, which a pipe never interleaves with
 * another rank's. One that is longer goes out in several, each of whole lines. */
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
