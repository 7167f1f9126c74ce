/* The command's exit statuses, which scripts rely on. */
#ifndef HAFT_CLI_SUPPORT_STATUS_H
#define HAFT_CLI_SUPPORT_STATUS_H

enum {
    REPORT_FINDINGS = 1,
    DIFF_PAST_LIMIT = 1,
    REPORT_INCOMPLETE = 2,
    RUN_FINDINGS = 23,
    RUN_FAILED = 125,
    RUN_NOT_EXECUTABLE = 126,
    RUN_NOT_FOUND = 127,
    RUN_SIGNAL_BASE = 128,
};

/* What the present subcommand exits with when haft itself fails. */
extern int failure_status;

#endif
