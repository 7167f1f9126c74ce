/* MPICH's MPL_TRMEM_ settings. */
#ifndef HAFT_MPICH_SETTINGS_H
#define HAFT_MPICH_SETTINGS_H

#include <haft/base.h>

enum {
    HAFT_MPICH_LOG_ALLOCATIONS = 1,
    HAFT_MPICH_LOG_FREES = 2,
    HAFT_MPICH_LOG_MAPPINGS = 4,
};

/* The two that no option of haft's covers. */
typedef struct haft_mpich_settings {
    uint64_t log;          /* MPL_TRMEM_TRACELEVEL */
    uint64_t max_overhead; /* MPL_TRMEM_MAX_OVERHEAD; 0 for no warning */
} haft_mpich_settings;

/* Reads the environment, and sets haft's options from it. */
haft_mpich_settings haft_mpich_settings_load(void);

#endif
