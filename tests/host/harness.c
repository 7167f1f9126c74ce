/* Usage: PROGRAM [CASE...]
 * CASE_SECONDS is the time after which a case counts as hung; CASE_FAIL_FAST stops at a failure. */
#include "tests/host/harness.h"

#include "base/section.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <linux/membarrier.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NOT_FOR_THESE_SETTINGS = 76,
    SKIPPED = 77,
    PATIENCE_SECONDS = 300,
    STACK_SIZE = 512 << 10
};

static struct {
    const char *name;
    void (*run)(void);
} cases[64];
static size_t case_count;

static const char *const expectable[] = {"double-free", "exhaustion", "leak",
                                         "live",        "overrun",    "stale-use"};
static _Atomic uint64_t findings[COUNT_OF(expectable)];

void fail(const char *file, int line, const char *text, int64_t got, int64_t wanted)
{
    printf("%s:%d: %s is %" PRId64 ", not %" PRId64 "\n", file, line, text, got, wanted);
    _exit(1);
}

void add_case(const char *name, void (*run)(void))
{
    CHECK(case_count < COUNT_OF(cases));
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

void skip_unless(bool condition)
{
    if (!condition)
        _exit(NOT_FOR_THESE_SETTINGS);
}

void need(bool condition)
{
    if (!condition)
        _exit(SKIPPED);
}

/* Cases choose by what haft says of its settings. If it were wrong, they would all be left out. */
static void haft_knows_its_settings(void)
{
    const long commands = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0);
    const bool has_barrier = commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    CHECK_EQUAL(haft_barrier_available(), has_barrier);
    CHECK_EQUAL(traced(), getenv("HAFT_TRACE") != NULL);
    need(has_barrier || getenv("MEMBARRIER_REFUSED"));
}

bool traced(void)
{
    char value[2];
    CHECK_EQUAL(haft_option_get("HAFT_TRACE", value, sizeof value), HAFT_OK);
    return value[0] == '1';
}

bool frees_plainly(void)
{
    return !traced() && haft_barrier_available();
}

static _Atomic uint64_t *counter_of(const char *problem)
{
    for (size_t i = 0; i < COUNT_OF(expectable); i++)
        if (strcmp(problem, expectable[i]) == 0)
            return &findings[i];
    fail(__FILE__, __LINE__, problem, 1, 0);
}

/* Relaxed, like all counting here: ThreadSanitizer must not get its ordering from the tests. */
static bool count_finding(const haft_finding *finding, void *argument)
{
    (void)argument;
    CHECK(!haft_lock_any_held());
    atomic_fetch_add_explicit(counter_of(finding->problem), finding->count, memory_order_relaxed);
    return false;
}

uint64_t take_findings(const char *problem)
{
    return atomic_exchange(counter_of(problem), 0);
}

/* The linker sends the library's locking through these, so a wrong order fails at once, and not
 * only on the day when it deadlocks. A section counts as a lock of HAFT_RANK_PAUSE. */
void __real_haft_lock_take(haft_lock *lock);
void __real_haft_lock_drop(haft_lock *lock);
void __wrap_haft_lock_take(haft_lock *lock);
void __wrap_haft_lock_drop(haft_lock *lock);

static _Thread_local uint32_t ranks_held;

void __wrap_haft_lock_take(haft_lock *lock)
{
    const uint32_t held = ranks_held | (haft_in_section() ? 1U << HAFT_RANK_PAUSE : 0);
    if (held >> lock->rank)
        fail(__FILE__, __LINE__, "the highest rank held", 31 - __builtin_clz(held), lock->rank);
    __real_haft_lock_take(lock);
    ranks_held |= 1U << lock->rank;
}

void __wrap_haft_lock_drop(haft_lock *lock)
{
    ranks_held &= ~(1U << lock->rank);
    __real_haft_lock_drop(lock);
}

int wait_for(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void set_limit(int resource, rlim_t limit)
{
    CHECK_EQUAL(setrlimit(resource, &(struct rlimit){limit, limit}), 0);
}

const char *new_out_folder(void)
{
    static char folder[] = "/tmp/haft-host-XXXXXX";
    CHECK(mkdtemp(folder));
    CHECK_EQUAL(haft_option_set("HAFT_OUT", folder), HAFT_OK);
    CHECK_EQUAL(haft_option_set("HAFT_LOG", traced() ? "1" : "0"), HAFT_OK);
    return folder;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void remove_folder(const char *folder)
{
    nftw(folder, remove_one, 4, FTW_DEPTH);
}

uint64_t next_random(uint64_t *state)
{
    return haft_mix(*state += UINT64_C(0x9e3779b97f4a7c15));
}

haft_table *new_table(size_t max_objects)
{
    haft_table *table;
    const haft_table_params params = {
        .name = "request", .kind = 11, .object_size = 56, .max_objects = max_objects};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    return table;
}

haft_table_stats stats_of(haft_table *table)
{
    haft_table_stats stats;
    CHECK_EQUAL(haft_table_get_stats(table, &stats), HAFT_OK);
    return stats;
}

haft_handle new_object(haft_table *table)
{
    haft_handle handle;
    haft_handle *const object = haft_object_alloc(table, &handle);
    CHECK(object);
    return *object = handle;
}

void free_object(haft_table *table, haft_handle handle)
{
    const haft_handle *const object = haft_object_get(table, handle);
    CHECK(object && *object == handle);
    CHECK_EQUAL(haft_object_free(table, handle), HAFT_OK);
}

void check_room(haft_table *table, size_t count)
{
    haft_handle *const handles = malloc((count + 1) * sizeof *handles);
    CHECK(handles);
    for (size_t i = 0; i < count; i++)
        handles[i] = new_object(table);
    CHECK(!haft_object_alloc(table, &handles[count]));
    CHECK_EQUAL(errno, ENOSPC);
    CHECK_EQUAL(take_findings("exhaustion"), 1);
    for (size_t i = 0; i < count; i++)
        free_object(table, handles[i]);
    free(handles);
}

static pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    CHECK_EQUAL(pthread_create(&thread, &attributes, body, argument), 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

typedef struct worker {
    pthread_t thread;
    void (*job)(size_t number);
    size_t number;
} worker;

static void *work(void *argument)
{
    const worker *const self = argument;
    self->job(self->number);
    return NULL;
}

void run_threads(size_t count, void (*job)(size_t number))
{
    worker *const workers = calloc(count, sizeof *workers);
    CHECK(workers);
    for (size_t i = 0; i < count; i++) {
        workers[i] = (worker){.job = job, .number = i};
        workers[i].thread = start_thread(work, &workers[i]);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    free(workers);
}

static _Thread_local actor *acting;

static void *act(void *argument)
{
    acting = argument;
    for (sem_wait(&acting->go); acting->job; sem_wait(&acting->go)) {
        acting->job();
        acting->paused = false;
        sem_post(&acting->stopped);
    }
    return NULL;
}

void haft_test_step(const char *name)
{
    if (!acting || !acting->pause_at || strcmp(name, acting->pause_at) != 0)
        return;
    acting->paused = true;
    sem_post(&acting->stopped);
    sem_wait(&acting->go);
}

actor *actor_new(void)
{
    actor *const who = calloc(1, sizeof *who);
    CHECK(who);
    sem_init(&who->go, 0, 0);
    sem_init(&who->stopped, 0, 0);
    who->thread = start_thread(act, who);
    return who;
}

void actor_end(actor *who)
{
    who->job = NULL;
    who->pause_at = NULL;
    sem_post(&who->go);
    pthread_join(who->thread, NULL);
    free(who);
}

void actor_resume(actor *who, const char *step)
{
    who->pause_at = step;
    sem_post(&who->go);
    sem_wait(&who->stopped);
    if (step && !who->paused)
        fail(__FILE__, __LINE__, step, 0, 1);
}

void actor_run_until(actor *who, void (*job)(void), const char *step)
{
    who->job = job;
    actor_resume(who, step);
}

void actor_run(actor *who, void (*job)(void))
{
    actor_run_until(who, job, NULL);
}

static int run_case(void (*run)(void))
{
    const pid_t child = fork();
    if (child != 0)
        return wait_for(child);
    const char *const patience = getenv("CASE_SECONDS");
    alarm(patience ? (unsigned)strtoul(patience, NULL, 10) : PATIENCE_SECONDS);
    haft_set_finding_hook(count_finding, NULL);
    run();
    for (size_t i = 0; i < COUNT_OF(expectable); i++)
        check_equal(__FILE__, __LINE__, expectable[i], (int64_t)findings[i], 0);
    exit(0);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    add_case("haft_knows_its_settings", haft_knows_its_settings);
    size_t passed = 0, skipped = 0, failed = 0;
    for (size_t i = 0; i < case_count && !(failed && getenv("CASE_FAIL_FAST")); i++) {
        bool wanted = argc == 1;
        for (int each = 1; each < argc; each++)
            wanted = wanted || strcmp(argv[each], cases[i].name) == 0;
        if (!wanted)
            continue;
        const int status = run_case(cases[i].run);
        if (status == 0) {
            printf("ok %s\n", cases[i].name);
            passed++;
        } else if (status == SKIPPED) {
            printf("SKIPPED %s: this machine cannot show it\n", cases[i].name);
            skipped++;
        } else if (status != NOT_FOR_THESE_SETTINGS) {
            printf("FAILED %s: status %d\n", cases[i].name, status);
            failed++;
        }
    }
    return failed ? 1 : skipped || !passed ? SKIPPED : 0;
}
