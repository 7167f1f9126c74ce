/* Which loaded file an address belongs to. */
#ifndef HAFT_FINDING_MODULE_H
#define HAFT_FINDING_MODULE_H

#include <haft/finding.h>

/* The form of a return address that still means something once its module is gone. */
haft_frame haft_module_locate(const void *address);

/* Whether the bytes at @p address can never change: they lie in a read-only part of the executable,
 * or of a library linked with -z nodelete. */
bool haft_module_is_constant(const void *address);

#endif
