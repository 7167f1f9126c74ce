/* haft's own mappings. They are full of pointers to the program's blocks, so the leak check must
 * leave them out. */
#ifndef HAFT_AUDIT_MEMORY_OWN_H
#define HAFT_AUDIT_MEMORY_OWN_H

#include "base/pages.h"

void audit_own_mappings_each(haft_pages_visitor *visit, void *argument);

#endif
