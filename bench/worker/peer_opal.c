/* Open MPI's free list, through the inline functions that Open MPI itself uses. As there, an object
 * follows the list's own header. THREAD_SAFE picks the variant at compile time, which spares the
 * list the test that Open MPI makes on each call. */
#include "worker.h"

#include <opal/class/opal_free_list.h>

#ifndef THREAD_SAFE
#define THREAD_SAFE true
#endif

#define LOOKUP_CAN_FAIL false

enum {
    ALIGNMENT = 16,
    UNLIMITED = -1,
    OBJECTS_A_STEP = 64, /* as for Open MPI's requests */
};

typedef opal_free_list_item_t *ref;

static opal_free_list_t list;

static void peer_open(void)
{
    opal_set_using_threads(THREAD_SAFE);
    OBJ_CONSTRUCT(&list, opal_free_list_t);
    if (opal_free_list_init(&list, sizeof(opal_free_list_item_t) + given.size, ALIGNMENT,
                            OBJ_CLASS(opal_free_list_item_t), 0, 0, 0, UNLIMITED, OBJECTS_A_STEP,
                            NULL, 0, NULL, NULL, NULL) != OPAL_SUCCESS)
        fail("cannot create a free list");
}

EACH_CALL void *peer_get(ref name)
{
    return name + 1;
}

EACH_CALL void *peer_alloc(ref *name)
{
    *name = THREAD_SAFE ? opal_free_list_get_mt(&list) : opal_free_list_get_st(&list);
    return *name != NULL ? peer_get(*name) : NULL;
}

EACH_CALL bool peer_free(ref name)
{
    if (THREAD_SAFE)
        opal_free_list_return_mt(&list, name);
    else
        opal_free_list_return_st(&list, name);
    return true;
}

/* The list never shrinks. */
static void peer_trim(void)
{
}

#include "workloads.h"
