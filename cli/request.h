/* The command line of haft run, report and top. */
#ifndef HAFT_CLI_REQUEST_H
#define HAFT_CLI_REQUEST_H

#include "cli/report/baseline.h"
#include "cli/run/environment.h"

typedef enum subcommand {
    RUN = 1,
    REPORT = 2,
    TOP = 4,
} subcommand;

typedef struct request {
    report *job;        /* empty but for the suppressions and the folders of debug files */
    baseline *baseline; /* or NULL */
    const char *out;    /* these two are NULL unless given */
    const char *format;
    bool lists_runtime_leaks;
    bool drops_built_in_rules;
    run_checks checks;
    char **arguments; /* all of them, from the subcommand on */
    char **operands;  /* ends with NULL */
} request;

/* Reads the arguments after the subcommand, which is argv[0], and the files that they name. Exits
 * on --help and on any mistake. */
request request_parse(subcommand which, int argc, char **argv);

void request_print_help(unsigned subcommands);

/* Each returns its exit status. */
int command_run(const request *asked);
int command_report(const request *asked);
int command_top(const request *asked);

#endif
