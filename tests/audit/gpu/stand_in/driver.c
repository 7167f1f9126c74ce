/* A stand-in for libcuda.so.1, with two cards. It behaves as driver 580 was seen to on an H100:
 * cuGetProcAddress gives the exported functions' own addresses, a context takes memory that no call
 * shows, a freed address comes back at once, a bad free gives error 1, and the driver shuts down
 * before the runtime releases its context. Processes share the cards through the file that
 * STAND_IN_CARDS names. With STAND_IN_NEWER, that function is given out in an unknown version.
 * With STAND_IN_STAYS_UP it never shuts down. */
#include "driver.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CARDS = 2,
    BLOCK_LIMIT = 4096,
    SHARE_LIMIT = 64,
    POOL_RESERVED = 5,
    POOL_KEEPS = 32 << 20, /* beyond what is in use */
};

typedef enum sort {
    UNUSED,
    DEVICE,
    PINNED,
    REGISTERED,
    ARRAY,
    PHYSICAL,
    MAPPING,
    PEERS,
} sort;

typedef struct context {
    int device, users;
} context;

typedef struct block {
    sort sort;
    char *start;
    size_t bytes, mapped_bytes;
    int device;
    int references; /* of physical memory */
    int share;      /* from 1 */
    const context *owner;
    struct block *physical;
} block;

static struct cards {
    _Atomic size_t used[CARDS];
    atomic_int share_count;
    struct share {
        atomic_int users;
        int device;
        size_t bytes;
    } shares[SHARE_LIMIT];
} *cards;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static block blocks[BLOCK_LIMIT];
static size_t block_count;
static context primaries[CARDS] = {{0, 0}, {1, 0}};
static _Thread_local context *current;
static bool shut_down;
static void *volatile tables;

static void unlock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&lock);
}
#define LOCKED __attribute__((cleanup(unlock), unused)) const int held = pthread_mutex_lock(&lock)

static bool is_on_card(sort of)
{
    return of == DEVICE || of == ARRAY || of == PHYSICAL;
}

static int take(sort of, int device, void **start, size_t bytes)
{
    LOCKED;
    if (!current)
        return NO_CONTEXT;
    block *each = blocks;
    while (each < blocks + block_count && (each->sort || each->mapped_bytes < bytes))
        each++;
    if (each == blocks + BLOCK_LIMIT || bytes > CARD_BYTES ||
        (is_on_card(of) && cards->used[device] + bytes > CARD_BYTES))
        return OUT_OF_MEMORY;
    block_count += each == blocks + block_count;
    /* Past the C library, as a card's memory is. */
    if (of != REGISTERED && of != MAPPING && !each->start)
        *each = (block){.start = (char *)syscall(SYS_mmap, NULL, bytes + 1, PROT_READ | PROT_WRITE,
                                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
                        .mapped_bytes = bytes};
    if (of == REGISTERED || of == MAPPING)
        *each = (block){.start = *start};
    *each = (block){of, each->start, bytes, each->mapped_bytes, device, 1, 0, current, NULL};
    cards->used[device] += is_on_card(of) ? bytes : 0;
    *start = each->start;
    return 0;
}

static block *find(sort of, const void *start)
{
    for (block *each = blocks; each < blocks + block_count; each++)
        if (each->sort == of && each->start == start)
            return each;
    return NULL;
}

static void drop(block *each)
{
    struct share *const share = each->share ? &cards->shares[each->share - 1] : NULL;
    if (--each->references)
        return;
    if (share && --share->users == 0)
        cards->used[share->device] -= share->bytes;
    else if (!share && is_on_card(each->sort))
        cards->used[each->device] -= each->bytes;
    each->sort = UNUSED;
    if (each->physical)
        drop(each->physical);
}

static int give(sort of, const void *start)
{
    LOCKED;
    block *const found = find(of, start);
    if (shut_down)
        return SHUT_DOWN;
    if (found)
        drop(found);
    return found || !start ? 0 : INVALID_VALUE;
}

static int end_context(context *ended)
{
    LOCKED;
    for (block *each = blocks; each < blocks + block_count; each++)
        if (each->sort && each->owner == ended)
            drop(each);
    cards->used[ended->device] -= ended->users ? CONTEXT_BYTES : 0;
    ended->users = 0;
    return 0;
}

static void shut(void)
{
    shut_down = true;
}

/* As the real one does, it takes host memory slowly, loses some, and reserves vast addresses. */
int cuInit(unsigned flags)
{
    const char *const path = getenv("STAND_IN_CARDS");
    if (cards)
        return (int)flags;
    const int file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (path && (file < 0 || ftruncate(file, sizeof *cards) != 0))
        abort();
    cards = mmap(NULL, sizeof *cards, PROT_READ | PROT_WRITE,
                 path ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file, 0);
    for (int part = 0; getenv("STAND_IN_SLOW_START") && part < 100; part++) {
        tables = memset(malloc(MIB / 8), 1, MIB / 8);
        usleep(2000);
    }
    (void)mmap(NULL, 100 * CARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return getenv("STAND_IN_STAYS_UP") ? 0 : atexit(shut);
}

int cuDeviceGetCount(int *count)
{
    *count = CARDS;
    return 0;
}

int cuDeviceGetUuid_v2(char *uuid, int device)
{
    memset(uuid, 'a' + device, 16);
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    *bytes = CARD_BYTES;
    return device < CARDS ? 0 : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(void **made, int device)
{
    cards->used[device] += primaries[device].users++ ? 0 : CONTEXT_BYTES;
    *made = &primaries[device];
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    if (shut_down)
        return SHUT_DOWN;
    return primaries[device].users == 1 ? end_context(&primaries[device]) : !--primaries[device].users;
}

int cuDevicePrimaryCtxReset(int device)
{
    return end_context(&primaries[device]);
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    *flags = 0;
    *active = primaries[device].users > 0;
    return 0;
}

int cuCtxCreate_v2(void **made, unsigned flags, int device)
{
    *made = current = malloc(sizeof *current);
    *current = (context){device, 1};
    cards->used[device] += CONTEXT_BYTES;
    return (int)flags;
}

int cuCtxDestroy_v2(void *ended)
{
    end_context(ended);
    current = current == ended ? NULL : current;
    free(ended);
    return 0;
}

int cuCtxSetCurrent(void *chosen)
{
    current = chosen;
    return 0;
}

int cuCtxGetCurrent(void **chosen)
{
    *chosen = current;
    return 0;
}

int cuCtxGetDevice(int *device)
{
    if (current)
        *device = current->device;
    return current ? 0 : NO_CONTEXT;
}

atomic_int stand_in_captures;

int cuMemGetInfo_v2(size_t *spare, size_t *total)
{
    if (stand_in_captures) /* not seen on a card; haft must not count on it */
        abort();
    if (!current)
        return NO_CONTEXT;
    *spare = CARD_BYTES - cards->used[current->device];
    *total = CARD_BYTES;
    return 0;
}

static int take_here(sort of, void **start, size_t bytes)
{
    return take(of, current ? current->device : 0, start, bytes);
}

int cuMemAlloc_v2(void **start, size_t bytes)
{
    return bytes ? take_here(DEVICE, start, bytes) : INVALID_VALUE;
}

int cuMemAlloc_v9(void **start, size_t bytes)
{
    return take_here(DEVICE, start, bytes);
}

int cuMemAllocPitch_v2(void **start, size_t *pitch, size_t width, size_t height, unsigned element)
{
    *pitch = (width + 511) / 512 * 512;
    return element ? take_here(DEVICE, start, *pitch * height) : INVALID_VALUE;
}

int cuMemAllocManaged(void **start, size_t bytes, unsigned flags)
{
    return flags ? take_here(DEVICE, start, bytes) : INVALID_VALUE;
}

int cuMemFree_v2(void *start)
{
    return give(DEVICE, start);
}

int cuMemFree_v9(void *start)
{
    return start ? give(DEVICE, start) : 0;
}

int cuMemHostAlloc(void **start, size_t bytes, unsigned flags)
{
    return (int)flags + take_here(PINNED, start, bytes);
}

int cuMemFreeHost(void *start)
{
    return give(PINNED, start);
}

int cuMemHostRegister_v2(void *start, size_t bytes, unsigned flags)
{
    return (int)flags + take_here(REGISTERED, &start, bytes);
}

int cuMemHostUnregister(void *start)
{
    return give(REGISTERED, start) ? NOT_REGISTERED : 0;
}

/* A captured allocation gets an address, and no memory. */
int cuMemAllocAsync(void **start, size_t bytes, stream *order)
{
    if (!order || !order->capturing)
        return take_here(DEVICE, start, bytes);
    *start = order;
    return 0;
}

int cuMemAllocAsync_ptsz(void **start, size_t bytes, stream *order)
{
    return order ? cuMemAllocAsync(start, bytes, order) : take_here(DEVICE, start, bytes);
}

int cuMemFreeAsync(void *start, stream *order)
{
    return order && order->capturing ? 0 : give(DEVICE, start);
}

int cuMemFreeAsync_ptsz(void *start, stream *order)
{
    return order ? cuMemFreeAsync(start, order) : give(DEVICE, start);
}

int cuDeviceGetMemPool(void **pool, int device)
{
    *pool = &primaries[device];
    return 0;
}

int cuMemPoolGetAttribute(void *pool, int attribute, uint64_t *value)
{
    *value = attribute == POOL_RESERVED ? POOL_KEEPS : 0;
    return pool ? 0 : INVALID_VALUE;
}

int cuStreamBeginCapture_v2(stream *order, int mode)
{
    stand_in_captures++;
    order->capturing = 1;
    return mode;
}

int cuStreamEndCapture(stream *order, void **graph)
{
    stand_in_captures--;
    order->capturing = 0;
    *graph = order;
    return 0;
}

int cuStreamIsCapturing(stream *order, int *status)
{
    *status = (uintptr_t)order > 2 && order->capturing;
    return 0;
}

int cuArray3DCreate_v2(void **array, const array_shape *shape)
{
    return take_here(ARRAY, array, shape->width * shape->height * shape->channels * sizeof(float));
}

int cuArrayDestroy(void *array)
{
    return give(ARRAY, array);
}

int cuMemCreate(void **handle, size_t bytes, const placement *where, uint64_t flags)
{
    return (int)flags + take(PHYSICAL, where->location, handle, bytes);
}

int cuMemRelease(void *handle)
{
    return give(PHYSICAL, handle);
}

int cuMemMap(void *start, size_t bytes, size_t offset, void *handle, uint64_t flags)
{
    if (offset || flags || take_here(MAPPING, &start, bytes))
        return INVALID_VALUE;
    LOCKED;
    (find(MAPPING, start)->physical = find(PHYSICAL, handle))->references++;
    return 0;
}

int cuMemUnmap(void *start, size_t bytes)
{
    LOCKED;
    for (block *each = blocks; each < blocks + block_count; each++)
        if (each->sort == MAPPING && (size_t)(each->start - (char *)start) < bytes)
            drop(each);
    return 0;
}

int cuMemRetainAllocationHandle(void **handle, void *address)
{
    LOCKED;
    block *const physical = find(MAPPING, address)->physical;
    physical->references++;
    *handle = physical->start;
    return 0;
}

static int share(sort of, void *start)
{
    LOCKED;
    block *const found = find(of, start);
    if (!found->share) {
        found->share = ++cards->share_count;
        cards->shares[found->share - 1] = (struct share){1, found->device, found->bytes};
    }
    return found->share;
}

int cuIpcGetMemHandle(ipc_handle *handle, void *start)
{
    *handle = (ipc_handle){{(uint64_t)share(DEVICE, start)}};
    return 0;
}

/* A number stands for the file descriptor. */
int cuMemExportToShareableHandle(void *shareable, void *handle, int type, uint64_t flags)
{
    *(int *)shareable = share(PHYSICAL, handle);
    return type && !flags ? 0 : INVALID_VALUE;
}

int cuMemImportFromShareableHandle(void **handle, void *shareable, int type)
{
    struct share *const shared = &cards->shares[(intptr_t)shareable - 1];
    if (!type || take(PHYSICAL, shared->device, handle, 0))
        return INVALID_VALUE;
    LOCKED;
    find(PHYSICAL, *handle)->share = (int)(intptr_t)shareable;
    shared->users++;
    return 0;
}

int cuMemGetAllocationPropertiesFromHandle(placement *where, void *handle)
{
    LOCKED;
    *where = (placement){.type = 1, .location_type = 1, .location = find(PHYSICAL, handle)->device};
    return 0;
}

int cuIpcOpenMemHandle_v2(void **start, ipc_handle handle, unsigned flags)
{
    if (!flags || take_here(PEERS, start, 1))
        return INVALID_VALUE;
    LOCKED;
    find(PEERS, *start)->share = (int)handle.words[0];
    cards->shares[handle.words[0] - 1].users++;
    return 0;
}

int cuIpcCloseMemHandle(void *start)
{
    return give(PEERS, start);
}

/* @p flags is 2 for the twins with a default stream for each thread. */
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status)
{
#define ROW(name, ...) {#name, {__VA_ARGS__}}
#define PLAIN(name) ROW(name, name)
#define SECOND(name) ROW(name, name##_v2)
    static const struct {
        const char *name;
        void *functions[3]; /* usual, twin, newer */
    } rows[] = {
        PLAIN(cuInit), SECOND(cuGetProcAddress), PLAIN(cuDevicePrimaryCtxRetain),
        SECOND(cuDevicePrimaryCtxRelease), PLAIN(cuDevicePrimaryCtxReset), PLAIN(cuCtxSetCurrent),
        ROW(cuMemAlloc, cuMemAlloc_v2, NULL, cuMemAlloc_v9), SECOND(cuMemAllocPitch),
        ROW(cuMemFree, cuMemFree_v2, NULL, cuMemFree_v9), PLAIN(cuMemAllocManaged),
        PLAIN(cuMemHostAlloc), PLAIN(cuMemFreeHost), SECOND(cuMemHostRegister), PLAIN(cuMemHostUnregister),
        ROW(cuMemAllocAsync, cuMemAllocAsync, cuMemAllocAsync_ptsz),
        ROW(cuMemFreeAsync, cuMemFreeAsync, cuMemFreeAsync_ptsz),
        ROW(cuMemcpyAsync, cuMemcpyAsync, cuMemcpyAsync_ptsz), PLAIN(cuLaunchKernel),
        SECOND(cuStreamBeginCapture), PLAIN(cuStreamEndCapture), SECOND(cuArray3DCreate), PLAIN(cuArrayDestroy),
    };
    const char *const newer = getenv("STAND_IN_NEWER");
    *function = NULL;
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++)
        if (strcmp(name, rows[row].name) == 0)
            *function = rows[row].functions[newer && strcmp(name, newer) == 0 ? 2 : flags == 2] ?: rows[row].functions[0];
    if (status)
        *status = !*function;
    return *function && version ? 0 : NOT_FOUND;
}
