/* Loses blocks in a thread that then waits for ever, as a pool's threads do. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile sink;
static volatile int done;

__attribute__((noinline)) static void lose(void)
{
    volatile char deep[4096];
    deep[0] = 0;
    sink = malloc(60000); /* EXPECT: leak memory x 1 */
    sink = malloc(1);
}

static void *work(void *unused)
{
    lose();
    for (done = 1;;)
        pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    while (!done)
        usleep(1000);
}
