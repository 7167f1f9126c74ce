/* A thread with a cancellation pending runs through every call of haft's, to a cancellation point
 * of its own. And a thread that outlives the main one still gets findings that name the program. */
#include "tests/host/harness.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool finished;
static FILE *unbuffered;

static bool print_problem(const haft_finding *finding, void *stream)
{
    fputs(finding->problem, stream);
    return true;
}

static void *use_haft_while_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    haft_init();
    haft_table *const table = new_table(0);
    for (int line = 1; line <= 500; line++) /* enough sites to make the files grow */
        haft_malloc_at(50, HAFT_MEM_OTHER, "host.c", line, "run");
    CHECK_EQUAL(haft_object_free(table, 0), HAFT_ERR_NULL_HANDLE);
    CHECK_EQUAL(haft_heap_dump(unbuffered, HAFT_MARK_START), HAFT_OK);
    CHECK_EQUAL(haft_heap_dump_classes(unbuffered), HAFT_OK);
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
    finished = true;
    pthread_testcancel();
    return unused;
}

CASE(no_call_is_a_cancellation_point)
{
    const char *const folder = new_out_folder();
    unbuffered = fopen("/dev/null", "w");
    setbuf(unbuffered, NULL);
    haft_set_finding_hook(print_problem, unbuffered);
    const int standard_error = dup(STDERR_FILENO);
    dup2(fileno(unbuffered), STDERR_FILENO);

    pthread_t thread;
    void *result;
    CHECK_EQUAL(pthread_create(&thread, NULL, use_haft_while_cancelled, NULL), 0);
    CHECK_EQUAL(pthread_join(thread, &result), 0);
    dup2(standard_error, STDERR_FILENO);
    remove_folder(folder);
    CHECK(finished);
    CHECK(result == PTHREAD_CANCELED);
}

static char program[PATH_MAX];

static bool exit_with_verdict(const haft_finding *finding, void *unused)
{
    (void)unused;
    _exit(strcmp(finding->clues[0].site->frames[0].module, program) != 0);
}

static void *misuse_after_main(void *unused)
{
    while (access("/proc/self/exe", F_OK) == 0)
        usleep(1000);
    haft_set_finding_hook(exit_with_verdict, NULL);
    (void)haft_object_free_at(new_table(0), 0, NULL, 0, NULL);
    _exit(2);
    return unused;
}

CASE(a_finding_names_the_program_after_the_main_thread_has_ended)
{
    CHECK(realpath("/proc/self/exe", program));
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, misuse_after_main, NULL), 0);
    pthread_exit(NULL);
}
