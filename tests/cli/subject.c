/* A program linked with libhaft that does what its arguments say, for haft run to find. A line that
 * a test looks for carries a mark. */
#include <haft/haft.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static haft_table *widgets;
static void *volatile sink;

static void clean(const char *argument)
{
    (void)argument;
    haft_free(haft_malloc(8, HAFT_MEM_OTHER));
}

__attribute__((always_inline)) static inline void make_widget(void)
{
    haft_handle handle;
    sink = haft_object_alloc(widgets, &handle); /* MARK widget */
}

__attribute__((noinline)) static void leak_widgets(const char *count)
{
    for (long left = strtol(count, NULL, 10); left > 0; left--)
        make_widget(); /* MARK inlined */
    sink = NULL;
}

static void leak_block(const char *argument)
{
    (void)argument;
    sink = haft_malloc(100, HAFT_MEM_OTHER); /* MARK block */
}

static void free_again(const char *count)
{
    haft_handle handle;
    sink = haft_object_alloc(widgets, &handle); /* MARK created */
    haft_object_free(widgets, handle);          /* MARK first */
    for (long left = strtol(count, NULL, 10); left > 0; left--)
        haft_object_free(widgets, handle); /* MARK again */
}

static void leak_under_name(const char *name)
{
    haft_table *table;
    haft_handle handle;
    haft_table_create(&(haft_table_params){.name = name, .kind = 2, .object_size = 8}, &table);
    sink = haft_object_alloc_at(table, &handle, name, 7, name);
}

static void die(const char *number)
{
    raise((int)strtol(number, NULL, 10));
}

/* As a launcher does; only in a session that the test made for it. */
static void kill_group(const char *argument)
{
    (void)argument;
    if (getsid(0) == getppid())
        kill(0, SIGKILL);
}

static void fork_and_exit(const char *argument)
{
    (void)argument;
    const pid_t child = fork();
    if (child == 0)
        exit(0);
    waitpid(child, NULL, 0);
}

static void write_past_plain_block(const char *count)
{
    static volatile size_t size = 4;
    volatile char *block = malloc(size); /* MARK plain */
    for (long left = strtol(count, NULL, 10); block && left > 0; left--)
        block[size] = 1; /* MARK write */
    free((void *)block);
}

__attribute__((noinline)) static void lose_plain_blocks(const char *count)
{
    for (long left = strtol(count, NULL, 10); left > 0; left--)
        sink = malloc(50); /* MARK lost */
    sink = NULL;
}

static void exit_at_once(const char *argument)
{
    (void)argument;
    exit(0);
}

static const struct {
    const char *name;
    void (*act)(const char *argument);
} acts[] = {
    {"clean", clean},        {"widgets", leak_widgets},         {"block", leak_block},
    {"again", free_again},   {"named", leak_under_name},        {"die", die},
    {"exit", exit_at_once},  {"lose", lose_plain_blocks},       {"group", kill_group},
    {"fork", fork_and_exit}, {"write", write_past_plain_block},
};

/* Each argument is NAME or NAME=VALUE. */
int main(int argc, char **argv)
{
    haft_init();
    haft_table_create(&(haft_table_params){.name = "widget", .kind = 1, .object_size = 24},
                      &widgets);
    for (int index = 1; index < argc; index++) {
        char *value = argv[index];
        const char *name = strsep(&value, "=");
        for (size_t row = 0; row < sizeof acts / sizeof *acts; row++)
            if (strcmp(acts[row].name, name) == 0)
                acts[row].act(value ? value : "1"); /* MARK act */
    }
    haft_finalize();
    return 0;
}
