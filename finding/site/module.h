/* Which loaded file an address belongs to. Nothing here allocates or waits for the loader. */
#ifndef HAFT_FINDING_SITE_MODULE_H
#define HAFT_FINDING_SITE_MODULE_H

#include <haft/finding.h>

#include "base/common.h"

/* One file, loaded at one address. The record outlives a dlclose. */
typedef struct haft_module {
    const char *path;         /* "" for code that is in no file, as a JIT compiler's is */
    const char *build_id;     /* in hexadecimal; else "", or with HAFT_OUT its fingerprint */
    uintptr_t bias;           /* what the loader added to the file's addresses */
    const void *unwind_index; /* its .eh_frame_hdr, or NULL */
    bool permanent;           /* it cannot be unloaded */
} haft_module;

/* The module that holds @p address now, which no other thread may be unloading. Equal modules are
 * equal pointers. NULL if there is no memory for a new record. */
const haft_module *haft_module_at(const void *address);

/* Whether @p module, which once held @p address, still does. */
bool haft_module_holds(const haft_module *module, const void *address);

/* The loader frees memory after each file that it unloads. Whoever sees all of those frees raises
 * this at each, and once at first. Until it rises again, a module that was found loaded needs no
 * further check. It stays 0 in any other process. */
extern HAFT_HIDDEN _Atomic uintptr_t haft_loader_epoch;

/* Whether the bytes at @p address can never change: they lie in a read-only part of a permanent
 * module. */
bool haft_module_is_constant(const void *address);

#endif
