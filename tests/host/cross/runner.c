/* Runs the tests that criterion/criterion.h collected, each in a forked process. Those that
 * TESTS_LEFT_OUT names are skipped. */
#include "criterion/criterion.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static cr_entry *entries;

void cr_add(cr_entry *entry)
{
    entry->next = entries;
    entries = entry;
}

void cr_end(int status, const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: ", file, line);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    _exit(status);
}

static void call(void (*function)(void))
{
    if (function)
        function();
}

static int run(const cr_entry *test)
{
    cr_entry suite = {0};
    for (const cr_entry *each = entries; each; each = each->next)
        if (!each->name && strcmp(each->suite, test->suite) == 0)
            suite = *each;
    if (fork() == 0) {
        call(suite.init);
        call(test->init);
        call(test->run);
        call(test->fini);
        call(suite.fini);
        exit(0);
    }
    int status;
    return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

int main(void)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    const char *const left_out = getenv("TESTS_LEFT_OUT") ?: "";
    int passed = 0, failed = 0;
    for (const cr_entry *test = entries; test; test = test->next) {
        const int status = test->name && !strstr(left_out, test->name) ? run(test) : CR_SKIPPED;
        passed += status == 0;
        if (status != 0 && status != CR_SKIPPED) {
            printf("FAILED %s/%s\n", test->suite, test->name);
            failed++;
        }
    }
    printf("%d passed, %d failed, with pages of %d bytes\n", passed, failed, getpagesize());
    return failed > 0 || passed == 0;
}
