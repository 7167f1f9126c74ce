/* Which loaded file an address belongs to. */
#ifndef HAFT_FINDING_MODULE_H
#define HAFT_FINDING_MODULE_H

#include <haft/finding.h>

/* The form of a return address that still means something once its module is gone. */
haft_frame haft_module_locate(const void *address);

/* Whether @p address lies in a read-only part of the executable, whose bytes can never change. */
bool haft_module_is_constant(const void *address);

#endif
