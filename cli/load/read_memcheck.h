/* The reader of Memcheck's XML for one process. */
#ifndef HAFT_CLI_LOAD_READ_MEMCHECK_H
#define HAFT_CLI_LOAD_READ_MEMCHECK_H

#include "cli/report/report.h"

typedef struct memcheck_file {
    /* Asked before any error is added; if it says no, reading ends. */
    bool (*wanted)(void *context, const char *run_id, int32_t rank);
    void *context;
    bool cut_short; /* set if Memcheck did not get to its end */
} memcheck_file;

/* Adds the errors in these bytes to @p job. Returns NULL, or what is wrong in a few words. */
const char *memcheck_read(report *job, const char *bytes, size_t size, memcheck_file *file);

#endif
