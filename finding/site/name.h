/* Names of files, functions, tables and classes, each stored once for the life of the process. */
#ifndef HAFT_FINDING_SITE_NAME_H
#define HAFT_FINDING_SITE_NAME_H

/* Longer text keeps its first HAFT_NAME_LIMIT bytes. */
#define HAFT_NAME_LIMIT 4095

/* The stored copy of @p text, so that equal names are equal pointers. NULL counts as "".
 * Returns NULL when memory runs out. */
const char *haft_name_keep(const char *text);

#endif
