/* The hash table to use: uthash, set up once. An add that finds no memory leaves the table as it
 * was and the element's `hh.tbl` NULL. Tables take their memory from the raw heap, unless the
 * includer has defined uthash_malloc and uthash_free. Keys must have no padding.
 *
 * Code that may not allocate, or must read without a lock, uses finding/site/intern.h. */
#ifndef HAFT_BASE_HASH_H
#define HAFT_BASE_HASH_H

#include "base/backend.h"
#include "base/common.h"

#ifndef uthash_malloc
#define uthash_malloc(size) haft_raw_alloc(size)
#define uthash_free(block, size) haft_raw_free(block)
#endif
#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)haft_hash_bytes(0, key, size))
#include <uthash.h>

#endif
