/* Assertions that say what they saw, and the fixtures. */
#include "tests/support/support.h"

#include "valgrind/annotate.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

void assert_status_at(const char *file, int line, haft_status status, haft_status expected)
{
    if (status != expected)
        cr_assert_fail("%s:%d: \"%s\", not \"%s\"", file, line, haft_status_text(status),
                       haft_status_text(expected));
}

void assert_number_at(const char *file, int line, const char *text, uint64_t value,
                      uint64_t expected)
{
    if (value != expected)
        cr_assert_fail("%s:%d: %s is %" PRIu64 ", not %" PRIu64, file, line, text, value, expected);
}

void assert_refused_at(const char *file, int line, const void *result, int error)
{
    const int seen = errno;
    cr_assert(!result && seen == error, "%s:%d: %p with errno %d, not NULL with %d", file, line,
              result, seen, error);
}

bool tracing(void)
{
    char value[2];
    assert_ok(haft_option_get("HAFT_TRACE", value, sizeof value));
    return value[0] == '1';
}

bool under_valgrind(void)
{
    return getenv("UNDER_VALGRIND") != NULL;
}

bool under_a_tool(void)
{
    return haft_tool_watches_memory();
}

size_t scaled(size_t count)
{
    return under_valgrind() ? count / 50 : count;
}

void scribble(void *block, ptrdiff_t offset)
{
    char *const byte = (char *)block + offset;
    haft_tool_allow(byte, 1);
    *byte = 'x';
}

bool is_filled(const void *start, size_t size, int byte)
{
    const unsigned char *const bytes = start;
    return size == 0 || (bytes[0] == (unsigned char)byte && !memcmp(bytes, bytes + 1, size - 1));
}

haft_table *create_table(haft_table_params params)
{
    params.name = params.name ? params.name : "request";
    params.object_size = params.object_size ? params.object_size : 56;
    haft_table *table;
    assert_ok(haft_table_create(&params, &table));
    return table;
}

haft_handle new_object_at(haft_table *table, const char *file, int line, const char *function)
{
    haft_handle handle;
    if (!haft_object_alloc_inline(table, &handle, file, line, function))
        cr_assert_fail("%s:%d: no object, errno %d", file, line, errno);
    return handle;
}

haft_handle *new_objects(haft_table *table, size_t count)
{
    haft_handle *const handles = calloc(count, sizeof *handles);
    for (size_t i = 0; i < count; i++)
        handles[i] = new_object(table);
    return handles;
}

void free_objects(haft_table *table, haft_handle *handles, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_ok(haft_object_free(table, handles[i]));
    free(handles);
}

haft_table_stats table_stats(haft_table *table)
{
    haft_table_stats stats;
    assert_ok(haft_table_get_stats(table, &stats));
    return stats;
}

haft_heap_stats heap_stats(haft_mem_class mem_class)
{
    haft_heap_stats stats;
    assert_ok(haft_heap_get_stats(mem_class, &stats));
    return stats;
}

void assert_still_usable(void)
{
    enum {
        COUNT = 200,
        SIZE = 24
    };
    const uint64_t findings = haft_finding_count();
    haft_table *const table = new_table(.name = "afterwards", .object_size = SIZE);
    haft_handle *const handles = new_objects(table, COUNT);
    void *blocks[COUNT];
    for (int i = 0; i < COUNT; i++) {
        blocks[i] = memset(haft_malloc(SIZE, HAFT_MEM_OTHER), i, SIZE);
        memset(haft_object_use(table, handles[i]), i, SIZE);
    }
    for (int i = 0; i < COUNT; i++) {
        cr_assert(is_filled(blocks[i], SIZE, i));
        cr_assert(is_filled(haft_object_use(table, handles[i]), SIZE, i));
        haft_free(blocks[i]);
    }
    free_objects(table, handles, COUNT);
    assert_ok(haft_table_destroy(table));
    assert_number(haft_heap_validate(), 0);
    assert_number(haft_finding_count(), findings);
}

void in_thread(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    cr_assert(pthread_create(&thread, NULL, work, argument) == 0);
    pthread_join(thread, NULL);
}

int signal_that_ends(void (*work)(void))
{
    const pid_t child = fork();
    cr_assert(child >= 0);
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL); /* AddressSanitizer has a handler */
        work();
        _exit(0);
    }
    int status;
    cr_assert(waitpid(child, &status, 0) == child);
    cr_assert(WIFSIGNALED(status) || WEXITSTATUS(status) == 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

uint64_t resident_bytes(void)
{
    FILE *const file = fopen("/proc/self/statm", "r");
    uint64_t pages = 0;
    cr_assert(file && fscanf(file, "%*u %" SCNu64, &pages) == 1);
    fclose(file);
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}
