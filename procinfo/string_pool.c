/* Strings are packed end to end in chunks and found through an open-addressed array of pointers.
 * A host's name then costs its own bytes and about two pointers, where a block and a uthash entry
 * for each would cost a hundred: a job may have a quarter of a million hosts. */
#include "procinfo/string_pool.h"

#include "base/common.h"

#include <haft/procinfo.h>
#include <haft/trmem.h>

#include <string.h>

#define CHUNK_BYTES (16384 - sizeof(void *)) /* with its link, a size class of any allocator */
#define FIRST_BUCKET_COUNT 16

_Static_assert(HAFT_PROCTABLE_TEXT_LIMIT < CHUNK_BYTES, "any string fits an empty chunk");

typedef struct haft_string_chunk {
    struct haft_string_chunk *older;
    char bytes[CHUNK_BYTES];
} chunk;

/* The bucket that holds @p text, or the empty one where it belongs. */
static char **bucket_for(char **buckets, size_t bucket_count, const char *text)
{
    size_t at = haft_hash_bytes(0, text, strlen(text)) & (bucket_count - 1);
    while (buckets[at] != NULL && strcmp(buckets[at], text) != 0)
        at = (at + 1) & (bucket_count - 1);
    return &buckets[at];
}

static bool add_buckets(haft_string_pool *pool)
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

static char *store(haft_string_pool *pool, const char *text, size_t size)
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

char *haft_string_pool_keep(haft_string_pool *pool, const char *text, size_t length)
{
    if (4 * pool->string_count >= 3 * pool->bucket_count && !add_buckets(pool))
        return NULL;
    char **bucket = bucket_for(pool->buckets, pool->bucket_count, text);
    if (*bucket == NULL)
        *bucket = store(pool, text, length + 1);
    return *bucket;
}

void haft_string_pool_release(haft_string_pool *pool)
{
    while (pool->chunks != NULL) {
        chunk *newest = pool->chunks;
        pool->chunks = newest->older;
        haft_free(newest);
    }
    haft_free(pool->buckets);
    *pool = (haft_string_pool){0};
}
