/* A library that allocates before main, around fork, and in its thread-local storage. */
#include <pthread.h>
#include <stdlib.h>

static void *volatile early;
static _Thread_local char scratch[5000];

static void renew(void)
{
    early = realloc(early, 70000);
    void *volatile other = malloc(20);
    free(other);
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(renew, renew, renew);
    early = malloc(100);
}

__attribute__((destructor)) static void stop(void)
{
    free(early);
}

char *exchange(char *given)
{
    scratch[0] = given[0];
    free(given);
    return calloc(70000, (size_t)scratch[0]);
}
