/* The haft command. */
#include "cli/load/load.h"
#include "cli/request.h"
#include "cli/support/json.h"
#include "cli/support/status.h"
#include "cli/support/text.h"
#include "finding/report.h"

#include <string.h>
#include <unistd.h>

/* The settings in the environment are for the user's program, not for this copy of the library. */
static void start_library(void)
{
    static char *none[] = {NULL};
    char **const users = environ;
    environ = none;
    haft_start();
    environ = users;
}

static const struct {
    const char *name;
    subcommand which;
    int (*perform)(const request *asked);
    int failure_status;
} commands[] = {
    {"run", RUN, command_run, RUN_FAILED},
    {"report", REPORT, command_report, REPORT_INCOMPLETE},
    {"top", TOP, command_top, REPORT_INCOMPLETE},
};

int main(int argc, char **argv)
{
    start_library();
    json_use_command_memory();
    /* Ranks share standard error, so a report should reach it in one piece. */
    static char buffer[64 * 1024];
    setvbuf(stderr, buffer, _IOFBF, sizeof buffer);

    const char *word = argc > 1 ? argv[1] : "";
    for (size_t row = 0; row < COUNT_OF(commands); row++) {
        if (strcmp(word, commands[row].name) != 0)
            continue;
        failure_status = commands[row].failure_status;
        const request asked = request_parse(commands[row].which, argc - 1, argv + 1);
        const int status = commands[row].perform(&asked);
        report_free(asked.job);
        return status;
    }
    if (strcmp(word, "--version") == 0)
        printf("haft %s\n", haft_version());
    else if (strcmp(word, "rules") == 0)
        fputs(runtimes_built_in(), stdout);
    else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        request_print_help(RUN | REPORT | TOP);
    else if (argc > 1)
        refuse("'%s' is not a command: use run, report or top", word);
    else
        refuse("a command is needed: run, report or top");
    return fflush(stdout) == 0 ? EXIT_SUCCESS : failure_status;
}
