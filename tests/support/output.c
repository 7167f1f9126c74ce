/* Captures standard error in a file in memory, and compares it with what a test expects. */
#include "tests/support/support.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TEXT_LIMIT = 1 << 20
};

__attribute__((weak)) void __sanitizer_set_report_fd(void *fd);

static struct named_site {
    const char *name;
    char text[512];
} named[64];
static size_t named_count;
static off_t taken;

void capture_output(void)
{
    const int terminal = dup(STDERR_FILENO), capture = memfd_create("stderr", 0);
    if (__sanitizer_set_report_fd)
        __sanitizer_set_report_fd((void *)(intptr_t)terminal);
    cr_assert(dup2(capture, STDERR_FILENO) == STDERR_FILENO);
    close(capture);
}

void begin_test(void)
{
    capture_output();
    haft_set_rank(-1); /* the tests themselves may run under a batch system */
}

void begin_traced_test(void)
{
    begin_test();
    setenv("HAFT_TRACE", "1", 1);
}

void end_test(void)
{
    const char *const rest = take_printed();
    cr_assert(!rest[0], "haft also printed:\n%.2000s", rest);
}

void name_site(const char *name, const char *file, int line, const char *function)
{
    struct named_site site = {.name = name};
    snprintf(site.text, sizeof site.text, "%s:%d in %s", file, line, function);
    for (size_t i = 0; i < named_count; i++)
        if (strcmp(named[i].text, site.text) == 0)
            return;
    cr_assert(named_count < HAFT_COUNT_OF(named));
    named[named_count++] = site;
}

/* A name is shorter than its site, so this works in place. */
static void put_names(char *text)
{
    for (const struct named_site *site = named; site < named + named_count; site++)
        for (char *at = text; (at = strstr(at, site->text));) {
            const char *const rest = at + strlen(site->text);
            at += sprintf(at, "<%s>", site->name);
            memmove(at, rest, strlen(rest) + 1);
        }
}

/* qemu-user adds a line when a signal ends a child. */
static void drop_the_emulators_lines(char *text)
{
    for (char *line = text; (line = strstr(line, "qemu: uncaught target signal"));) {
        const char *const end = strchrnul(line, '\n'), *const rest = end + (*end != '\0');
        memmove(line, rest, strlen(rest) + 1);
    }
}

const char *take_printed(void)
{
    static char text[TEXT_LIMIT];
    const ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, taken);
    cr_assert(length >= 0);
    taken += length;
    text[length] = '\0';
    drop_the_emulators_lines(text);
    put_names(text);
    return text;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool matches(const char *pattern, const char *text)
{
    for (; *pattern; pattern++, text++) {
        if (*pattern == '*')
            return matches(pattern + 1, text) ||
                   (*text && *text != '\n' && matches(pattern, text + 1));
        if (*pattern != *text)
            return false;
        if (*pattern == ' ' && pattern[1] != ' ')
            text += strspn(text, " ") - 1;
    }
    return *text == '\0';
}

void expect_printed_at(const char *file, int line, const char *format, ...)
{
    char pattern[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pattern, sizeof pattern, format, arguments);
    va_end(arguments);
    const char *const text = take_printed();
    cr_assert(matches(pattern, text), "%s:%d: expected\n%s\nbut haft printed\n%.4000s", file, line,
              pattern, text);
}

void mute_findings(void)
{
    set_option("HAFT_PRINT", "0");
}
