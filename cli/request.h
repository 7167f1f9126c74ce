/* What the command line asks of a subcommand. */
#ifndef HAFT_CLI_REQUEST_H
#define HAFT_CLI_REQUEST_H

#include "cli/report/baseline.h"
#include "cli/run/environment.h"

typedef struct request {
    report *job;        /* empty but for the suppressions and the folders of debug files */
    baseline *baseline; /* or NULL */
    const char *out;    /* these three are NULL unless given */
    const char *format;
    const char *fail_above;
    run_checks checks;
    char **arguments; /* all of them, from the subcommand on */
    char **operands;  /* ends with NULL */
} request;

/* Each returns its exit status. */
int command_run(const request *asked);
int command_record(const request *asked);
int command_report(const request *asked);
int command_top(const request *asked);
int command_diff(const request *asked);

/* For a haft that was started under a launcher's name, as the module arranges: records the real
 * launcher, which is the next of that name in PATH. */
int command_launch(report *job, char **arguments);

#endif
