/* What finalize needs of the pools. The info pool, which outlives it, is none of its business. */
#ifndef HAFT_MPICH_POOLS_H
#define HAFT_MPICH_POOLS_H

#include <haft/base.h>

uint64_t haft_mpich_pools_live(void);

/* Makes the pools reusable. @p destroy is false once haft_finalize has destroyed the tables. */
void haft_mpich_pools_close(bool destroy);

#endif
