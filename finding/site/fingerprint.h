/* What stands in for the build id of a binary that was linked without one. */
#ifndef HAFT_FINDING_SITE_FINGERPRINT_H
#define HAFT_FINDING_SITE_FINGERPRINT_H

#include <stdbool.h>

#define HAFT_FINGERPRINT_SIZE 17

/* Writes the fingerprint of the ELF file at @p path, in hexadecimal. If that cannot be read, it
 * writes HAFT_FINGERPRINT_UNKNOWN. Neither allocates nor locks. */
void haft_fingerprint(const char *path, char digits[HAFT_FINGERPRINT_SIZE]);

/* Whether this release or an earlier one would have @p stored that for the file at @p path. */
bool haft_fingerprint_fits(const char *path, const char *stored);

#define HAFT_FINGERPRINT_UNKNOWN "00"

#endif
