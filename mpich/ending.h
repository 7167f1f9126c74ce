/* What MPICH's finalize needs of the pools and the heap. The pool of infos outlives it. */
#ifndef HAFT_MPICH_ENDING_H
#define HAFT_MPICH_ENDING_H

#include <haft/base.h>

uint64_t haft_mpich_pools_live(void);

/* Makes the pools reusable. @p destroy is false once haft_finalize has destroyed the tables. */
void haft_mpich_pools_close(bool destroy);

/* Unmaps what MPICH has mapped and not given back. */
void haft_mpich_mappings_release(void);

#endif
