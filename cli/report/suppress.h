/* Suppression files: one rule a line, of key=pattern terms that must all fit. */
#ifndef HAFT_CLI_REPORT_SUPPRESS_H
#define HAFT_CLI_REPORT_SUPPRESS_H

#include "cli/report/report.h"

/* Adds a file's rules to @p job. Returns false after naming each bad line in its errors. */
bool suppress_load(report *job, const char *path);

/* The same for the text of the file named @p path. */
bool suppress_parse(report *job, const char *path, const char *text);

/* The number, from 1, of the first rule that hides @p entry at @p site; else 0. */
size_t suppress_match(const report *job, const report_entry *entry, const source_site *site);

/* Writes the rules that would hide @p job's findings. */
report_renderer render_suppressions;

#endif
