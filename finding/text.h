/* The text form of findings, on standard error. */
#ifndef HAFT_FINDING_TEXT_H
#define HAFT_FINDING_TEXT_H

#include <haft/finding.h>

void haft_print_finding(const haft_finding *finding);

/* One line, after the same prefix as a finding's. */
__attribute__((format(printf, 1, 2))) void haft_print_line(const char *format, ...);

#define HAFT_SITE_TEXT_LIMIT 768

/* Writes "file:line in function", or as much of that as is known, and returns @p text. */
const char *haft_site_text(const haft_site *site, char text[HAFT_SITE_TEXT_LIMIT]);

/* Replaces the control characters in @p text, so that a name cannot drive a terminal. */
void haft_text_make_plain(char *text);

static inline const char *haft_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
