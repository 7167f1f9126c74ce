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

bool haft_catalog_is_kind(haft_mpit_kind kind);
int haft_catalog_count(haft_mpit_kind kind);

/* Both return NULL if there is none. Only performance variables use @p pvar_class. */
void *haft_catalog_at(haft_mpit_kind kind, int index);
void *haft_catalog_find(haft_mpit_kind kind, haft_mpit_class pvar_class, const char *name);

/* HAFT_OK if these may name and describe an entry. The description may be NULL. */
haft_status haft_catalog_check_texts(const char *name, const char *description);

/* Appends a zeroed entry of @p size bytes under a new name, or changes nothing. */
haft_status haft_catalog_add(haft_mpit_kind kind, haft_mpit_class pvar_class, const char *name,
                             const char *description, size_t size, void **entry);

/* Gives @p entry a description unless it has one, which a tool may be holding. */
haft_status haft_catalog_describe(haft_mpit_entry *entry, const char *description);

/* Frees every entry. What an entry's other fields own must be gone by then. */
void haft_catalog_clear(void);

#endif
