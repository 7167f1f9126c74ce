/* Programs that count their own live objects and bytes, and print the peak and the end as JSON,
 * for comparison with the timeline. Usage: counted SCENE [NUMBER] */
#include <haft/haft.h>

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SLOTS = 4096,
    THREADS = 4,
    OBJECT_SIZE = 56,
};

static struct {
    int64_t objects, bytes, peak_objects, peak_bytes, allocations, frees;
} tally;

static struct {
    void *block;
    haft_handle handle;
    int64_t size;
} slots[SLOTS];

static long number;
static haft_table *table;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

static uint64_t draw(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1442695040888963407;
    return *state >> 33;
}

static void count(int64_t objects, int64_t bytes)
{
    tally.objects += objects;
    tally.bytes += bytes;
    *(objects > 0 ? &tally.allocations : &tally.frees) += llabs(objects);
    tally.peak_objects = tally.objects > tally.peak_objects ? tally.objects : tally.peak_objects;
    tally.peak_bytes = tally.bytes > tally.peak_bytes ? tally.bytes : tally.peak_bytes;
}

/* Fills a random slot if it is empty, and else empties it. */
static void toggle(uint64_t *state)
{
    const uint64_t choice = draw(state);
    __typeof__(*slots) *const slot = &slots[draw(state) % SLOTS];
    if (slot->block) {
        if (slot->handle)
            haft_object_free(table, slot->handle);
        else
            haft_free(slot->block);
        count(-1, -slot->size);
        memset(slot, 0, sizeof *slot);
    } else if (choice % 4 == 0) {
        slot->block = haft_object_alloc(table, &slot->handle);
        count(1, slot->size = OBJECT_SIZE);
    } else {
        /* Both sides of the short event's largest size. */
        slot->size = choice % 501 == 1 ? 65534 + (int64_t)(choice % 5) : (int64_t)(choice % 300);
        slot->block = haft_malloc((size_t)slot->size, HAFT_MEM_OTHER);
        count(1, slot->size);
    }
}

static void run_threads(void *(*work)(void *), size_t threads)
{
    pthread_t ids[THREADS];
    pthread_barrier_init(&barrier, NULL, (unsigned)threads);
    for (size_t index = 0; index < threads; index++)
        pthread_create(&ids[index], NULL, work, (void *)index);
    for (size_t index = 0; index < threads; index++)
        pthread_join(ids[index], NULL);
    pthread_barrier_destroy(&barrier);
}

static void scene_random(void)
{
    uint64_t state = 1;
    for (long step = 0; step < number; step++)
        toggle(&state);
}

static void *toggle_under_mutex(void *index)
{
    static _Atomic uint64_t seeds;
    uint64_t state = (uintptr_t)index + 100 * seeds++;
    for (long step = 0; step < number; step++) {
        pthread_mutex_lock(&mutex);
        toggle(&state);
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

static void scene_mutex(void)
{
    run_threads(toggle_under_mutex, THREADS);
}

static void scene_short_threads(void)
{
    for (int batch = 0; batch < 100; batch++)
        run_threads(toggle_under_mutex, THREADS);
}

/* Every type of record and event, in few bytes. */
static void scene_sample(void)
{
    haft_mark_take("threads");
    scene_mutex();
    haft_mark_take("alone");
    scene_random();
    for (int pair = 0; pair < 60; pair++) {
        haft_free(haft_malloc(40, HAFT_MEM_OTHER));
        count(1, 40);
        count(-1, -40);
    }
    scene_random();
}

/* Never two at once, so one misplaced event among all hand-overs would show as a peak of 2. */
static void *pass_the_only_block(void *index)
{
    static _Atomic long turn;
    for (long mine = (long)(uintptr_t)index; mine < number; mine += 2) {
        for (int spins = 0; turn != mine; spins++)
            if (spins > 200)
                sched_yield();
        if (slots[0].block) {
            haft_free(slots[0].block);
            count(-1, -8);
        }
        slots[0].block = haft_malloc(8, HAFT_MEM_OTHER);
        count(1, 8);
        if (mine % 3) {
            haft_free(slots[0].block);
            slots[0].block = NULL;
            count(-1, -8);
        }
        turn = mine + 1;
    }
    return NULL;
}

static void scene_relay(void)
{
    run_threads(pass_the_only_block, 2);
}

static void *fill_and_empty_unlocked(void *index)
{
    const size_t share = SLOTS / THREADS;
    const size_t first = (uintptr_t)index * share;
    for (long round = 0; round < number; round++) {
        const size_t held = 1 + (size_t)round * 37 % share;
        for (size_t slot = first; slot < first + held; slot++)
            slots[slot].block = haft_malloc(24, HAFT_MEM_OTHER);
        pthread_barrier_wait(&barrier);
        for (size_t slot = first; slot < first + held; slot++)
            haft_free(slots[slot].block);
        if (first == 0) {
            count((int64_t)held * THREADS, (int64_t)held * THREADS * 24);
            count(-(int64_t)held * THREADS, -(int64_t)held * THREADS * 24);
        }
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void scene_barrier(void)
{
    run_threads(fill_and_empty_unlocked, THREADS);
}

static void scene_two_peaks(void)
{
    void *const kept = haft_malloc(10, HAFT_MEM_OTHER); /* LINE kept */
    for (int slot = 0; slot < 9; slot++)
        slots[slot].block = haft_malloc(1, HAFT_MEM_OTHER); /* LINE many */
    haft_mark_take("many <b>\n");
    for (int slot = 0; slot < 9; slot++)
        haft_free(slots[slot].block);
    void *large = haft_malloc(600, HAFT_MEM_OTHER);
    large = haft_realloc(large, 1000, HAFT_MEM_OTHER); /* LINE large */
    haft_mark_take(NULL);
    haft_free(large);
    haft_free(kept);
}

static void scene_marks(void)
{
    for (long step = 0; step < number; step++) {
        char label[400];
        snprintf(label, sizeof label, "%ld %300s", step, "");
        haft_mark_take(label);
    }
}

static void scene_pause(void)
{
    scene_random();
    usleep(300000);
    for (int slot = 0; slot < 100; slot++) {
        haft_free(haft_malloc(1 << 20, HAFT_MEM_OTHER));
        count(1, 1 << 20);
        count(-1, -(1 << 20));
    }
}

static void *churn_until_exit(void *unused)
{
    for (;;)
        haft_free(haft_malloc(8, HAFT_MEM_OTHER));
    return unused;
}

/* Each child frees a block of its parent's, and holds 3 of its own. */
static void scene_fork(void)
{
    void *const inherited = haft_malloc(100, HAFT_MEM_OTHER);
    pthread_t busy;
    pthread_create(&busy, NULL, churn_until_exit, NULL);
    for (long child = 0; child < number; child++) {
        if (fork() == 0) {
            haft_free(inherited);
            for (int slot = 0; slot < 3; slot++)
                slots[slot].block = haft_malloc(7, HAFT_MEM_OTHER);
            for (int slot = 0; slot < 3; slot++)
                haft_free(slots[slot].block);
            exit(0);
        }
        int status;
        if (wait(&status) < 0 || status != 0)
            exit(1);
    }
    haft_free(inherited);
}

/* As a daemon does; the file then opened gets the log's number. */
static void scene_close_all(void)
{
    scene_random();
    for (int fd = 3; fd < 64; fd++)
        close(fd);
    for (int fd = 3; fd < 64; fd++)
        open("own-file", O_WRONLY | O_CREAT, 0600);
    scene_random();
}

static void scene_finalize_twice(void)
{
    haft_finalize();
    haft_init();
    haft_free(haft_malloc(5, HAFT_MEM_OTHER));
    count(1, 5);
    count(-1, -5);
}

static void scene_killed(void)
{
    for (long step = 0; step < number; step++)
        haft_malloc(8, HAFT_MEM_OTHER);
    raise(SIGKILL);
}

static void scene_killed_after_finalize(void)
{
    scene_finalize_twice();
    raise(SIGKILL);
}

static void scene_many_sites(void)
{
    for (int line = 1; line <= number; line++) {
        haft_free(haft_malloc_at((size_t)line, HAFT_MEM_OTHER, "many.c", line, "f"));
        count(1, line);
        count(-1, -line);
    }
}

static void scene_many_kinds(void)
{
    for (long kind = 0; kind < number; kind++) {
        char name[32];
        snprintf(name, sizeof name, "kind %ld", kind);
        haft_table *own;
        haft_table_create(&(haft_table_params){.name = name, .object_size = 8, .max_objects = 64},
                          &own);
        for (int step = 0; step < 20; step++) {
            haft_handle handle;
            haft_object_alloc(own, &handle);
            haft_object_free(own, handle);
            count(1, 8);
            count(-1, -8);
        }
        haft_table_destroy(own);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"random", scene_random},
        {"mutex", scene_mutex},
        {"short-threads", scene_short_threads},
        {"relay", scene_relay},
        {"barrier", scene_barrier},
        {"two-peaks", scene_two_peaks},
        {"marks", scene_marks},
        {"pause", scene_pause},
        {"fork", scene_fork},
        {"close-all", scene_close_all},
        {"finalize-twice", scene_finalize_twice},
        {"killed", scene_killed},
        {"killed-after-finalize", scene_killed_after_finalize},
        {"sample", scene_sample},
        {"many-sites", scene_many_sites},
        {"many-kinds", scene_many_kinds},
    };
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    for (size_t index = 0; argc > 1 && index < sizeof scenes / sizeof *scenes; index++) {
        if (strcmp(argv[1], scenes[index].name) != 0)
            continue;
        haft_init();
        haft_table_create(
            &(haft_table_params){.name = "request", .kind = 11, .object_size = OBJECT_SIZE},
            &table);
        scenes[index].play();
        printf("{\"peak\": {\"objects\": %" PRId64 ", \"bytes\": %" PRId64 "}, "
               "\"final\": {\"objects\": %" PRId64 ", \"bytes\": %" PRId64 "}, "
               "\"allocations\": %" PRId64 ", \"frees\": %" PRId64 "}\n",
               tally.peak_objects, tally.peak_bytes, tally.objects, tally.bytes, tally.allocations,
               tally.frees);
        haft_finalize();
        return 0;
    }
    return 2;
}
