/* A large block after its free. It is held back for a while, so that a write to it can be found and
 * harms nothing, and then goes back to the backend. All threads share the quarantine, so that its
 * memory does not grow with their number. */
#ifndef HAFT_TRMEM_LARGE_QUARANTINE_H
#define HAFT_TRMEM_LARGE_QUARANTINE_H

#include "trmem/work_arrays.h"

uint64_t haft_large_quarantine_limit(void);

/* Takes a record that haft_large_map_claim gave. */
void haft_large_retire(haft_work_arrays *own, haft_large *record);

/* Reports a write to a block that is held, and returns whether there was one. */
bool haft_large_check_freed(haft_large *record, haft_site_id found);

/* Describes the latest of the few released blocks that are remembered, if one held @p address. That
 * means something only if the address is no longer mapped. */
bool haft_large_find_gone(const void *address, haft_block *block);

/* Releases the blocks that are held although they are too large for the quarantine. Call it before
 * more memory is taken, which can then be the same memory. */
void haft_large_make_way(haft_site_id found);

/* Checks and releases all freed blocks. After a @p last call none is held back again, so that a
 * process can end with no heap in use. */
void haft_large_drain(bool last);

#endif
