/* A host may define the C library's names itself, before haft's headers or after them. */
#ifdef INCLUDE_HAFT_FIRST
#include <haft/haft.h>
#endif

#include <stddef.h>

static inline void *malloc(size_t size)
{
    static _Alignas(16) char arena[64];
    return size <= sizeof arena ? arena : NULL;
}

static inline void free(void *block)
{
    (void)block;
}

#include <haft/haft.h>

#if defined malloc || defined calloc || defined realloc || defined free || defined strdup || \
    defined mmap || defined munmap
#error "haft redefines a name of the C library"
#endif

int main(void)
{
    void *const theirs = malloc(8), *const ours = haft_malloc(8, HAFT_MEM_OTHER);
    const int status = !theirs || !ours || theirs == ours;
    free(theirs);
    haft_free(ours);
    return status;
}
