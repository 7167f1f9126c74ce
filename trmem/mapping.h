/* What the heap's statistics and audit need of haft_mmap's accounts. */
#ifndef HAFT_TRMEM_MAPPING_H
#define HAFT_TRMEM_MAPPING_H

#include <haft/trmem.h>

#include "finding/leaks.h"

uint64_t haft_mapped_bytes(haft_mem_class mem_class);

void haft_mappings_census(haft_leaks *leaks, uint32_t lifetimes);

#endif
