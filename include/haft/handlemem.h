/* Tables of objects behind 32-bit handles.
 *
 *   31 30 | 29 .. 26 | 25 ................................ 0
 *   class |   kind   | caller's bits | generation |   slot
 *
 * max_objects decides how many bits the slot takes; the generation has the rest. */
#ifndef HAFT_HANDLEMEM_H
#define HAFT_HANDLEMEM_H

#include <haft/base.h>

HAFT_BEGIN_DECLS

typedef struct haft_table haft_table;
typedef uint32_t haft_handle;

/** Names one object of one table, and never any other in the life of the process. Never 0. */
typedef uint64_t haft_reference;

#define HAFT_HANDLE_NULL ((haft_handle)0)
#define HAFT_PAYLOAD_BITS 26
#define HAFT_TABLE_LIMIT 4096 /**< tables that may exist at once */

typedef enum haft_storage {
    HAFT_STORAGE_INVALID = 0,
    HAFT_STORAGE_BUILTIN = 1,
    HAFT_STORAGE_DIRECT = 2,
    HAFT_STORAGE_INDIRECT = 3,
} haft_storage;

static inline haft_storage haft_handle_storage(haft_handle handle)
{
    return (haft_storage)(handle >> 30);
}

static inline uint32_t haft_handle_kind(haft_handle handle)
{
    return (handle >> HAFT_PAYLOAD_BITS) & 15U;
}

/** The handle of entry @p index of a table's builtin objects; a constant expression. */
#define HAFT_BUILTIN_HANDLE(kind, index) \
    ((haft_handle)(1U << 30 | (uint32_t)(kind) << HAFT_PAYLOAD_BITS | (uint32_t)(index)))

/** Runs once, on the thread that lets go last, under no lock of haft's. The handle no longer
 *  resolves. It does not run for an object that is live when its table is destroyed. */
typedef void haft_destructor(void *object, void *argument);

/** Zero is the default of every field but name and object_size. */
typedef struct haft_table_params {
    const char *name;   /**< 1 to 63 characters; copied; the kind in findings */
    uint32_t kind;      /**< 0 to 15; tables may share one */
    size_t object_size; /**< 1 byte to 1 GiB */
    size_t max_objects; /**< at most 2^26; 0 means 2^20. HAFT_MAX_OBJECTS overrides it */
    size_t alignment;   /**< a power of two up to 2 MiB; 0 means 16 */

    bool persistent; /**< outlives haft_finalize; audited when destroyed, or at exit */
    bool counted;    /**< objects can be retained; a free then costs one atomic operation */
    bool huge_pages; /**< ask for transparent huge pages, as HAFT_HUGE_PAGES does for all */
    haft_destructor *destructor; /**< implies counted */
    void *destructor_argument;

    /** The caller's array of objects that always resolve, and are never freed or leaked. */
    void *builtin_objects;
    uint32_t builtin_count;

    /** The caller's array of objects that are allocated first, once each and in order, and
     *  again only when the table would be full. Their handles hold no generation. At most 4096,
     *  which count towards max_objects. */
    void *direct_objects;
    uint32_t direct_count;

    /** This many top bits of the payload are the caller's: haft issues them as 0, and takes
     *  handles back with them cleared. */
    uint32_t caller_bits;

    /** This many leading bytes of a freed object may still be read and written until the table
     *  is trimmed: no poison covers them, and Valgrind allows it. */
    uint32_t kept_bytes;

    haft_scope *scope; /**< an open scope, which then audits and releases the table; see scope.h */

    /* The four callbacks below run under no lock of haft's, on any thread, several at once. They
     * may use haft, but must not allocate in this table, trim it or destroy it. They do not run at
     * exit. Few slots of such a table rest, so its stale window is shorter: see docs/promises.md.
     */

    /** The source of the table's pages, which haft then never reads or writes. Returns NULL if it
     *  has no memory. Every page of a table has the same size. */
    void *(*page_acquire)(size_t bytes, size_t alignment, void *page_argument);
    /** Takes back what page_acquire gave, at a trim or when the table goes. May be NULL. */
    void (*page_release)(void *page, size_t bytes, void *page_argument);
    void *page_argument;

    /** Runs before a slot's first use. Anything but 0 fails that allocation with ENOMEM. */
    int (*slot_init)(void *object, void *slot_argument);
    /** Runs before a used slot's page goes. Until then its bytes last from object to object. */
    void (*slot_fini)(void *object, void *slot_argument);
    void *slot_argument;
} haft_table_params;

/** Fails with HAFT_ERR_ARGUMENT, HAFT_ERR_NO_MEMORY or HAFT_ERR_LIMIT, and sets *table to NULL. */
HAFT_API haft_status haft_table_create(const haft_table_params *params, haft_table **table);

/** Audits the table's live objects as leaks and releases it. No other thread may be in a call on
 *  it. Later calls on it fail with HAFT_ERR_NO_TABLE until a new table takes its place. With
 *  HAFT_FAIL_ON_LEAK a leak gives HAFT_ERR_LEAK, once the table is released. */
HAFT_API haft_status haft_table_destroy(haft_table *table);

/** Gives the pages that hold no live object back to the system, and returns how many bytes that
 *  was. Stale handles stay refused. Other threads may go on using the table. */
HAFT_API size_t haft_table_trim(haft_table *table);

/** Returns an uninitialised object that never moves, and stores its handle. On failure returns
 *  NULL, stores HAFT_HANDLE_NULL, and sets errno to ENOSPC (the table is full), ENOMEM, or
 *  EINVAL (the table was destroyed). */
#define haft_object_alloc(table, handle) haft_object_alloc_inline(table, handle, HAFT_HERE)

/** Returns the object that @p handle names, or NULL if it names no live object of @p table.
 *  Any 32-bit value may be passed. Lock-free and silent. */
HAFT_INLINE void *haft_object_get(haft_table *table, haft_handle handle);

/** As haft_object_get, but a bad handle is a finding. */
#define haft_object_use(table, handle) haft_object_use_inline(table, handle, HAFT_HERE)

/** The user's free, from any thread. A retained object stays, and its handle resolves, until the
 *  last release. A bad handle or a second free is refused, and is a finding. */
#define haft_object_free(table, handle) haft_object_free_inline(table, handle, HAFT_HERE)

/** Allocates @p count objects, or none: stores their handles, and their addresses unless @p objects
 *  is NULL. A failure is HAFT_ERR_LIMIT (they do not all fit), HAFT_ERR_NO_MEMORY or
 *  HAFT_ERR_NO_TABLE; it stores null handles and pointers, and runs no destructor. */
#define haft_object_alloc_many(table, count, handles, objects) \
    haft_object_alloc_many_at(table, count, handles, objects, HAFT_HERE)

/** Frees each of @p count handles, in order. Each bad one is a finding, and the rest are still
 *  freed. Returns the status of the first bad one. */
#define haft_object_free_many(table, count, handles) \
    haft_object_free_many_at(table, count, handles, HAFT_HERE)

/** The handle of the live or builtin object that starts at @p object; HAFT_HANDLE_NULL for any
 *  other pointer, which is never read. Silent; lock-free unless the pages are the caller's. */
HAFT_API haft_handle haft_object_handle(haft_table *table, const void *object);

/** Takes and drops an internal reference, up to 2^30 - 1 of them, in a counted table. */
#define haft_object_retain(table, handle) haft_object_retain_at(table, handle, HAFT_HERE)
#define haft_object_release(table, handle) haft_object_release_at(table, handle, HAFT_HERE)

HAFT_API void *haft_object_alloc_at(haft_table *table, haft_handle *handle, const char *file,
                                    int line, const char *function);
HAFT_API void *haft_object_use_at(haft_table *table, haft_handle handle, const char *file, int line,
                                  const char *function);
HAFT_API haft_status haft_object_free_at(haft_table *table, haft_handle handle, const char *file,
                                         int line, const char *function);
HAFT_API haft_status haft_object_alloc_many_at(haft_table *table, size_t count,
                                               haft_handle *handles, void **objects,
                                               const char *file, int line, const char *function);
HAFT_API haft_status haft_object_free_many_at(haft_table *table, size_t count,
                                              const haft_handle *handles, const char *file,
                                              int line, const char *function);
HAFT_API haft_status haft_object_retain_at(haft_table *table, haft_handle handle, const char *file,
                                           int line, const char *function);
HAFT_API haft_status haft_object_release_at(haft_table *table, haft_handle handle, const char *file,
                                            int line, const char *function);

/** haft_object_get as an exported function, for other languages. */
HAFT_API void *haft_object_lookup(haft_table *table, haft_handle handle);

/** HAFT_OK if @p handle resolves; else why not: HAFT_ERR_NULL_HANDLE, HAFT_ERR_WRONG_KIND,
 *  HAFT_ERR_NEVER_ISSUED or HAFT_ERR_FREED. Silent. */
HAFT_API haft_status haft_handle_check(haft_table *table, haft_handle handle);

/** How many retains the object has now; 0 for a builtin object or a bad handle. */
HAFT_API uint32_t haft_object_retains(haft_table *table, haft_handle handle);

/** Stores the 64-bit reference of a live object. The first in a page costs 4 bytes a slot. */
HAFT_API haft_status haft_reference_take(haft_table *table, haft_handle handle,
                                         haft_reference *reference);

/** Returns the object of @p reference, or NULL once it is freed or its table destroyed. Stores
 *  its table and handle where those pointers are not NULL. Any value may be passed. Lock-free. */
HAFT_API void *haft_reference_get(haft_reference reference, haft_table **table,
                                  haft_handle *handle);

/** Returns whether to go on. Runs under no lock, and may allocate and free in the table. */
typedef bool haft_object_visitor(void *object, haft_handle handle, void *argument);

/** Visits once each object, builtin ones aside, that is live throughout the call. */
HAFT_API haft_status haft_table_each(haft_table *table, haft_object_visitor *visit, void *argument);

typedef struct haft_table_stats {
    const char *name; /**< lives as long as the process */
    uint64_t max_objects;
    uint64_t live;
    uint64_t peak;  /**< exact for one thread; within a cache of slots for each further one */
    uint64_t total; /**< allocations so far */
    uint64_t pages; /**< in use, and not trimmed */
    uint64_t bytes; /**< of those pages */
} haft_table_stats;

HAFT_API haft_status haft_table_get_stats(haft_table *table, haft_table_stats *stats);

/** The table after @p table, the first for NULL, and NULL after the last. */
HAFT_API haft_table *haft_table_next(const haft_table *table);

HAFT_END_DECLS

#include <haft/handlemem_inline.h>

#endif
