/* What the host tests share. They are plain programs, because Criterion's workers do not run under
 * ThreadSanitizer. Each case gets a process of its own, and fails on any finding that it does not
 * take. */
#ifndef HAFT_TESTS_HOST_HARNESS_H
#define HAFT_TESTS_HOST_HARNESS_H

#include <haft/haft.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/types.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    MIB = 1 << 20
};

_Noreturn void fail(const char *file, int line, const char *text, int64_t got, int64_t wanted);

static inline void check_equal(const char *file, int line, const char *text, int64_t got,
                               int64_t wanted)
{
    if (got != wanted)
        fail(file, line, text, got, wanted);
}

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, 0, 1))
#define CHECK_EQUAL(got, wanted) \
    check_equal(__FILE__, __LINE__, #got, (int64_t)(got), (int64_t)(wanted))

void add_case(const char *name, void (*run)(void));

#define CASE(name)                                            \
    static void name(void);                                   \
    __attribute__((constructor)) static void add_##name(void) \
    {                                                         \
        add_case(#name, name);                                \
    }                                                         \
    static void name(void)

/* Ends a case that has nothing to show under the present settings, and runs under others. */
void skip_unless(bool condition);

/* Ends a case that this machine cannot show. The whole program then counts as skipped. */
void need(bool condition);

bool traced(void);

/* Whether threads have caches, and free their own objects with a plain store. */
bool frees_plainly(void);

/* How many findings of @p problem there were since the last call. */
uint64_t take_findings(const char *problem);

/* Returns the exit status of @p child, or 128 plus its signal. */
int wait_for(pid_t child);

/* Sets both the soft and the hard limit of @p resource. */
void set_limit(int resource, rlim_t limit);

/* Makes a folder, and has haft save its findings there, and with tracing its event log. */
const char *new_out_folder(void);
void remove_folder(const char *folder);

uint64_t next_random(uint64_t *state);

haft_table *new_table(size_t max_objects);
haft_table_stats stats_of(haft_table *table);

/* An object that holds its own handle; freeing checks that nobody else was given it meanwhile. */
haft_handle new_object(haft_table *table);
void free_object(haft_table *table, haft_handle handle);

/* Checks that exactly @p count more objects fit, each in a slot of its own, and frees them. */
void check_room(haft_table *table, size_t count);

/* Runs @p job on @p count threads at once, each with its number, and waits for them. */
void run_threads(size_t count, void (*job)(size_t number));

/* A thread that runs one job at a time, and is idle in between. */
typedef struct actor {
    pthread_t thread;
    sem_t go, stopped;
    void (*job)(void);
    const char *pause_at;
    bool paused;
} actor;

actor *actor_new(void);
void actor_end(actor *who);
void actor_run(actor *who, void (*job)(void));

/* Returns once the job stands at @p step, a name in a HAFT_STEP; fails if it ends first. Without a
 * job, the thread itself ends. */
void actor_run_until(actor *who, void (*job)(void), const char *step);

/* Lets a paused job go on to @p step, or with NULL to its end. */
void actor_resume(actor *who, const char *step);

#ifndef HAFT_TEST_STEPS
void haft_test_step(const char *name);
#endif

#endif
