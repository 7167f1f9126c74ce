/* uthash, on haft's heap and without its exit when memory runs out. Keys here are whole words. */
#ifndef HAFT_AUDIT_HASH_H
#define HAFT_AUDIT_HASH_H

#include <haft/trmem.h>

#include <string.h>

static inline unsigned audit_hash_words(const void *key, size_t size)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word;
        memcpy(&word, (const char *)key + at, sizeof word);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return (unsigned)(hash >> 32);
}

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, size, hash) ((hash) = audit_hash_words(key, size))
#define uthash_malloc(size) haft_malloc(size, HAFT_MEM_OTHER)
#define uthash_free(block, size) haft_free(block)
#include <uthash.h>

#endif
