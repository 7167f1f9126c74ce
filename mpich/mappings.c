/* MPICH leaves some of its shared memory mapped, and its own tracing never lists a mapping.
 * No application can mend that, so finalize unmaps what is left instead of reporting it. */
#include "mpich/mappings.h"

#include <haft/trmem.h>

#include <pthread.h>

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size) haft_malloc(size, HAFT_MEM_OTHER)
#define uthash_free(block, size) haft_free(block)
#include <uthash.h>

typedef struct mapping {
    void *address;
    size_t length;
    UT_hash_handle hh;
} mapping;

static mapping *mappings;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* One that cannot be noted is reported after all, if MPICH leaves it. */
void haft_mpich_mapping_add(void *address, size_t length)
{
    mapping *added = haft_malloc(sizeof *added, HAFT_MEM_OTHER);
    if (added == NULL)
        return;
    *added = (mapping){.address = address, .length = length};
    pthread_mutex_lock(&lock);
    HASH_ADD_PTR(mappings, address, added);
    if (added->hh.tbl == NULL)
        haft_free(added);
    pthread_mutex_unlock(&lock);
}

void haft_mpich_mapping_remove(void *address)
{
    mapping *found;
    pthread_mutex_lock(&lock);
    HASH_FIND_PTR(mappings, &address, found);
    if (found != NULL)
        HASH_DEL(mappings, found);
    pthread_mutex_unlock(&lock);
    haft_free(found);
}

/* No other thread is in MPICH by now. */
void haft_mpich_mappings_release(void)
{
    mapping *each = mappings;
    HASH_CLEAR(hh, mappings);
    while (each != NULL) {
        mapping *const next = each->hh.next;
        (void)haft_munmap(each->address, each->length);
        haft_free(each);
        each = next;
    }
}
