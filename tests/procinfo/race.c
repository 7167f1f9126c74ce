/* Threads fill one process table and one environment copy, while making and destroying others. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

#include <pthread.h>
#include <string.h>

#define RANKS 2000

static haft_proctable *table;
static haft_env *shared;

static void *fill(void *name)
{
    size_t won = 0;
    for (size_t rank = 0; rank < RANKS; rank++) {
        char host[16];
        snprintf(host, sizeof host, "h%zu", rank % 97);
        won += haft_proctable_set(table, rank, host, name, 1) == HAFT_OK;
        MUST(strcmp(haft_proctable_get(table, rank)->host_name, host) == 0);
        MUST(haft_env_set(shared, name, host) == HAFT_OK);
        MUST(strcmp(haft_env_get(shared, name), host) == 0);
        haft_env *own;
        MUST(haft_env_copy(NULL, &own) == HAFT_OK && haft_env_destroy(own) == HAFT_OK);
    }
    return (void *)won;
}

int main(void)
{
    MUST(haft_init() == HAFT_OK && haft_proctable_create(RANKS, &table) == HAFT_OK);
    MUST(haft_env_copy(NULL, &shared) == HAFT_OK);
    pthread_t other;
    void *theirs;
    MUST(pthread_create(&other, NULL, fill, "B") == 0);
    const size_t ours = (size_t)fill("A");
    MUST(pthread_join(other, &theirs) == 0 && ours + (size_t)theirs == RANKS);
    return haft_finalize() != HAFT_OK;
}
