/* A stand-in for PyTorch's caching allocator, in libc10_cuda.so. It cuts tensors from segments that
 * it never gives back, reuses a freed tensor's place, and tells libc10 of each. */
#include "c10.h"
#include "runtime.h"

#include <pthread.h>
#include <sys/prctl.h>

#define SEGMENT (20 * MIB)

enum {
    TENSOR_LIMIT = 4096,
    CUDA_0 = 1, /* a c10::Device */
    CPU = 0xff00,
};

void *tensor_new(size_t bytes);
void tensor_delete(void *start);
void *tensor_backward(size_t bytes);
size_t max_memory_allocated(void);

static struct {
    char *start;
    size_t bytes;
    int live;
} tensors[TENSOR_LIMIT];
static size_t count, allocated, most_allocated, reserved, room;
static char *next;

void *tensor_new(size_t bytes)
{
    size_t index = 0;
    while (index < count && (tensors[index].live || tensors[index].bytes != bytes))
        index++;
    if (index == count && room < bytes) {
        const size_t size = (bytes + SEGMENT - 1) / SEGMENT * SEGMENT;
        if (cudaMalloc((void **)&next, size) != 0) {
            report_refusal((int64_t)bytes, allocated, reserved, CUDA_0);
            return NULL;
        }
        reserved += room = size;
    }
    if (index == count) {
        tensors[count].start = next;
        tensors[count++].bytes = bytes;
        next += bytes;
        room -= bytes;
    }
    tensors[index].live = 1;
    allocated += bytes;
    most_allocated = allocated > most_allocated ? allocated : most_allocated;
    report_usage(&count, 1, 1, 0, CPU);
    report_usage(tensors[index].start, (int64_t)bytes, allocated, reserved, CUDA_0);
    return tensors[index].start;
}

void tensor_delete(void *start)
{
    size_t index = 0;
    while (tensors[index].start != start)
        index++;
    tensors[index].live = 0;
    allocated -= tensors[index].bytes;
    report_usage(start, -(int64_t)tensors[index].bytes, allocated, reserved, CUDA_0);
}

static void *run_backward(void *bytes)
{
    prctl(PR_SET_NAME, "pt_autograd_0");
    return tensor_new(*(size_t *)bytes);
}

/* The first gradient is made by the caller, and the rest by a thread of the engine's. */
void *tensor_backward(size_t bytes)
{
    pthread_t engine;
    void *gradient;
    void *const first = tensor_new(512);
    pthread_create(&engine, NULL, run_backward, &bytes);
    pthread_join(engine, &gradient);
    tensor_delete(first);
    return gradient;
}

size_t max_memory_allocated(void)
{
    return most_allocated;
}
