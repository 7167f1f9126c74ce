/* The command line of haft run and haft report. */
#ifndef HAFT_CLI_REQUEST_H
#define HAFT_CLI_REQUEST_H

#include "cli/report/baseline.h"
#include "cli/report/report.h"

typedef enum subcommand {
    RUN = 1,
    REPORT = 2,
} subcommand;

typedef struct request {
    report *job;        /* empty but for the suppressions and the folders of debug files */
    baseline *baseline; /* or NULL */
    const char *out;    /* these three are NULL unless given */
    const char *mpi;
    const char *format;
    bool valgrind;
    bool log;
    char **operands; /* ends with NULL */
} request;

/* Reads the arguments after the subcommand, which is argv[0], and the files that they name. Exits
 * on --help and on any mistake. */
request request_parse(subcommand which, int argc, char **argv);

void request_print_help(unsigned subcommands);

/* Says what is wrong with the command line, and exits. */
__attribute__((format(printf, 1, 2))) _Noreturn void request_refuse(const char *format, ...);

/* Compares a loaded report with the baseline, if there is one. */
void request_compare(const request *asked);

void request_free(const request *asked);

/* Each returns its exit status. */
int command_run(const request *asked);
int command_report(const request *asked);

#endif
