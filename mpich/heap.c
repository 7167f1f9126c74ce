/* MPICH's tracing heap, on trmem. It is set up when the library is loaded, because MPICH
 * allocates before it calls MPL_trinit, and haft's options are fixed from then on. */
#include "base/io.h"
#include "base/parse.h"
#include "mpich/adapter.h"
#include "mpich/mpl.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size) haft_malloc(size, HAFT_MEM_OTHER)
#define uthash_free(block, size) haft_free(block)
#include <uthash.h>

/* In the order of MPL_memory_class. */
static const char *const class_names[HAFT_MPICH_CLASS_COUNT] = {
    "address", "object", "comm",    "group", "strings", "rma",      "buffer",
    "shm",     "thread", "dynamic", "io",    "greq",    "datatype", "mpit",
    "debug",   "pm",     "coll",    "user",  "other",
};

enum {
    /* Allocations between two looks at the overhead, each of which sums over all threads. */
    OVERHEAD_STRIDE = 256,
    /* The bits of MPL_TRMEM_TRACELEVEL. */
    LOG_ALLOCATIONS = 1,
    LOG_FREES = 2,
    LOG_MAPPINGS = 4,
};

haft_mpich_heap_calls haft_mpich_heap = {
    .allocate = haft_malloc_at,
    .allocate_zeroed = haft_calloc_at,
    .resize = haft_realloc_at,
    .release = haft_free_at,
};

static haft_mem_class info_class;
static uint64_t log_bits;
static _Atomic uint64_t max_overhead; /* 0 for no warning */
static _Atomic int world_rank = -1;
static haft_mark end_of_init;

/* MPICH leaves some of its shared memory mapped, and its own tracing never lists a mapping. No
 * application can mend that, so finalize unmaps what is left instead of reporting it. */
typedef struct kept_mapping {
    void *address;
    size_t length;
    UT_hash_handle hh;
} kept_mapping;

static kept_mapping *mappings;
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

/* One that cannot be noted is reported after all, if MPICH leaves it. */
static void remember_mapping(void *address, size_t length)
{
    kept_mapping *added = haft_malloc(sizeof *added, HAFT_MEM_OTHER);
    if (added == NULL)
        return;
    *added = (kept_mapping){.address = address, .length = length};
    pthread_mutex_lock(&mappings_lock);
    HASH_ADD_PTR(mappings, address, added);
    if (added->hh.tbl == NULL)
        haft_free(added);
    pthread_mutex_unlock(&mappings_lock);
}

static void forget_mapping(void *address)
{
    kept_mapping *found;
    pthread_mutex_lock(&mappings_lock);
    HASH_FIND_PTR(mappings, &address, found);
    if (found != NULL)
        HASH_DEL(mappings, found);
    pthread_mutex_unlock(&mappings_lock);
    haft_free(found);
}

/* No other thread is in MPICH by now. */
void haft_mpich_mappings_release(void)
{
    kept_mapping *each = mappings;
    HASH_CLEAR(hh, mappings);
    while (each != NULL) {
        kept_mapping *const next = each->hh.next;
        (void)haft_munmap(each->address, each->length);
        haft_free(each);
        each = next;
    }
}

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...)
{
    HAFT_UNCANCELLABLE;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
}

static haft_mem_class class_of(int mpl_class)
{
    const bool known = mpl_class >= 0 && mpl_class < HAFT_MPICH_CLASS_COUNT;
    return known ? haft_mpich_heap.classes[mpl_class] : HAFT_MEM_OTHER;
}

/* Warns once at the limit, and again at each doubling. */
static void watch_overhead(void)
{
    static _Atomic uint64_t allocations;
    uint64_t limit = max_overhead;
    haft_heap_stats stats;
    if (limit == 0 || allocations++ % OVERHEAD_STRIDE != 0 ||
        haft_heap_get_stats(HAFT_MEM_ALL, &stats) != HAFT_OK || stats.overhead_bytes <= limit)
        return;
    if (atomic_compare_exchange_strong(&max_overhead, &limit, 2 * stats.overhead_bytes))
        say("haft: tracing takes %ju bytes on rank %d, over MPL_TRMEM_MAX_OVERHEAD\n",
            (uintmax_t)stats.overhead_bytes, world_rank);
}

static void *allocated(void *block, size_t size, const char *file, int line)
{
    if (block == NULL)
        return NULL;
    if (log_bits & LOG_ALLOCATIONS)
        say("[%d] allocated %zu bytes at %p in %s:%d\n", world_rank, size, block, file, line);
    watch_overhead();
    return block;
}

static void freeing(const void *block, const char *file, int line)
{
    if (block != NULL && (log_bits & LOG_FREES))
        say("[%d] freeing %p in %s:%d\n", world_rank, block, file, line);
}

static void *watched_malloc(size_t size, haft_mem_class mem_class, const char *file, int line,
                            const char *function)
{
    return allocated(haft_malloc_at(size, mem_class, file, line, function), size, file, line);
}

static void *watched_calloc(size_t count, size_t size, haft_mem_class mem_class, const char *file,
                            int line, const char *function)
{
    void *block = haft_calloc_at(count, size, mem_class, file, line, function);
    return allocated(block, count * size, file, line);
}

static void *watched_realloc(void *block, size_t size, haft_mem_class mem_class, const char *file,
                             int line, const char *function)
{
    void *moved = haft_realloc_at(block, size, mem_class, file, line, function);
    if (moved != NULL || size == 0)
        freeing(block, file, line);
    return allocated(moved, size, file, line);
}

static void watched_free(void *block, const char *file, int line, const char *function)
{
    freeing(block, file, line);
    haft_free_at(block, file, line, function);
}

static bool parse_number(haft_span text, uint64_t *value)
{
    return haft_parse_number(text, UINT64_MAX, value);
}

/* 0 if the variable is unset, empty or not what it @p takes. */
static uint64_t read_setting(const char *name, bool (*parse)(haft_span, uint64_t *),
                             const char *takes)
{
    const char *const text = getenv(name) ?: "";
    const haft_span trimmed = haft_span_trimmed(text, strlen(text));
    uint64_t value = 0;
    if (trimmed.length > 0 && !parse(trimmed, &value))
        say("haft: %s is ignored: it takes %s\n", name, takes);
    return value;
}

static bool read_switch(const char *name)
{
    return read_setting(name, haft_parse_switch, "yes or no");
}

static uint64_t read_number(const char *name)
{
    return read_setting(name, parse_number, "a whole number");
}

static void suggest(const char *option, const char *value, const char *because)
{
    if (getenv(option) != NULL)
        return;
    const haft_status status = haft_option_set(option, value);
    if (status != HAFT_OK)
        say("haft: %s cannot set %s: %s\n", because, option, haft_status_text(status));
}

/* Turns MPICH's MPL_TRMEM_ settings into haft's options. In MPICH they need a tracing build, so
 * here those that check or log memory turn tracing on. A HAFT_ variable wins over them. */
__attribute__((constructor)) static void set_up_heap(void)
{
    const bool zero = read_switch("MPL_TRMEM_INITZERO");
    if (read_switch("MPL_TRMEM_INIT")) {
        suggest("HAFT_TRACE", "1", "MPL_TRMEM_INIT");
        suggest("HAFT_FILL", zero ? "zero" : "pattern", "MPL_TRMEM_INIT");
    }
    if (read_switch("MPL_TRMEM_VALIDATE")) {
        suggest("HAFT_TRACE", "1", "MPL_TRMEM_VALIDATE");
        suggest("HAFT_VALIDATE", "1", "MPL_TRMEM_VALIDATE");
    }
    log_bits = read_number("MPL_TRMEM_TRACELEVEL");
    if (log_bits != 0)
        suggest("HAFT_TRACE", "1", "MPL_TRMEM_TRACELEVEL");
    max_overhead = read_number("MPL_TRMEM_MAX_OVERHEAD");
    if (log_bits != 0 || max_overhead != 0) {
        haft_mpich_heap.allocate = watched_malloc;
        haft_mpich_heap.allocate_zeroed = watched_calloc;
        haft_mpich_heap.resize = watched_realloc;
        haft_mpich_heap.release = watched_free;
    }
    /* A class that cannot be registered stays HAFT_MEM_OTHER. */
    for (int i = 0; i < HAFT_MPICH_CLASS_COUNT; i++)
        (void)haft_mem_class_register(class_names[i], 0, &haft_mpich_heap.classes[i]);
    (void)haft_mem_class_register("info", HAFT_MEM_PERSISTENT, &info_class);
}

void MPL_trconfig(int rank, int need_thread_safety)
{
    (void)need_thread_safety; /* haft always is */
    world_rank = rank;
    haft_set_rank(rank);
    end_of_init = haft_mark_take("MPI_Init");
}

void *MPL_trmalloc(size_t size, int mpl_class, int line, const char *file)
{
    return haft_mpich_heap.allocate(size, class_of(mpl_class), file, line, NULL);
}

void *MPL_trcalloc(size_t count, size_t size, int mpl_class, int line, const char *file)
{
    return haft_mpich_heap.allocate_zeroed(count, size, class_of(mpl_class), file, line, NULL);
}

void *MPL_trrealloc(void *block, size_t size, int mpl_class, int line, const char *file)
{
    return haft_mpich_heap.resize(block, size, class_of(mpl_class), file, line, NULL);
}

void *MPL_traligned_alloc(size_t alignment, size_t size, int mpl_class, int line, const char *file)
{
    void *block = haft_aligned_alloc_at(alignment, size, class_of(mpl_class), file, line, NULL);
    return allocated(block, size, file, line);
}

void *MPL_trstrdup(const char *text, int line, const char *file)
{
    return allocated(haft_strdup_at(text, file, line, NULL), strlen(text) + 1, file, line);
}

void MPL_trfree(void *block, int line, const char *file)
{
    haft_mpich_heap.release(block, file, line, NULL);
}

void *MPL_trmmap(void *address, size_t length, int protection, int flags, int fd, off_t offset,
                 int mpl_class, int line, const char *file)
{
    void *mapping = haft_mmap_at(address, length, protection, flags, fd, offset,
                                 class_of(mpl_class), file, line, NULL);
    if (mapping == MAP_FAILED)
        return mapping;
    remember_mapping(mapping, length);
    if (log_bits & LOG_MAPPINGS)
        say("[%d] mapped %zu bytes at %p in %s:%d\n", world_rank, length, mapping, file, line);
    return mapping;
}

void MPL_trmunmap(void *address, size_t length, int mpl_class, int line, const char *file)
{
    (void)mpl_class; /* haft remembers it */
    forget_mapping(address);
    (void)haft_munmap_at(address, length, file, line, NULL);
}

int MPL_trvalid(const char *heading)
{
    return MPL_trvalid2(heading, 0, NULL);
}

int MPL_trvalid2(const char *heading, int line, const char *file)
{
    const uint64_t damaged = haft_heap_validate_at(file, line, NULL);
    if (damaged == 0 || heading == NULL)
        return (int)damaged;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* the format is MPICH's interface */
    if (line > 0)
        say(heading, line, file);
    else
        say("%s\n", heading);
#pragma GCC diagnostic pop
    return (int)damaged;
}

void MPL_trdump(FILE *stream, int first_id)
{
    (void)haft_heap_dump(stream != NULL ? stream : stderr,
                         first_id > 0 ? end_of_init : HAFT_MARK_START);
}

void MPL_trcategorydump(FILE *stream)
{
    (void)haft_heap_dump_classes(stream != NULL ? stream : stderr);
}

void *MPL_direct_malloc(size_t size)
{
    return haft_malloc(size, info_class);
}

void *MPL_direct_calloc(size_t count, size_t size)
{
    return haft_calloc(count, size, info_class);
}

void *MPL_direct_realloc(void *block, size_t size)
{
    return haft_realloc(block, size, info_class);
}

char *MPL_direct_strdup(const char *text)
{
    const size_t size = strlen(text) + 1;
    char *copy = haft_malloc(size, info_class);
    return copy != NULL ? memcpy(copy, text, size) : NULL;
}

void MPL_direct_free(void *block)
{
    haft_free(block);
}

char *MPL_strdup_no_spaces(const char *text)
{
    char *copy = MPL_trstrdup(text, __LINE__, __FILE__);
    if (copy == NULL)
        return NULL;
    char *end = copy;
    for (; *text != '\0'; text++)
        if (*text != ' ')
            *end++ = *text;
    *end = '\0';
    return copy;
}
