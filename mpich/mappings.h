/* The mappings that MPICH has made and not given back. */
#ifndef HAFT_MPICH_MAPPINGS_H
#define HAFT_MPICH_MAPPINGS_H

#include <stddef.h>

void haft_mpich_mapping_add(void *address, size_t length);
void haft_mpich_mapping_remove(void *address);
void haft_mpich_mappings_release(void);

#endif
