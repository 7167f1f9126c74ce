/* Ownership: a send queue that must be drained before its free list is released, because each
 * send puts a packet back on that list. Priorities give the order, whichever part of the runtime
 * registers first. Run with HAFT_TRACE=1. */
#include <haft/haft.h>

enum {
    DRAIN_PRIORITY = 8,
    RELEASE_PRIORITY = 2,
};

typedef struct packet {
    struct packet *next;
    int payload;
} packet;

static packet *free_list;
static packet *queue;
static packet **queue_end = &queue;
static int delivered;

static bool enqueue(int payload)
{
    packet *next = free_list;
    if (next != NULL)
        free_list = next->next;
    else
        next = haft_malloc(sizeof *next, HAFT_MEM_OTHER); /* ...and the audit names this one. */
    if (next == NULL)
        return false;
    *next = (packet){.payload = payload};
    *queue_end = next;
    queue_end = &next->next;
    return true;
}

static void send_one(void)
{
    packet *first = queue;
    queue = first->next;
    if (queue == NULL)
        queue_end = &queue;
    delivered += first->payload;
    first->next = free_list;
    free_list = first;
}

static int drain_queue(void *unused)
{
    (void)unused;
    while (queue != NULL)
        send_one();
    return 0;
}

static int release_free_list(void *unused)
{
    (void)unused;
    while (free_list != NULL) {
        packet *spare = free_list;
        free_list = spare->next;
        haft_free(spare); /* Leave this line out... */
    }
    return 0;
}

int main(void)
{
    /* With equal priorities the newer callback would run first, and the queued packets leak. */
    if (haft_init() != HAFT_OK || haft_at_finalize(drain_queue, NULL, DRAIN_PRIORITY) != HAFT_OK ||
        haft_at_finalize(release_free_list, NULL, RELEASE_PRIORITY) != HAFT_OK)
        return 1;
    for (int payload = 1; payload <= 10; payload++) {
        if (!enqueue(payload))
            return 1;
        if (payload % 3 == 0)
            send_one();
    }
    return haft_finalize() != HAFT_OK || delivered != 55;
}
