/* An enum's entry in the catalog. */
#ifndef HAFT_MPIT_ENUM_H
#define HAFT_MPIT_ENUM_H

#include "mpit/catalog.h"

typedef struct haft_enum {
    haft_mpit_entry entry;
    int item_count;
    haft_mpit_item items[]; /* their names follow them in the same block */
} haft_enum;

#endif
