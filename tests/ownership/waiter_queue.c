/* A queue of waiters. Each thread allocates its own record and sleeps; the thread that wakes it
 * frees the record, perhaps after the sleeper has exited. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

#include <pthread.h>
#include <semaphore.h>

#define THREADS 4

typedef struct waiter {
    haft_handle next;
    sem_t *wake;
} waiter;

static haft_table *waiters;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static haft_handle first, *last = &first;
static sem_t queued;

static void *wait_in_line(void *wake)
{
    haft_handle handle;
    waiter *mine = haft_object_alloc(waiters, &handle); /* ...and the audit names this one. */
    MUST(mine != NULL);
    *mine = (waiter){.wake = wake};
    pthread_mutex_lock(&lock);
    *last = handle;
    last = &mine->next;
    pthread_mutex_unlock(&lock);
    MUST(sem_post(&queued) == 0 && sem_wait(wake) == 0);
    return NULL;
}

int main(void)
{
    const haft_table_params params = {.name = "waiter", .object_size = sizeof(waiter)};
    MUST(haft_init() == HAFT_OK && haft_table_create(&params, &waiters) == HAFT_OK);
    pthread_t threads[THREADS];
    sem_t wakes[THREADS];
    MUST(sem_init(&queued, 0, 0) == 0);
    for (int i = 0; i < THREADS; i++) {
        MUST(sem_init(&wakes[i], 0, 0) == 0);
        MUST(pthread_create(&threads[i], NULL, wait_in_line, &wakes[i]) == 0);
        MUST(sem_wait(&queued) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        const haft_handle handle = first;
        const waiter *head = haft_object_use(waiters, handle);
        MUST(head != NULL && sem_post(head->wake) == 0);
        first = head->next;
        if (i % 2 == 0)
            MUST(pthread_join(threads[i], NULL) == 0);
        haft_object_free(waiters, handle); /* Leave this line out... */
        if (i % 2 == 1)
            MUST(pthread_join(threads[i], NULL) == 0);
    }
    MUST(first == HAFT_HANDLE_NULL && haft_finalize() == HAFT_OK);
    return 0;
}
