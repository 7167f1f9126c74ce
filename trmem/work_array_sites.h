/* Work arrays: the longer blocks of a site that allocates and frees all the time, as Fortran and
 * NumPy do for almost every expression. Poisoning and checking such a block takes twice as long as
 * filling it. But such a site repeats its mistakes too, so most of its blocks get poison only at
 * their start. Only a program's heap under --heap has them. */
#ifndef HAFT_TRMEM_WORK_ARRAY_SITES_H
#define HAFT_TRMEM_WORK_ARRAY_SITES_H

#include "finding/site/site.h"

#define HAFT_WORK_ARRAY_LEAST 1040 /* a block must be longer than this */
#define HAFT_WORK_ARRAY_POISON 256

/* Only such a site gets a work array's memory as it was left. Any other may keep its block half
 * filled, and the old pointers in it would then hide leaks. */
bool haft_site_has_work_arrays(haft_site_id site);

/* Whether to treat the block with this allocation @p number as a work array. The second function
 * also counts its free. */
bool haft_is_work_array(haft_site_id created, size_t size, uint64_t number);
bool haft_work_array_note_free(haft_site_id created, size_t size, uint64_t number);

#endif
