/* The wording of findings, which the command shares, and their form on standard error. */
#ifndef HAFT_FINDING_TEXT_H
#define HAFT_FINDING_TEXT_H

#include <haft/finding.h>

#include "base/text.h"

/* Whether findings of @p problem count things that were not freed, and not occurrences. */
bool haft_problem_counts_objects(const char *problem);

/* The next three write into @p text and return it. They escape nothing. */
#define HAFT_TEXT_LIMIT 768

/* "leak of comm: 200 not freed, 12800 bytes", or "double-free of datatype 0xcc100007 (3 times)".
 * It does not look at the clues. */
const char *haft_headline(const haft_finding *finding, char text[HAFT_TEXT_LIMIT]);

/* What follows a clue's site: " (200 of memory, 1000 bytes)", " (3 times)" or "". It does not look
 * at the site. */
const char *haft_clue_amount(const haft_clue *clue, char text[HAFT_TEXT_LIMIT]);

/* "file:line in function", or as much of that as is known. */
const char *haft_site_text(const haft_site *site, char text[HAFT_TEXT_LIMIT]);

void haft_print_finding(const haft_finding *finding);

#endif
