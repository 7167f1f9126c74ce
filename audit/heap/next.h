/* The functions that the program would have called: the next of each name in the loader's order. */
#ifndef HAFT_AUDIT_HEAP_NEXT_H
#define HAFT_AUDIT_HEAP_NEXT_H

#include "audit/hook/elf.h"
#include "base/lock.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>

#if defined(__x86_64__)
#define AUDIT_FIRST_VERSION "GLIBC_2.2.5"
#elif defined(__riscv)
#define AUDIT_FIRST_VERSION "GLIBC_2.27"
#else
#define AUDIT_FIRST_VERSION "GLIBC_2.17"
#endif

/* UCX overwrites the code of the mmap that dlsym finds, and of its relatives. That must be the C
 * library's, so audit/hook/ cannot serve these. They are exported under the C library's version,
 * but not as the default: calls bind to that, and dlsym skips it. */
#define AUDIT_STAND_IN(name)                                               \
    __asm__(".symver stand_in_" #name ", " #name "@" AUDIT_FIRST_VERSION); \
    AUDIT_EXPORT __typeof__(name) stand_in_##name

/* clang-format off */
#define AUDIT_NEXT_FUNCTIONS(DO) \
    DO(malloc) DO(free) DO(calloc) DO(realloc) DO(posix_memalign) DO(aligned_alloc) DO(memalign) \
    DO(malloc_usable_size) DO(mmap) DO(munmap) DO(mremap) DO(mprotect) DO(madvise) DO(shmat) \
    DO(shmdt) DO(__register_atfork)
/* clang-format on */

typedef struct audit_next_functions {
#define AUDIT_NEXT_MEMBER(name) __typeof__(name) *(name);
    AUDIT_NEXT_FUNCTIONS(AUDIT_NEXT_MEMBER)
    __typeof__(realloc) *first_realloc; /* haft's, unless the program has its own */
    /* For the program's blocks that are not sampled. refusals.c may put a check before these. */
    struct audit_unsampled {
        __typeof__(malloc) *malloc;
        __typeof__(calloc) *calloc;
        __typeof__(realloc) *realloc;
        __typeof__(posix_memalign) *posix_memalign;
    } unsampled;
    bool tells_size; /* malloc_usable_size is from the same allocator as malloc */
} audit_next_functions;

/* All NULL until audit_next_find has returned. */
extern HAFT_HIDDEN audit_next_functions audit_next;

/* Looks once. Also makes them the backend of this copy of haft. */
void audit_next_find(void);

/* Take and give untraced memory, from that allocator until the process is ending. */
void *audit_next_allocate(size_t size, size_t alignment, bool zeroed);
void audit_next_release(void *block);
size_t audit_next_size(void *block); /* 0 if it is not known */

/* The first page of the loaded file that holds @p address, or NULL. */
const char *audit_module_of(const void *address);

bool audit_next_is_glibc(void);

/* Whether the code at @p address is that allocator's, unless it is the C library's. */
bool audit_is_other_allocator(const void *address);

#endif
