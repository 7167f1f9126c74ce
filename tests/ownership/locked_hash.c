/* A hash table that threads fill and overwrite under one lock, and a finalize callback empties. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

#include <pthread.h>

#define BUCKETS 16
#define KEYS 100

typedef struct node {
    struct node *next;
    int key;
    char *value;
} node;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static node *buckets[BUCKETS];
static int nodes_freed;

static void *put_all(void *text)
{
    for (int key = 0; key < KEYS; key++) {
        char *value = haft_strdup(text); /* ...and the audit names this one. */
        pthread_mutex_lock(&lock);
        node **place = &buckets[key % BUCKETS];
        while (*place != NULL && (*place)->key != key)
            place = &(*place)->next;
        if (*place == NULL)
            *place = haft_calloc(1, sizeof **place, HAFT_MEM_OTHER);
        MUST(*place != NULL && value != NULL);
        char *replaced = (*place)->value;
        (*place)->key = key;
        (*place)->value = value;
        pthread_mutex_unlock(&lock);
        haft_free(replaced); /* Leave this line out... */
    }
    return NULL;
}

static int empty_table(void *unused)
{
    (void)unused;
    for (int i = 0; i < BUCKETS; i++) {
        for (node *old; (old = buckets[i]) != NULL; nodes_freed++) {
            buckets[i] = old->next;
            haft_free(old->value);
            haft_free(old);
        }
    }
    return 0;
}

int main(void)
{
    MUST(haft_init() == HAFT_OK && haft_at_finalize(empty_table, NULL, 5) == HAFT_OK);
    pthread_t other;
    MUST(pthread_create(&other, NULL, put_all, "theirs") == 0);
    put_all("ours");
    MUST(pthread_join(other, NULL) == 0);
    MUST(haft_finalize() == HAFT_OK && nodes_freed == KEYS);
    return 0;
}
