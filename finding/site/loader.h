/* What the dynamic loader knows about an address, asked without its lock. */
#ifndef HAFT_FINDING_SITE_LOADER_H
#define HAFT_FINDING_SITE_LOADER_H

#include "base/common.h"

#include <link.h>

/* A loaded file. The pointers are good until it is unloaded. */
typedef struct haft_loaded {
    const char *name; /* as given to the loader; "" for the executable */
    uintptr_t bias;
    const ElfW(Phdr) * segments;
    size_t segment_count;
} haft_loaded;

/* Returns false if no loaded file holds @p address. */
bool haft_loader_find(const void *address, haft_loaded *loaded);

/* No other thread will run again, so the loader's list can be read whoever holds its lock. */
void haft_loader_go_unlocked(void);

/* The loaded segment that holds @p address, or NULL. */
const ElfW(Phdr) * haft_loaded_segment(const haft_loaded *loaded, const void *address);

/* haft_loader_find, and then that. */
const ElfW(Phdr) * haft_loader_segment(const void *address, haft_loaded *loaded);

/* Where the first segment of @p type begins, or NULL. PT_LOAD gives the start of the file. */
const void *haft_loaded_part(const haft_loaded *loaded, uint32_t type);

/* Whether dlclose is known to leave it in place. */
bool haft_loaded_is_permanent(const haft_loaded *loaded);

#endif
