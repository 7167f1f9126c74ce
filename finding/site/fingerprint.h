/* What stands in for the build id of a binary that was linked without one. */
#ifndef HAFT_FINDING_SITE_FINGERPRINT_H
#define HAFT_FINDING_SITE_FINGERPRINT_H

#define HAFT_FINGERPRINT_SIZE 17

/* Writes the fingerprint of the ELF file at @p path, in hexadecimal. If that cannot be read, it
 * writes HAFT_FINGERPRINT_UNKNOWN. Neither allocates nor locks. */
void haft_fingerprint(const char *path, char digits[HAFT_FINGERPRINT_SIZE]);

#define HAFT_FINGERPRINT_UNKNOWN "00"

#endif
