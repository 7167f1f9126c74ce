/* The functions that the program would have called: the next of each name in the loader's order. */
#ifndef HAFT_AUDIT_HEAP_NEXT_H
#define HAFT_AUDIT_HEAP_NEXT_H

#include "audit/hook/elf.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>

/* pthread_atfork calls this, and no header declares it. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
AUDIT_EXPORT int __register_atfork(void (*before)(void), void (*in_parent)(void),
                                   void (*in_child)(void), void *module);

/* clang-format off */
#define AUDIT_NEXT_FUNCTIONS(DO) \
    DO(malloc) DO(free) DO(calloc) DO(realloc) DO(posix_memalign) DO(aligned_alloc) DO(memalign) \
    DO(malloc_usable_size) DO(mmap) DO(munmap) DO(mremap) DO(mprotect) DO(madvise) DO(shmat) \
    DO(shmdt) DO(__register_atfork)
/* clang-format on */

typedef struct audit_next_functions {
#define AUDIT_NEXT_MEMBER(name) __typeof__(name) *(name);
    AUDIT_NEXT_FUNCTIONS(AUDIT_NEXT_MEMBER)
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
