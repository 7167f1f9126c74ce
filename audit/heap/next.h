/* The functions that the program would have called: the next of each name in the loader's order. */
#ifndef HAFT_AUDIT_HEAP_NEXT_H
#define HAFT_AUDIT_HEAP_NEXT_H

#include "base/backend.h"
#include "base/common.h"

#include <sys/types.h>

typedef struct audit_next_functions {
    void *(*malloc)(size_t size);
    void (*free)(void *block);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    size_t (*malloc_usable_size)(void *block);
    void *(*mmap)(void *address, size_t length, int protection, int flags, int fd, off_t offset);
    int (*munmap)(void *address, size_t length);
    void *(*mremap)(void *address, size_t length, size_t new_length, int flags, ...);
    int (*mprotect)(void *, size_t, int);
    int (*madvise)(void *, size_t, int);
    void *(*shmat)(int id, const void *address, int flags);
    int (*shmdt)(const void *address);
    int (*__register_atfork)(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                             void *module);
} audit_next_functions;

/* All NULL until audit_next_find has returned. */
extern HAFT_HIDDEN audit_next_functions audit_next;

/* Looks once. Also makes them the backend of this copy of haft. */
void audit_next_find(void);

/* The first page of the loaded file that holds @p address, or NULL. */
const char *audit_module_of(const void *address);

bool audit_next_is_glibc(void);

/* Whether the code at @p address is that allocator's, unless it is the C library's. */
bool audit_is_other_allocator(const void *address);

#endif
