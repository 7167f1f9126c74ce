/* What the pool and the list of tables need of 64-bit references. */
#ifndef HAFT_HANDLEMEM_REFERENCE_H
#define HAFT_HANDLEMEM_REFERENCE_H

#include "handlemem/table.h"

#define HAFT_EPOCH_BITS 24

/* Under the table's lock, when a slot's handles are about to repeat. Returns false if the slot has
 * run out of references, and must not be used again. */
bool haft_epoch_advance(haft_table *table, haft_slot_place place);

#endif
