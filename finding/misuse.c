/* Fills in a finding from site numbers and a format. */
#include "finding/misuse.h"

#include "base/common.h"
#include "finding/report.h"

#include <stdarg.h>
#include <stdio.h>

void haft_report_misuse_in(const haft_scope *scope, const haft_misuse *misuse, const char *format,
                           ...)
{
    char detail[HAFT_DETAIL_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);

    haft_clue clues[HAFT_COUNT_OF(misuse->sites)];
    uint32_t count = 0;
    for (size_t i = 0; i < HAFT_COUNT_OF(misuse->sites); i++)
        if (misuse->sites[i].role && misuse->sites[i].id != HAFT_SITE_UNKNOWN)
            clues[count++] = (haft_clue){.role = misuse->sites[i].role,
                                         .site = haft_site_get(misuse->sites[i].id)};
    haft_report_in(scope,
                   &(haft_finding){misuse->problem, misuse->kind, detail, 1, 0, clues, count});
}
