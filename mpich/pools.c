/* One haft table for each of MPICH's pools. Only the rare paths are here: glue/haft_objects.h
 * inlines allocation, lookup and free into MPICH. */
#include "mpich/pools.h"

#include "mpich/adapter.h"
#include "mpich/mpl.h"

#include <fnmatch.h>
#include <pthread.h>

enum {
    KIND_COUNT = 16,
    /* The handle and the reference count, which MPICH reads in freed objects. */
    OBJECT_HEADER_BYTES = 8,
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
    [11] = {"request", "REQUEST", .max_objects = MANY},
    [12] = {"connection", "VCONN", .max_objects = MANY},
    [13] = {"grequest-class", "GREQ_CLASS", .max_objects = FEW},
    [14] = {"session", "SESSION", .max_objects = FEW},
    [15] = {"internal", "INTERNAL", .max_objects = MANY},
};

/* With ch3, MPICH has one pool of each kind. */
static haft_mpich_pool *open_pools[KIND_COUNT];
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

const char *MPIR_Handle_get_kind_str(int kind)
{
    return kind > 0 && kind < KIND_COUNT ? kinds[kind].mpich_name : "unknown";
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
        .kept_bytes = OBJECT_HEADER_BYTES,
    };

    pthread_mutex_lock(&opening);
    haft_table *table = pool->table;
    if (table == NULL && haft_table_create(&params, &table) == HAFT_OK) {
        if (!row->persistent)
            open_pools[pool->kind] = pool;
        /* Pairs with the acquire in haft_mpich_alloc. */
        __atomic_store_n(&pool->table, table, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&opening);
    return table;
}

/* MPI_Type_free and its like look their handle up first, and stop there if it is stale. MPICH
 * names the body of MPI_X internal_X. */
static bool frees_its_handle(const char *function)
{
    return fnmatch("internal_*_free?(_keyval)", function, FNM_EXTMATCH) == 0;
}

void haft_mpich_pool_refuse(haft_mpich_pool *pool, haft_handle handle, const char *file, int line,
                            const char *function)
{
    haft_table *table = haft_mpich_pool_open(pool);
    if (table == NULL)
        return;
    if (frees_its_handle(function) && haft_handle_check(table, handle) == HAFT_ERR_FREED)
        (void)haft_object_free_at(table, handle, file, line, function);
    else
        (void)haft_object_use_at(table, handle, file, line, function);
}

uint64_t haft_mpich_pools_live(void)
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

void haft_mpich_pools_close(bool destroy)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        haft_mpich_pool *pool = open_pools[kind];
        if (pool == NULL)
            continue;
        if (destroy)
            (void)haft_table_destroy(pool->table);
        pool->table = NULL;
        open_pools[kind] = NULL;
    }
}
