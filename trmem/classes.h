/* Memory classes: their names, who audits them, and their caps. */
#ifndef HAFT_TRMEM_CLASSES_H
#define HAFT_TRMEM_CLASSES_H

#include <haft/trmem.h>

#include "base/common.h"
#include "finding/site/site.h"

/* When live memory counts as leaked. These combine as a mask. */
typedef enum haft_lifetime {
    HAFT_LIFETIME_OWN = 0, /* never: it is haft's */
    HAFT_LIFETIME_FINALIZE = 1,
    HAFT_LIFETIME_PROCESS = 2,
} haft_lifetime;

extern HAFT_HIDDEN _Atomic uint32_t haft_class_count;

static inline haft_mem_class haft_class_known(haft_mem_class mem_class)
{
    return haft_likely(mem_class < atomic_load(&haft_class_count)) ? mem_class : HAFT_MEM_OTHER;
}

/* Registered, and not one of haft's own. */
static inline bool haft_class_is_users(haft_mem_class mem_class)
{
    return haft_likely(mem_class < HAFT_MEM_TABLES) ||
           (mem_class > HAFT_MEM_PROCINFO && mem_class < atomic_load(&haft_class_count));
}

haft_status haft_class_register(const haft_scope *scope, const char *name, uint32_t flags,
                                haft_mem_class *mem_class);

/* For lists of all classes: the name, after that of its scope if it has one. */
const char *haft_class_full_name(haft_mem_class mem_class);

const haft_scope *haft_class_scope(haft_mem_class mem_class);
haft_lifetime haft_class_lifetime(haft_mem_class mem_class);

/* Counts @p size bytes against the class's cap, if it has one. Past the cap that is a finding, and
 * returns false. The @p replaced bytes of a block that is about to be freed do not count. */
bool haft_class_charge(haft_mem_class mem_class, size_t size, size_t replaced, haft_site_id site);
void haft_class_refund(haft_mem_class mem_class, size_t size);

#endif
