/* Which loaded file an address belongs to. */
#ifndef HAFT_FINDING_SITE_MODULE_H
#define HAFT_FINDING_SITE_MODULE_H

#include <haft/finding.h>

/* Gives return addresses the form that still means something once their module is gone. */
void haft_module_locate(void *const *addresses, uint32_t count, haft_frame *frames);

/* Whether the bytes at @p address can never change: they lie in a read-only part of the executable,
 * or of a library linked with -z nodelete. */
bool haft_module_is_constant(const void *address);

#endif
