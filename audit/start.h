/* Starts the auditor's hidden copy of libhaft, for MPI or for the heap, whichever comes first. */
#ifndef HAFT_AUDIT_START_H
#define HAFT_AUDIT_START_H

#include "base/options.h"
#include "finding/report.h"

#include <haft/haft.h>

static inline void audit_start_library(void)
{
    /* Settings meant for a program's own copy. */
    static const char *const switched_off[] = {"HAFT_TRACE",    "HAFT_FAIL_ON_LEAK",
                                               "HAFT_FAIL_AT",  "HAFT_FAIL_RATE",
                                               "HAFT_BREAK_AT", "HAFT_HUGE_PAGES"};
    for (size_t i = 0; i < HAFT_COUNT_OF(switched_off); i++)
        haft_option_set(switched_off[i], "0");
    haft_option_set("HAFT_CLASS_LIMITS", "");
    haft_start();
}

/* Whether this is haft record, under which the auditor counts, and changes and checks nothing. */
static inline bool audit_observes(void)
{
    return *haft_option_text(HAFT_OPTION_WATCHER);
}

/* The frames that are kept with each site. */
static inline uint32_t audit_stack_depth(void)
{
    return (uint32_t)haft_option_value(HAFT_OPTION_STACK_DEPTH) ?: 16;
}

/* A program that is replaced by exec owes no leak check. Only the heap's auditor defines this. */
__attribute__((weak, visibility("hidden"))) void audit_heap_before_exec(void);

#endif
