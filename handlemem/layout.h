/* From a table's parameters to its handle bits, strides and batch sizes. */
#ifndef HAFT_HANDLEMEM_LAYOUT_H
#define HAFT_HANDLEMEM_LAYOUT_H

#include "handlemem/table.h"

/* Bytes of red zone on each side of an object in a checked table. */
#define HAFT_RED_ZONE ((size_t)16)

/* Larger traced objects are checked and poisoned with the C library's functions. */
#define HAFT_SHORT_OBJECT ((size_t)512)

haft_status haft_layout_plan(const haft_table_params *given, haft_layout *layout);

#endif
