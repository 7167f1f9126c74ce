/* Process tables. The entries are kept in the very array that a debugger reads, so publishing
 * copies nothing, and a rank costs that entry alone: its strings are shared through a pool. */
#include <haft/procinfo.h>

#include "procinfo/token.h"

#include <string.h>

#define CHUNK_BYTES (16384 - sizeof(void *)) /* with its link, a size class of any allocator */
#define FIRST_BUCKET_COUNT 16

_Static_assert(HAFT_PROCTABLE_TEXT_LIMIT < CHUNK_BYTES, "any string fits an empty chunk");

typedef struct string_chunk {
    struct string_chunk *older;
    char bytes[CHUNK_BYTES];
} chunk;

/* A set of strings. They are packed end to end in chunks, and found through an open-addressed array
 * of pointers. A host's name then costs its own bytes and about two pointers, where a block and a
 * uthash entry for each would cost a hundred: a job may have a quarter of a million hosts. */
typedef struct string_pool {
    struct string_chunk *chunks; /* newest first */
    size_t room;                 /* bytes left in the newest */
    char **buckets;
    size_t bucket_count; /* 0 or a power of two */
    size_t string_count;
} string_pool;

/* The bucket that holds @p text, or the empty one where it belongs. */
static char **bucket_for(char **buckets, size_t bucket_count, const char *text)
{
    size_t at = haft_hash_bytes(0, text, strlen(text)) & (bucket_count - 1);
    while (buckets[at] != NULL && strcmp(buckets[at], text) != 0)
        at = (at + 1) & (bucket_count - 1);
    return &buckets[at];
}

static bool add_buckets(string_pool *pool)
{
    const size_t count = pool->bucket_count == 0 ? FIRST_BUCKET_COUNT : 2 * pool->bucket_count;
    char **buckets = haft_calloc(count, sizeof *buckets, HAFT_MEM_PROCINFO);
    if (buckets == NULL)
        return false;
    for (size_t i = 0; i < pool->bucket_count; i++) {
        if (pool->buckets[i] != NULL)
            *bucket_for(buckets, count, pool->buckets[i]) = pool->buckets[i];
    }
    haft_free(pool->buckets);
    pool->buckets = buckets;
    pool->bucket_count = count;
    return true;
}

static char *store(string_pool *pool, const char *text, size_t size)
{
    if (size > pool->room) {
        chunk *fresh = haft_malloc(sizeof *fresh, HAFT_MEM_PROCINFO);
        if (fresh == NULL)
            return NULL;
        fresh->older = pool->chunks;
        pool->chunks = fresh;
        pool->room = CHUNK_BYTES;
    }
    char *copy = memcpy(pool->chunks->bytes + CHUNK_BYTES - pool->room, text, size);
    pool->room -= size;
    pool->string_count++;
    return copy;
}

/* The pool's copy of @p text, which never moves, or NULL when memory runs out. */
static char *pool_keep(string_pool *pool, const char *text, size_t length)
{
    if (4 * pool->string_count >= 3 * pool->bucket_count && !add_buckets(pool))
        return NULL;
    char **bucket = bucket_for(pool->buckets, pool->bucket_count, text);
    if (*bucket == NULL)
        *bucket = store(pool, text, length + 1);
    return *bucket;
}

typedef struct process_table {
    haft_held held;
    size_t size;
    size_t filled;
    string_pool strings;
    haft_process *latest; /* the entry set last, whose strings the next rank probably shares */
    haft_process **exposed_entries;
    int *exposed_size;
    haft_process entries[]; /* host_name is NULL until a rank is set */
} process_table;

static void release(void *object)
{
    process_table *table = object;
    if (table->exposed_entries != NULL && *table->exposed_entries == table->entries) {
        *table->exposed_size = 0;
        *table->exposed_entries = NULL;
    }
    for (chunk *each = table->strings.chunks, *older; each != NULL; each = older) {
        older = each->older;
        haft_free(each);
    }
    haft_free(table->strings.buckets);
    haft_free(table);
}

static const haft_token_kind kind = {.name = "process-table", .release = release};

haft_status haft_proctable_create(size_t size, haft_proctable **table)
{
    if (table == NULL)
        return HAFT_ERR_ARGUMENT;
    *table = NULL;
    if (size == 0)
        return HAFT_ERR_ARGUMENT;
    if (size > HAFT_PROCTABLE_LIMIT)
        return HAFT_ERR_LIMIT;
    process_table *fresh =
        haft_calloc(1, sizeof *fresh + size * sizeof fresh->entries[0], HAFT_MEM_PROCINFO);
    if (fresh == NULL)
        return HAFT_ERR_NO_MEMORY;
    fresh->size = size;
    void *token = NULL;
    const haft_status status = haft_token_add(&kind, &fresh->held, &token);
    *table = token;
    return status;
}

static haft_status share(process_table *table, const char *text, char *likely, char **shared)
{
    if (text == NULL || text[0] == '\0')
        return HAFT_ERR_ARGUMENT;
    if (likely != NULL && strcmp(text, likely) == 0) {
        *shared = likely;
        return HAFT_OK;
    }
    const size_t length = strnlen(text, HAFT_PROCTABLE_TEXT_LIMIT + 1);
    if (length > HAFT_PROCTABLE_TEXT_LIMIT)
        return HAFT_ERR_LIMIT;
    *shared = pool_keep(&table->strings, text, length);
    return *shared == NULL ? HAFT_ERR_NO_MEMORY : HAFT_OK;
}

static haft_status set_rank(process_table *table, size_t rank, const char *host,
                            const char *executable, int pid)
{
    if (rank >= table->size || pid < 0)
        return HAFT_ERR_ARGUMENT;
    if (table->entries[rank].host_name != NULL)
        return HAFT_ERR_EXISTS;
    haft_process entry = table->latest != NULL ? *table->latest : (haft_process){0};
    entry.pid = pid;
    haft_status status = share(table, host, entry.host_name, &entry.host_name);
    if (status == HAFT_OK)
        status = share(table, executable, entry.executable_name, &entry.executable_name);
    if (status != HAFT_OK)
        return status;
    table->entries[rank] = entry;
    table->latest = &table->entries[rank];
    table->filled++;
    return HAFT_OK;
}

haft_status haft_proctable_set(haft_proctable *table, size_t rank, const char *host,
                               const char *executable, int pid)
{
    process_table *live = haft_token_enter(&kind, table, __builtin_return_address(0));
    if (live == NULL)
        return haft_token_refusal(table);
    return haft_token_leave(set_rank(live, rank, host, executable, pid));
}

const haft_process *haft_proctable_get(haft_proctable *table, size_t rank)
{
    const process_table *live = haft_token_enter(&kind, table, __builtin_return_address(0));
    if (live == NULL)
        return NULL;
    const bool is_set = rank < live->size && live->entries[rank].host_name != NULL;
    haft_token_leave(HAFT_OK);
    return is_set ? &live->entries[rank] : NULL;
}

static haft_status expose(process_table *table, haft_process **entries, int *size)
{
    if (entries == NULL || size == NULL)
        return HAFT_ERR_ARGUMENT;
    if (table->filled < table->size)
        return HAFT_ERR_NOT_FOUND;
    if (table->exposed_entries != NULL &&
        (table->exposed_entries != entries || table->exposed_size != size))
        return HAFT_ERR_EXISTS;
    table->exposed_entries = entries;
    table->exposed_size = size;
    *entries = table->entries;
    *size = (int)table->size;
    return HAFT_OK;
}

haft_status haft_proctable_expose(haft_proctable *table, haft_process **entries, int *size)
{
    process_table *live = haft_token_enter(&kind, table, __builtin_return_address(0));
    if (live == NULL)
        return haft_token_refusal(table);
    return haft_token_leave(expose(live, entries, size));
}

haft_status haft_proctable_destroy(haft_proctable *table)
{
    return haft_token_destroy(&kind, table, __builtin_return_address(0));
}
