/* The entries of the open interface, by index and by name. All under the interface's lock. */
#ifndef HAFT_MPIT_CATALOG_H
#define HAFT_MPIT_CATALOG_H

#include <haft/mpit.h>
#include <haft/trmem.h>

#define uthash_malloc(size) haft_malloc(size, HAFT_MEM_TOOL)
#define uthash_free(block, size) haft_free(block)
#include "base/hash.h"

#define HAFT_MPIT_KIND_COUNT (HAFT_MPIT_ENUM + 1)
#define HAFT_MPIT_CLASS_COUNT (HAFT_MPIT_TIMER + 1)

/* Returns from the calling function with the status that @p call gives, if that is a failure. */
#define HAFT_TRY(call)                  \
    do {                                \
        const haft_status tried = call; \
        if (tried != HAFT_OK)           \
            return tried;               \
    } while (0)

/* What every entry starts with. The name is in the entry's own block, after the rest. */
typedef struct haft_mpit_entry {
    const char *name;
    char *description; /* a block of its own, or NULL */
    int index;
    UT_hash_handle hh;
} haft_mpit_entry;

typedef struct haft_enum {
    haft_mpit_entry entry;
    int item_count;
    haft_mpit_item items[]; /* their names follow them in the same block */
} haft_enum;

typedef struct haft_member_list {
    int *indices; /* ascending */
    int count;
} haft_member_list;

typedef struct haft_category {
    haft_mpit_entry entry;
    haft_member_list members[HAFT_MPIT_CATEGORY + 1]; /* by kind */
    uint64_t last_search;                             /* these two: for the search for a cycle */
    struct haft_category *next_to_search;
} haft_category;

int haft_catalog_count(haft_mpit_kind kind);

/* Both return NULL if there is none. Only performance variables use @p pvar_class. */
void *haft_catalog_at(haft_mpit_kind kind, int index);
void *haft_catalog_find(haft_mpit_kind kind, haft_mpit_class pvar_class, const char *name);

/* HAFT_OK if these may name and describe an entry. The description may be NULL. */
haft_status haft_catalog_check_texts(const char *name, const char *description);

/* Appends a zeroed entry of @p size bytes under a new name, or changes nothing. */
haft_status haft_catalog_add(haft_mpit_kind kind, haft_mpit_class pvar_class, const char *name,
                             const char *description, size_t size, void **entry);

/* Puts an entry in the category of this name, which is created if it is new. */
haft_status haft_category_join(const char *name, haft_mpit_kind kind, int index);

/* Rises whenever a category is added or changed. */
extern HAFT_HIDDEN int haft_category_changes;

/* Frees every entry. The views of variables must be closed by then. */
void haft_catalog_clear(void);

#endif
