/* The reader of one process's findings file. */
#ifndef HAFT_CLI_LOAD_READ_FINDINGS_H
#define HAFT_CLI_LOAD_READ_FINDINGS_H

#include "cli/report/report.h"

/* Fills @p file, but for its paths, from the start of a file's bytes; its strings point into them.
 * Returns NULL, or what is wrong in a few words, and then there is nothing more to read. */
const char *findings_identify(const char *bytes, size_t size, process_state seen,
                              report_file *file);

/* Adds the findings of an identified file to @p job. Returns NULL, or what is wrong; all that came
 * before the fault has been added. */
const char *findings_read(report *job, const report_file *identity, const char *bytes, size_t size);

#endif
