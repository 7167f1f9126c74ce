/* The program's heap, as the MPI auditor sees it. libhaft-audit-heap.so stands in for malloc and
 * its relatives, and puts trmem/ behind them:
 *
 *   exports.c    malloc, free and the rest: the fast paths, and what goes straight to next.h
 *   blocks.c     every other case of a traced block
 *   observed.c   the same under haft record, where blocks are only counted
 *   mappings.c   mmap and its relatives; segments.c has System V's
 *   start.c      whether to trace
 *   take_over.c  other ways to the allocator, with further.c
 *   ending.c     the leak check at exit, with blame.c and fortran.c
 *
 * Nothing here may be called with a lock of haft's held. */
#ifndef HAFT_AUDIT_HEAP_HEAP_H
#define HAFT_AUDIT_HEAP_HEAP_H

#include "audit/memory/context.h"

/* The thread's own copy, which a longjmp or a fiber cannot leave dangling. */
static inline audit_heap_call *audit_heap_present_call(void)
{
    return &audit_heap_self.call;
}

/* Remembers what each site holds now, before MPI_Finalize frees it; and tells that. Both are weak,
 * since libhaft-audit.so lacks them. */
__attribute__((weak, visibility("hidden"))) void audit_heap_remember_bytes(void);
__attribute__((weak, visibility("hidden"))) uint64_t audit_heap_bytes_at(haft_site_id site);

/* Whether @p code is in the frame that haft keeps above a Fortran program's main. */
__attribute__((weak, visibility("hidden"))) bool audit_heap_runs_main(const char *code);

/* Whether haft called main itself, since it is a Fortran program's. */
bool audit_has_fortran_main(void);

typedef enum audit_release {
    AUDIT_RELEASE_FREE,
    AUDIT_RELEASE_REALLOC,
    AUDIT_RELEASE_UNMAP,
} audit_release;

/* Is asked before the program gives memory back, also with HAFT_HEAP off. @p bytes is what was
 * asked for if the block is traced, and else its usable size. If the hook returns true, the memory
 * stays until it calls audit_heap_release; a realloc then copies. */
typedef bool audit_release_hook(void *start, size_t bytes, audit_release how,
                                const void *return_address);
extern HAFT_HIDDEN _Atomic(audit_release_hook *) audit_heap_release_hook;

void audit_heap_release(void *start, size_t bytes, audit_release how, haft_site_id freed_at);

/* Is told of each mmap and mprotect of the program's, if anyone defines it. */
__attribute__((weak, visibility("hidden"))) void
audit_heap_note_mapping(const void *start, size_t length, int protection, int flags);

/* The site of the free that called the hook. */
haft_site_id audit_heap_site(const void *return_address);

typedef struct audit_block {
    char *start;
    size_t bytes;
    haft_site_id allocated, freed;
    bool is_freed; /* and not yet reused */
} audit_block;

/* The traced block that @p inner, which may be any value, points into, or into whose guards. */
bool audit_heap_find(const void *inner, audit_block *block);

#endif
