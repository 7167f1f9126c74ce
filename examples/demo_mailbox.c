/* A small message layer on haft, in the shape of an MPI library's. Four threads stand for ranks in
 * a ring. Each posts a quarter of a million receives, so that a million requests live at once. Its
 * neighbour then sends to them, and it waits for each and checks what came.
 *
 * With the argument "faulty" it makes two mistakes that such layers really make. The comments that
 * begin with EXPECT mark the lines that haft has to name. */
#include <haft/haft.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANKS = 4,
    MESSAGES = 1 << 18, /* for each rank */
    REQUEST_KIND = 11,
    CAPACITY = 5,
    OVERSIZED_EVERY = 100000,
};

typedef struct request {
    uint64_t words[CAPACITY];
    uint32_t length; /* as sent, which may be more than fits */
    int source;
} request;

typedef struct rank {
    pthread_t thread;
    int number;
    haft_handle *posted; /* by tag */
    uint64_t received, truncated, damaged;
} rank;

static haft_table *requests;
static rank ranks[RANKS];
static pthread_barrier_t phase;
static bool faulty;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "mailbox: cannot %s\n", what);
        exit(1);
    }
}

static haft_handle post_receive(void)
{
    haft_handle handle;
    request *receive = haft_object_alloc(requests, &handle); /* EXPECT: leak request */
    require(receive != NULL, "allocate a request");
    *receive = (request){.source = -1};
    return handle;
}

static void send_to(const rank *target, uint32_t tag, int source, const uint64_t *words,
                    uint32_t length)
{
    request *receive = haft_object_use(requests, target->posted[tag]);
    require(receive != NULL, "match a message");
    memcpy(receive->words, words, (length < CAPACITY ? length : CAPACITY) * sizeof *words);
    receive->length = length;
    receive->source = source;
}

/* Ends the request. Returns false if its message did not fit. */
static bool wait_for(haft_handle handle, request *result)
{
    const request *receive = haft_object_use(requests, handle);
    require(receive != NULL, "complete a request");
    *result = *receive;
    const bool fits = result->length <= CAPACITY;
    /* The first mistake: the error path forgets the request. */
    if (faulty && !fits)
        return false;
    haft_object_free(requests, handle);
    return fits;
}

static int source_of(haft_handle handle)
{
    const request *receive = haft_object_use(requests, handle); /* EXPECT: stale-use request */
    return receive != NULL ? receive->source : -1;
}

static void *run_rank(void *argument)
{
    rank *self = argument;
    self->posted = haft_calloc(MESSAGES, sizeof *self->posted, HAFT_MEM_OTHER);
    require(self->posted != NULL, "allocate a queue");
    for (uint32_t tag = 0; tag < MESSAGES; tag++)
        self->posted[tag] = post_receive();
    pthread_barrier_wait(&phase);

    for (uint32_t tag = 0; tag < MESSAGES; tag++) {
        const uint64_t words[CAPACITY + 1] = {(uint64_t)tag * tag};
        const bool oversized = (tag + 1) % OVERSIZED_EVERY == 0;
        send_to(&ranks[(self->number + 1) % RANKS], tag, self->number, words,
                oversized ? CAPACITY + 1 : 1 + tag % CAPACITY);
    }
    pthread_barrier_wait(&phase);

    for (uint32_t tag = 0; tag < MESSAGES; tag++) {
        request message;
        if (!wait_for(self->posted[tag], &message))
            self->truncated++;
        else if (message.words[0] == (uint64_t)tag * tag &&
                 (message.source + 1) % RANKS == self->number)
            self->received++;
        else
            self->damaged++;
    }
    /* The second mistake: asking about a request after its wait. */
    if (faulty && self->number == 0)
        printf("the first message came from rank %d\n", source_of(self->posted[0]));
    haft_free(self->posted);
    return NULL;
}

int main(int argc, char **argv)
{
    faulty = argc > 1 && strcmp(argv[1], "faulty") == 0;
    const haft_table_params params = {.name = "request",
                                      .kind = REQUEST_KIND,
                                      .object_size = sizeof(request),
                                      .max_objects = (size_t)2 * RANKS * MESSAGES};
    require(haft_init() == HAFT_OK && haft_table_create(&params, &requests) == HAFT_OK,
            "create a table");

    pthread_barrier_init(&phase, NULL, RANKS);
    for (int i = 0; i < RANKS; i++) {
        ranks[i].number = i;
        require(pthread_create(&ranks[i].thread, NULL, run_rank, &ranks[i]) == 0, "start a thread");
    }
    unsigned long long received = 0, truncated = 0, damaged = 0;
    for (int i = 0; i < RANKS; i++) {
        pthread_join(ranks[i].thread, NULL);
        received += ranks[i].received;
        truncated += ranks[i].truncated;
        damaged += ranks[i].damaged;
    }
    printf("%llu messages received, %llu too long, %llu damaged\n", received, truncated, damaged);
    fflush(stdout);
    return haft_finalize() == HAFT_OK && damaged == 0 ? 0 : 1;
}
