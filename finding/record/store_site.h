/* The stored form of a site. It refers to nothing outside itself, so equal sites of different
 * processes are equal bytes, and haft report symbolises each once. store_format.h has the layout.
 */
#ifndef HAFT_FINDING_RECORD_STORE_SITE_H
#define HAFT_FINDING_RECORD_STORE_SITE_H

#include <haft/finding.h>

/* Returns the length of @p site's stored form, and writes it to @p out unless that is NULL.
 * Takes no lock. */
size_t haft_site_encode(const haft_site *site, void *out);

#endif
