/* User-level threads that go on in another kernel thread, between calls and inside a destructor. */
#include "tests/host/harness.h"

#include <sched.h>
#include <stdlib.h>
#include <ucontext.h>

enum {
    THREADS = 3,
    FIBERS = 8,
    ROUNDS = 100,
    OBJECTS = 40,
    STACK_SIZE = 256 << 10
};

typedef struct fiber {
    ucontext_t own, *scheduler;
    atomic_size_t turn; /* the thread that runs it next */
    bool done;
} fiber;

static haft_table *table;
static fiber fibers[FIBERS];
static atomic_int finished;

static void yield(fiber *self)
{
    swapcontext(&self->own, self->scheduler);
}

/* The calls are inline here, so that a compiler could keep one thread's cache across the yield. */
static void work(int number)
{
    fiber *const self = &fibers[number];
    for (int round = 0; round < ROUNDS; round++) {
        haft_handle handles[OBJECTS];
        for (int i = 0; i < OBJECTS; i++)
            *(fiber **)haft_object_alloc(table, &handles[i]) = self;
        yield(self);
        for (int i = 0; i < OBJECTS; i++) {
            fiber *const *const object = haft_object_get(table, handles[i]);
            CHECK(object && *object == self);
            CHECK_EQUAL(haft_object_free(table, handles[i]), HAFT_OK);
        }
    }
    self->done = true;
    yield(self);
}

/* Each fiber goes from each thread to the next. */
static void schedule(size_t thread)
{
    ucontext_t here;
    for (; finished < FIBERS; sched_yield())
        for (fiber *each = fibers; each < fibers + FIBERS; each++) {
            if (each->turn != thread)
                continue;
            each->scheduler = &here;
            swapcontext(&here, &each->own);
            finished += each->done;
            each->turn = each->done ? THREADS : (thread + 1) % THREADS;
        }
}

static void start(fiber *self, int number)
{
    getcontext(&self->own);
    self->own.uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
    makecontext(&self->own, (void (*)(void))work, 1, number);
    self->turn = (size_t)number % THREADS;
}

static void run_fibers(haft_destructor *destructor)
{
    const haft_table_params params = {
        .name = "task", .object_size = 8, .max_objects = 2000, .destructor = destructor};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    for (int i = 0; i < FIBERS; i++)
        start(&fibers[i], i);
    run_threads(THREADS, schedule);
    CHECK_EQUAL(stats_of(table).live, 0);
    CHECK_EQUAL(stats_of(table).total, FIBERS * ROUNDS * OBJECTS);
}

CASE(a_fiber_may_change_threads_between_calls)
{
    run_fibers(NULL);
    check_room(table, 2000);
}

static void yield_now_and_then(void *object, void *unused)
{
    (void)unused;
    static atomic_uint calls;
    if (atomic_fetch_add(&calls, 1) % OBJECTS == 0)
        yield(*(fiber **)object);
}

CASE(a_fiber_may_change_threads_in_a_destructor)
{
    run_fibers(yield_now_and_then);
}
