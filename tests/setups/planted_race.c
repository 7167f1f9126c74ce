/* A data race that ThreadSanitizer must catch; see tests/setups/check. */
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

static volatile int unguarded;
static atomic_int written;

static void *write_first(void *argument)
{
    unguarded = 1;
    /* Relaxed on purpose: it orders the two writes in time without synchronising them. */
    atomic_store_explicit(&written, 1, memory_order_relaxed);
    return argument;
}

int main(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, write_first, NULL) != 0)
        return 0;
    while (!atomic_load_explicit(&written, memory_order_relaxed))
        continue;
    unguarded = 2;
    pthread_join(thread, NULL);
    return 0;
}
