/* The heap. With HAFT_TRACE=1 each block has a class, a site and guards; without it a call goes
 * straight to jemalloc or libc. A failure returns NULL and sets errno. */
#ifndef HAFT_TRMEM_H
#define HAFT_TRMEM_H

#include <haft/base.h>
#include <haft/finding.h>

#include <stdio.h>

HAFT_BEGIN_DECLS

/** What memory is for. An unregistered value counts as HAFT_MEM_OTHER. */
typedef uint32_t haft_mem_class;

enum {
    HAFT_MEM_OTHER = 0,
    HAFT_MEM_STRINGS = 1,  /**< haft_strdup */
    HAFT_MEM_TABLES = 2,   /**< haft's own: the bookkeeping of tables */
    HAFT_MEM_TOOL = 3,     /**< haft's own: the tool interface */
    HAFT_MEM_PROCINFO = 4, /**< haft's own: process tables and environment copies */
    HAFT_MEM_CLASS_LIMIT = 128,
};

/** A flag of haft_mem_class_register: blocks may outlive finalize, and are audited at exit. */
#define HAFT_MEM_PERSISTENT 1U

/** Gives the class of this name, registering it if it is new. A name is 1 to 63 characters,
 *  and its letter case does not matter. Classes last as long as the process. A name that has
 *  other flags, or is one of haft's own, gives HAFT_ERR_EXISTS. */
HAFT_API haft_status haft_mem_class_register(const char *name, uint32_t flags,
                                             haft_mem_class *mem_class);

/** The name of a class, or NULL past the last: classes are numbered from 0 without gaps. */
HAFT_API const char *haft_mem_class_name(haft_mem_class mem_class);

/** Blocks are aligned to 16 bytes. Size 0 gives a block. */
#define haft_malloc(size, mem_class) haft_malloc_inline(size, mem_class, HAFT_HERE)
#define haft_calloc(count, size, mem_class) haft_calloc_at(count, size, mem_class, HAFT_HERE)
/** Size 0 frees and returns NULL, even if @p block is. On failure @p block is unchanged. Traced, it
 * moves, unless it is above 4 KiB and changes by less than an eighth or exceeds HAFT_QUARANTINE. */
#define haft_realloc(block, size, mem_class) haft_realloc_inline(block, size, mem_class, HAFT_HERE)
/** @p alignment is 0 or a power of two, else errno is EINVAL. */
#define haft_aligned_alloc(alignment, size, mem_class) \
    haft_aligned_alloc_at(alignment, size, mem_class, HAFT_HERE)
#define haft_strdup(text) haft_strdup_at(text, HAFT_HERE)
/** NULL does nothing. Traced, any other pointer that is no live block is a finding, and is left
 *  untouched. */
#define haft_free(block) haft_free_inline(block, HAFT_HERE)

HAFT_API void *haft_malloc_at(size_t size, haft_mem_class mem_class, const char *file, int line,
                              const char *function);
HAFT_API void *haft_calloc_at(size_t count, size_t size, haft_mem_class mem_class, const char *file,
                              int line, const char *function);
HAFT_API void *haft_realloc_at(void *block, size_t size, haft_mem_class mem_class, const char *file,
                               int line, const char *function);
HAFT_API void *haft_aligned_alloc_at(size_t alignment, size_t size, haft_mem_class mem_class,
                                     const char *file, int line, const char *function);
HAFT_API char *haft_strdup_at(const char *text, const char *file, int line, const char *function);
HAFT_API void haft_free_at(void *block, const char *file, int line, const char *function);

/** mmap(2), counted in a class; it fails as mmap does, with MAP_FAILED. A mapping that is never
 *  unmapped shows in the statistics and, with HAFT_TRACE, as a leak of kind "mapping". */
#define haft_mmap(address, length, protection, flags, fd, offset, mem_class) \
    haft_mmap_at(address, length, protection, flags, fd, offset, mem_class, HAFT_HERE)
/** munmap(2) of all or part of what haft_mmap mapped. Any other range is a finding, and gives -1
 *  with errno EINVAL. */
#define haft_munmap(address, length) haft_munmap_at(address, length, HAFT_HERE)

HAFT_API void *haft_mmap_at(void *address, size_t length, int protection, int flags, int fd,
                            int64_t offset, haft_mem_class mem_class, const char *file, int line,
                            const char *function);
HAFT_API int haft_munmap_at(void *address, size_t length, const char *file, int line,
                            const char *function);

/** "jemalloc" or "libc". */
HAFT_API const char *haft_heap_backend(void);

/** Checks the guards of every traced block and the poison of every freed one. Each damaged block
 *  is a finding, once; returns their number. */
#define haft_heap_validate() haft_heap_validate_at(HAFT_HERE)
HAFT_API uint64_t haft_heap_validate_at(const char *file, int line, const char *function);

/** Block counts need HAFT_TRACE; mappings are always counted. */
typedef struct haft_heap_stats {
    uint64_t live_blocks;
    uint64_t live_bytes; /**< as asked for */
    uint64_t total_blocks;
    uint64_t total_bytes;
    uint64_t mapped_bytes;
    uint64_t overhead_bytes; /**< for HAFT_MEM_ALL: guards, records, quarantine, haft's classes */
} haft_heap_stats;

/** For haft_heap_get_stats: the sum of all classes but haft's own. */
#define HAFT_MEM_ALL ((haft_mem_class)0xffffffffU)

HAFT_API haft_status haft_heap_get_stats(haft_mem_class mem_class, haft_heap_stats *stats);

typedef struct haft_block_info {
    const void *address; /**< another thread may have freed it since */
    uint64_t size;
    uint64_t number; /**< for HAFT_BREAK_AT; it is above every earlier mark */
    const haft_site *site;
    haft_mem_class mem_class;
} haft_block_info;

/** Returns whether to go on. Runs under no lock of haft's. */
typedef bool haft_block_visitor(const haft_block_info *block, void *argument);

/** Visits, oldest first, the traced blocks allocated after @p since that were live at the call,
 *  except haft's own. */
HAFT_API haft_status haft_heap_each(haft_mark since, haft_block_visitor *visit, void *argument);

/** Writes one line for each block that haft_heap_each would visit. */
HAFT_API haft_status haft_heap_dump(FILE *stream, haft_mark since);

/** Writes the statistics as a table, one row for each class that was used. */
HAFT_API haft_status haft_heap_dump_classes(FILE *stream);

HAFT_END_DECLS

#include <haft/trmem_inline.h>

#endif
