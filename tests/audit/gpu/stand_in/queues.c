/* The stand-in driver's streams. Each is a thread that does its work in order, and a kernel is a
 * function of the host's. */
#include "driver.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WORK_LIMIT = 1024,
    FROM_HOST = 1,
};

typedef struct work {
    kernel *function; /* NULL for a copy */
    void *argument;
    copy_2d copy;
} work;

typedef struct queue {
    stream stream;
    work works[WORK_LIMIT];
    atomic_size_t queued, done;
    atomic_bool ended;
    pthread_t thread;
} queue;

typedef struct event {
    const queue *order;
    size_t position;
} event;

static void (*_Atomic on_query)(stream *order);

void stand_in_listen(void (*listener)(stream *order))
{
    on_query = listener;
}

static char *first_byte(const copy_side *side)
{
    return (side->memory_type == FROM_HOST ? side->host : side->device) + side->y * side->pitch + side->x;
}

static void perform(const work *next)
{
    if (next->function)
        next->function(next->argument);
    for (size_t row = 0; row < next->copy.height; row++)
        memcpy(first_byte(&next->copy.to) + row * next->copy.to.pitch,
               first_byte(&next->copy.from) + row * next->copy.from.pitch, next->copy.width);
}

static void *serve(void *argument)
{
    queue *const own = argument;
    while (!own->ended) {
        if (own->done == own->queued) {
            usleep(200);
            continue;
        }
        perform(&own->works[own->done % WORK_LIMIT]);
        own->done++;
    }
    return NULL;
}

int cuStreamCreate(stream **made, unsigned flags)
{
    queue *const own = calloc(1, sizeof *own);
    (void)flags;
    *made = &own->stream;
    return pthread_create(&own->thread, NULL, serve, own);
}

/* The default stream, and each thread's, are one here. */
static queue *queue_of(stream *order)
{
    static stream *usual;
    if (!usual && (uintptr_t)order <= 2)
        cuStreamCreate(&usual, 0);
    queue *const own = (queue *)((uintptr_t)order <= 2 ? usual : order);
    if (own->ended)
        abort();
    return own;
}

/* A copy on an idle stream ends at once, however busy the machine is. */
static int add(stream *order, work next)
{
    queue *const own = queue_of(order);
    if (own->stream.capturing)
        return 0;
    if (!next.function && own->done == own->queued) {
        perform(&next);
    } else {
        own->works[own->queued % WORK_LIMIT] = next;
        own->queued++;
    }
    return 0;
}

/* NVIDIA's manual says that a question spoils a capture. */
static int status_of(const queue *order, size_t position)
{
    if (stand_in_captures)
        abort();
    return order->done < position ? NOT_READY : 0;
}

int cuStreamQuery(stream *order)
{
    if (on_query)
        on_query(order);
    return status_of(queue_of(order), queue_of(order)->queued);
}

int cuStreamSynchronize(stream *order)
{
    while (status_of(queue_of(order), queue_of(order)->queued))
        usleep(200);
    return 0;
}

/* Its memory is kept, so that a later use is seen. */
int cuStreamDestroy_v2(stream *order)
{
    queue *const own = queue_of(order);
    cuStreamSynchronize(order);
    own->ended = true;
    return pthread_join(own->thread, NULL);
}

int cuEventCreate(void **made, unsigned flags)
{
    (void)flags;
    *made = calloc(1, sizeof(event));
    return 0;
}

int cuEventRecord(void *marker, stream *order)
{
    *(event *)marker = (event){queue_of(order), queue_of(order)->queued};
    return 0;
}

int cuEventQuery(void *marker)
{
    return status_of(((event *)marker)->order, ((event *)marker)->position);
}

int cuEventDestroy_v2(void *marker)
{
    free(marker);
    return 0;
}

int cuMemcpy2DAsync_v2(const copy_2d *copy, stream *order)
{
    return add(order, (work){.copy = *copy});
}

int cuMemcpyAsync(void *to, void *from, size_t bytes, stream *order)
{
    return add(order, (work){.copy = {{.device = from}, {.device = to}, bytes, 1}});
}

int cuMemcpyAsync_ptsz(void *to, void *from, size_t bytes, stream *order)
{
    return add(order, (work){.copy = {{.device = from}, {.device = to}, bytes, 1}});
}

int cuLaunchKernel(kernel *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                   unsigned y, unsigned z, unsigned shared_bytes, stream *order, void **parameters,
                   void **extra)
{
    if (grid_x * grid_y * grid_z * x * y * z != 1 || shared_bytes || extra)
        return INVALID_VALUE;
    return add(order, (work){.function = function, .argument = *(void **)parameters[0]});
}

int cuLaunchHostFunc(stream *order, kernel *function, void *argument)
{
    return add(order, (work){.function = function, .argument = argument});
}
