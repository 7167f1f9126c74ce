/* A set of strings in which each is stored once. The caller locks. Zero is an empty pool. */
#ifndef HAFT_PROCINFO_STRING_POOL_H
#define HAFT_PROCINFO_STRING_POOL_H

#include <stddef.h>

typedef struct haft_string_pool {
    struct haft_string_chunk *chunks; /* newest first */
    size_t room;                      /* bytes left in the newest */
    char **buckets;
    size_t bucket_count; /* 0 or a power of two */
    size_t string_count;
} haft_string_pool;

/* The pool's copy of @p text, which never moves, or NULL when memory runs out. @p length is that
 * of the text, and at most HAFT_PROCTABLE_TEXT_LIMIT. */
char *haft_string_pool_keep(haft_string_pool *pool, const char *text, size_t length);

void haft_string_pool_release(haft_string_pool *pool);

#endif
