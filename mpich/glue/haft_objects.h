/* Included by MPICH's mpir_objects.h in place of its pool type and of mpir_handlemem.h. These are
 * macros so that a site is the line of MPICH that asked, and they take none of MPICH's locks
 * because haft's tables need none. */
#ifndef HAFT_MPICH_GLUE_OBJECTS_H
#define HAFT_MPICH_GLUE_OBJECTS_H

#include "mpich/adapter.h"

typedef haft_mpich_pool MPIR_Object_alloc_t;

/* Every object starts with its handle. */
HAFT_INLINE void *haft_mpich_alloc(haft_mpich_pool *pool, const char *file, int line,
                                   const char *function)
{
    /* Pairs with the release in haft_mpich_pool_open. */
    haft_table *table = __atomic_load_n(&pool->table, __ATOMIC_ACQUIRE);
    if (haft_unlikely(table == NULL) && (table = haft_mpich_pool_open(pool)) == NULL)
        return NULL;
    haft_handle handle;
    int *object = haft_object_alloc_inline(table, &handle, file, line, function);
    if (haft_likely(object != NULL))
        *object = (int)handle;
    return object;
}

/* Whoever holds a valid handle has seen its table created, so a plain load is enough. */
HAFT_INLINE void *haft_mpich_use(haft_mpich_pool *pool, haft_handle handle, const char *file,
                                 int line, const char *function)
{
    if (haft_likely(pool->table != NULL)) {
        void *object = haft_object_get(pool->table, handle);
        if (haft_likely(object != NULL))
            return object;
    }
    return haft_mpich_pool_refuse(pool, handle, file, line, function);
}

HAFT_INLINE void haft_mpich_release(haft_mpich_pool *pool, void *object, haft_handle issued_bits,
                                    const char *file, int line, const char *function)
{
    if (haft_unlikely(pool->copies != NULL))
        haft_mpich_pool_copy(pool, object);
    (void)haft_object_free_inline(pool->table, *(const haft_handle *)object & issued_bits, file,
                                  line, function);
}

/* MPICH writes the kind of a keyval's owner into bits 25 to 22 of its handle. */
struct MPII_Keyval;
#define HAFT_MPICH_ISSUED_BITS(object) \
    _Generic((object), struct MPII_Keyval * : 0xfc3fffffU, default : 0xffffffffU)

#define MPIR_Handle_obj_alloc(pool) haft_mpich_alloc(pool, HAFT_HERE)
#define MPIR_Handle_get_ptr_indirect(handle, pool) \
    haft_mpich_use(pool, (haft_handle)(handle), HAFT_HERE)
#define MPIR_Handle_obj_free(pool, object) \
    haft_mpich_release(pool, object, HAFT_MPICH_ISSUED_BITS(object), HAFT_HERE)

#define MPIR_Handle_obj_alloc_unsafe(pool, max_blocks, max_indices) MPIR_Handle_obj_alloc(pool)
#define MPIR_Handle_obj_free_unsafe(pool, object, is_info) MPIR_Handle_obj_free(pool, object)
#define MPIR_Info_handle_obj_alloc(pool) MPIR_Handle_obj_alloc(pool)
#define MPIR_Info_handle_obj_free(pool, object) MPIR_Handle_obj_free(pool, object)

#endif
