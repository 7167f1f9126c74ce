/* Whose fault a leak is. */
#ifndef HAFT_AUDIT_HEAP_BLAME_H
#define HAFT_AUDIT_HEAP_BLAME_H

#include "finding/site/site.h"

/* Whether the blocks from @p site are MPI's, the loader's or a language runtime's own, so that the
 * program could not have freed them. Calls are serialised. */
bool audit_is_runtimes_own(haft_site_id site);

/* Whether @p path is where the operating system keeps its programs and libraries. */
bool audit_is_systems(const char *path);

#endif
