/* The functions that the adapter offers under MPICH's names. MPICH declares them itself; a class
 * is its MPL_memory_class. */
#ifndef HAFT_MPICH_MPL_H
#define HAFT_MPICH_MPL_H

#include <haft/base.h>

#include <stdio.h>
#include <sys/types.h>

HAFT_API void MPL_trinit(void);
HAFT_API void MPL_trconfig(int rank, int need_thread_safety);

HAFT_API void *MPL_trmalloc(size_t size, int mpl_class, int line, const char *file);
HAFT_API void *MPL_trcalloc(size_t count, size_t size, int mpl_class, int line, const char *file);
HAFT_API void *MPL_trrealloc(void *block, size_t size, int mpl_class, int line, const char *file);
HAFT_API void *MPL_traligned_alloc(size_t alignment, size_t size, int mpl_class, int line,
                                   const char *file);
HAFT_API void *MPL_trstrdup(const char *text, int line, const char *file);
HAFT_API void MPL_trfree(void *block, int line, const char *file);
HAFT_API void *MPL_trmmap(void *address, size_t length, int protection, int flags, int fd,
                          off_t offset, int mpl_class, int line, const char *file);
HAFT_API void MPL_trmunmap(void *address, size_t length, int mpl_class, int line, const char *file);

/* Both return the number of damaged blocks. With a line above 0, @p heading is a format for it
 * and @p file. */
HAFT_API int MPL_trvalid(const char *heading);
HAFT_API int MPL_trvalid2(const char *heading, int line, const char *file);

/* Lists live blocks: all, or for a @p first_id above 0 those allocated since MPL_trconfig. A NULL
 * stream is standard error. */
HAFT_API void MPL_trdump(FILE *stream, int first_id);
HAFT_API void MPL_trcategorydump(FILE *stream);

/* The keys and values of info objects, which may outlive MPI_Finalize. */
HAFT_API void *MPL_direct_malloc(size_t size);
HAFT_API void *MPL_direct_calloc(size_t count, size_t size);
HAFT_API void *MPL_direct_realloc(void *block, size_t size);
HAFT_API char *MPL_direct_strdup(const char *text);
HAFT_API void MPL_direct_free(void *block);

HAFT_API char *MPL_strdup_no_spaces(const char *text);

HAFT_API const char *MPIR_Handle_get_kind_str(int kind);
HAFT_API void MPIR_Add_finalize(int (*callback)(void *), void *argument, int priority);
HAFT_API void MPII_Call_finalize_callbacks(int lowest, int highest);

#endif
