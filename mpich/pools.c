/* One haft table for each of MPICH's pools, and the init and finalize between which they last. Only
 * the rare paths are here: glue/haft_objects.h inlines allocation, lookup and free into MPICH.
 *
 * MPICH is one counted user of haft. It runs its callbacks by ranges of priority at its own two
 * points; the audit comes when it has freed all that it means to. */
#include "handlemem/table.h"
#include "mpich/adapter.h"
#include "mpich/mpl.h"

#include <haft/finalize.h>
#include <haft/runtime.h>

#include <fnmatch.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    KIND_COUNT = 16,
    /* MPICH reads the handle and the reference count in freed objects. A request's kind and the
     * number of its VCI follow them. */
    OBJECT_HEADER_BYTES = 8,
    REQUEST_HEADER_BYTES = 16,
    REQUEST_KIND = 11,
    COPY_COUNT = 64,
    /* mpi.h fixes the handles of MPI_FLOAT_INT and its four siblings. MPICH never checks a direct
     * handle, so nothing else gets one. */
    PAIR_TYPE_COUNT = 5,
    /* Each bit not spent on slots is a generation bit. */
    FEW = 1 << 16,
    MANY = 1 << 20,
};

typedef struct kind_row {
    const char *name;
    const char *mpich_name;
    uint32_t max_objects;
    uint32_t direct_count;
    uint32_t caller_bits;
    bool persistent;
} kind_row;

static const kind_row kinds[KIND_COUNT] = {
    [1] = {"comm", "COMM", .max_objects = FEW},
    [2] = {"group", "GROUP", .max_objects = MANY},
    [3] = {"datatype", "DATATYPE", .max_objects = MANY, .direct_count = PAIR_TYPE_COUNT},
    [4] = {"file", "FILE", .max_objects = FEW},
    [5] = {"errhandler", "ERRHANDLER", .max_objects = MANY},
    [6] = {"op", "OP", .max_objects = MANY},
    [7] = {"info", "INFO", .max_objects = MANY, .persistent = true},
    [8] = {"win", "WIN", .max_objects = FEW},
    [9] = {"keyval", "KEYVAL", .max_objects = MANY / 4, .caller_bits = 4},
    [10] = {"attribute", "ATTR", .max_objects = MANY},
    [REQUEST_KIND] = {"request", "REQUEST", .max_objects = MANY},
    [12] = {"connection", "VCONN", .max_objects = MANY},
    [13] = {"grequest-class", "GREQ_CLASS", .max_objects = FEW},
    [14] = {"session", "SESSION", .max_objects = FEW},
    [15] = {"internal", "INTERNAL", .max_objects = MANY},
};

/* One of each kind: mpich/apply makes all VCIs share a pool of requests. The pool of infos
 * outlives finalize, and is not among them. */
static haft_mpich_pool *open_pools[KIND_COUNT];
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static haft_mpich_ending postponed;

const char *MPIR_Handle_get_kind_str(int kind)
{
    return kind > 0 && kind < KIND_COUNT ? kinds[kind].mpich_name : "unknown";
}

/* Whether a freed object keeps its contents, at an address that its handle gives. That is so in the
 * tables that are served inline: the others are traced, or under Valgrind, or short of addresses.
 */
static bool keeps_freed_objects(const haft_table *table)
{
    return haft_view_is_whole(haft_view_of(table));
}

haft_table *haft_mpich_pool_open(haft_mpich_pool *pool)
{
    const kind_row *row = &kinds[pool->kind];
    const haft_table_params params = {
        .name = row->name,
        .kind = (uint32_t)pool->kind,
        .object_size = (size_t)pool->size,
        .max_objects = row->max_objects,
        .persistent = row->persistent,
        .direct_objects = row->direct_count != 0 ? pool->direct : NULL,
        .direct_count = row->direct_count,
        .caller_bits = row->caller_bits,
        .kept_bytes = pool->kind == REQUEST_KIND ? REQUEST_HEADER_BYTES : OBJECT_HEADER_BYTES,
    };

    pthread_mutex_lock(&opening);
    haft_table *table = pool->table;
    if (table == NULL && haft_table_create(&params, &table) == HAFT_OK) {
        if (!row->persistent)
            open_pools[pool->kind] = pool;
        /* ch4 itself passes requests by address, and infos are never shared. */
        if (!row->persistent && pool->kind != REQUEST_KIND && !keeps_freed_objects(table))
            pool->copies = calloc(COPY_COUNT, (size_t)pool->size);
        /* Pairs with the acquire in haft_mpich_alloc. */
        __atomic_store_n(&pool->table, table, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&opening);
    return table;
}

static char *copy_of(const haft_mpich_pool *pool, haft_handle handle)
{
    return pool->copies + (size_t)(handle % COPY_COUNT) * (size_t)pool->size;
}

void haft_mpich_pool_copy(const haft_mpich_pool *pool, const void *object)
{
    /* The object may be that copy, if MPICH frees what it has already freed. */
    memmove(copy_of(pool, *(const haft_handle *)object), object, (size_t)pool->size);
}

static void *freed_object(const haft_mpich_pool *pool, haft_handle handle)
{
    if (keeps_freed_objects(pool->table))
        return haft_object_of(pool->table, handle);
    void *const copy = pool->copies != NULL ? copy_of(pool, handle) : NULL;
    return copy != NULL && *(const haft_handle *)copy == handle ? copy : NULL;
}

/* MPICH names the body of MPI_X internal_X. It looks up each handle there first, and stops with an
 * error if it gets NULL. So a stale handle in MPI_Type_free and its like is a second free. */
void *haft_mpich_pool_refuse(haft_mpich_pool *pool, haft_handle handle, const char *file, int line,
                             const char *function)
{
    haft_table *table = haft_mpich_pool_open(pool);
    if (table == NULL)
        return NULL;
    const bool was_freed = haft_handle_check(table, handle) == HAFT_ERR_FREED;
    if (was_freed && fnmatch("internal_*_free?(_keyval)", function, FNM_EXTMATCH) == 0)
        (void)haft_object_free_at(table, handle, file, line, function);
    else
        (void)haft_object_use_at(table, handle, file, line, function);
    return was_freed && fnmatch("internal_*", function, 0) != 0 ? freed_object(pool, handle) : NULL;
}

static uint64_t live_in_pools(void)
{
    uint64_t live = 0;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        haft_table_stats stats;
        if (open_pools[kind] != NULL &&
            haft_table_get_stats(open_pools[kind]->table, &stats) == HAFT_OK)
            live += stats.live;
    }
    return live;
}

/* Makes the pools reusable. @p destroy is false once haft_finalize has destroyed the tables. */
static void close_pools(bool destroy)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        haft_mpich_pool *pool = open_pools[kind];
        if (pool == NULL)
            continue;
        if (destroy)
            (void)haft_table_destroy(pool->table);
        free(pool->copies);
        pool->copies = NULL;
        pool->table = NULL;
        open_pools[kind] = NULL;
    }
}

/* _exit, since this may be reached from an exit handler. */
static void fail(const char *why)
{
    fprintf(stderr, "haft: %s\n", why);
    fflush(NULL);
    _exit(EXIT_FAILURE);
}

void MPL_trinit(void)
{
    if (haft_init() != HAFT_OK)
        fail("MPI cannot start: haft_init failed");
}

/* MPICH has no way to hear of a failure, and never runs a priority out of range. */
void MPIR_Add_finalize(int (*callback)(void *), void *argument, int priority)
{
    if (haft_at_finalize(callback, argument, priority) == HAFT_ERR_NO_MEMORY)
        fail("no memory to register one of MPICH's finalize callbacks");
}

void MPII_Call_finalize_callbacks(int lowest, int highest)
{
    (void)haft_run_finalize_callbacks(lowest, highest);
}

static int do_nothing(void *argument)
{
    (void)argument;
    return 0;
}

/* If the program uses haft too, its own finalize is the last one and audits the heap. */
static haft_status finalize_with_pools(void)
{
    const bool watching = haft_at_finalize(do_nothing, NULL, HAFT_PRIORITY_LOWEST) == HAFT_OK;
    const haft_status status = haft_finalize();
    const bool was_last = !watching || haft_cancel_finalize(do_nothing, NULL) != HAFT_OK;
    close_pools(!was_last);
    return status;
}

/* Leaked handles are still printed, and the heap's leaks still reach the hook and the file. */
static haft_status finalize_without_listing_heap(void)
{
    char printing[sizeof "1"] = "1";
    close_pools(true);
    (void)haft_option_get("HAFT_PRINT", printing, sizeof printing);
    (void)haft_option_set("HAFT_PRINT", "0");
    const haft_status status = haft_finalize();
    (void)haft_option_set("HAFT_PRINT", printing);
    return status;
}

static void audit(haft_mpich_ending ending)
{
    const bool handles_are_fatal = ending.abort_on_leaked_handles && live_in_pools() != 0;
    if (handles_are_fatal)
        (void)haft_option_set("HAFT_FAIL_ON_LEAK", "1"); /* names their kinds without tracing */
    const haft_status status =
        ending.list_heap_leaks ? finalize_with_pools() : finalize_without_listing_heap();
    if (handles_are_fatal)
        fail("MPI handles leaked, and MPIR_CVAR_ABORT_ON_LEAKED_HANDLES is on");
    if (status == HAFT_ERR_LEAK)
        fail("MPI leaked, and HAFT_FAIL_ON_LEAK is on");
}

static void audit_at_exit(void)
{
    audit(postponed);
}

void haft_mpich_finalize(haft_mpich_ending ending)
{
    haft_mpich_mappings_release();
    postponed = ending;
    if (!ending.tool_interface_open || atexit(audit_at_exit) != 0)
        audit(ending);
}
