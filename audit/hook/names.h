/* Tests on the names of files and symbols. */
#ifndef HAFT_AUDIT_HOOK_NAMES_H
#define HAFT_AUDIT_HOOK_NAMES_H

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

static inline bool audit_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* @p patterns ends with NULL. A pattern is compared with the last part of @p path, since a user may
 * call folders anything; only one that starts with a star is compared with the whole. */
static inline bool audit_matches_any(const char *path, const char *const *patterns)
{
    while (*patterns &&
           fnmatch(*patterns, **patterns == '*' ? path : basename(path), FNM_EXTMATCH) != 0)
        patterns++;
    return *patterns;
}

#endif
