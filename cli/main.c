/* The haft command and its command line. One table gives the parser and the help, so that they
 * cannot differ. */
#include "cli/request.h"

#include "base/launcher.h"
#include "cli/render/render.h"
#include "cli/run/watcher.h"
#include "cli/support/input.h"
#include "cli/support/json.h"
#include "cli/support/status.h"
#include "cli/support/text.h"
#include "finding/report.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define HELP_COLUMN 23

/* A flag's id for getopt_long is this and its row, which is above every character. */
#define FIRST_ID 256

enum {
    RUN = 1,
    REPORT = 2,
    TOP = 4,
    RECORD = 8,
    DIFF = 16,
};

/* Static, so that leak checkers see it when a mistake ends the command. */
static request asked;
static bool lists_runtime_leaks;
static bool drops_built_in_rules;
static input named; /* the file that a flag has just named */

static void take_heap(const char *value)
{
    const bool samples = value && strcasecmp(value, "sample") == 0;
    if (value && !samples && strcasecmp(value, "exact") != 0)
        refuse("--heap is exact or sample, not '%s'", value);
    asked.checks.heap = samples ? "sample" : "exact";
}

static bool read_named(const char *what, const char *path, size_t limit)
{
    const char *const trouble = input_read_text(&named, path, limit);
    if (trouble)
        report_error(asked.job, "cannot read %s %s: %s", what, path, trouble);
    return !trouble;
}

static void take_suppressions(const char *path)
{
    if (read_named("the suppressions in", path, 16 * MEBIBYTE))
        suppress_parse(&asked.job->suppressions, path, named.bytes, &asked.job->errors);
}

static void take_baseline(const char *path)
{
    if (asked.baseline)
        refuse("there can be only one --baseline");
    if (read_named("the baseline", path, 256 * MEBIBYTE))
        asked.baseline = baseline_parse(asked.job, path, named.bytes, named.size);
}

static void take_runtime_rules(const char *path)
{
    report *const job = asked.job;
    if (read_named("the rules in", path, MEBIBYTE))
        runtimes_parse(&job->memory, &job->runtimes, path, named.bytes, &job->errors);
}

static void take_debug_folder(const char *folder)
{
    struct stat status;
    const int error = stat(folder, &status) != 0 ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
    if (error)
        report_error(asked.job, "--debug-dir %s: %s", folder, strerror(error));
    symbolizer_add_folder(asked.job->symbols, folder);
}

/* A flag sets a switch or a text, or is taken by a function. --help has none of them. */
static const struct flag {
    unsigned subcommands;
    const char *name;
    const char *value; /* "" for a switch; in brackets if it may be left out */
    const char *help;
    bool *on;
    const char **text;
    void (*take)(const char *value);
} flags[] = {
    {RUN, "out", "DIR", "keep the findings in DIR, replacing an earlier run's", .text = &asked.out},
    {RECORD, "out", "DIR", "keep the record in DIR, and not in haft-record or haft-JOBID",
     .text = &asked.out},
    {RUN, "mpi", "NAME", "mpich or openmpi; normally haft works it out", .text = &asked.checks.mpi},
    {RUN, "heap", "[=MODE]", "check malloc too: every block (exact, the default) or a sample",
     .take = take_heap},
    {RUN, "buffers", "", "check the buffers of MPI operations too", .on = &asked.checks.buffers},
    {RUN, "gpu", "", "follow and check the memory of CUDA devices too", .on = &asked.checks.gpu},
    {RUN, "valgrind", "", "run the program under Memcheck too", .on = &asked.checks.valgrind},
    {RUN, "log", "", "log every allocation, for the timeline and growth", .on = &asked.checks.log},
    {REPORT, "format", "NAME", "text (the default), json, sarif, html, pprof or suppressions",
     .text = &asked.format},
    {RUN | REPORT, "suppressions", "FILE", "hide the findings that FILE lists; may be repeated",
     .take = take_suppressions},
    {RUN | REPORT, "baseline", "FILE",
     "fail only on what is new or has grown since this JSON report", .take = take_baseline},
    {RUN | REPORT, "runtime-leaks", "", "show what MPI, Python and other runtimes lost",
     .on = &lists_runtime_leaks},
    {RUN | REPORT, "runtime-rules", "FILE",
     "add to the rules that haft rules prints; may be repeated", .take = take_runtime_rules},
    {RUN | REPORT, "no-runtime-rules", "", "turn the built-in rules off: every leak is a finding",
     .on = &drops_built_in_rules},
    {DIFF, "fail-above", "RISE", "fail if a peak rose by more than this, such as 10% or 200M",
     .text = &asked.fail_above},
    {RUN | REPORT | TOP | DIFF, "debug-dir", "DIR",
     "look here too for binaries and debug files; may be repeated", .take = take_debug_folder},
    {RUN | RECORD | REPORT | TOP | DIFF, "help", "", "print this help", .take = NULL},
};

static const struct subcommand {
    const char *name;
    unsigned which;
    int (*perform)(const request *asked);
    int failure_status;
    const char *usage;
    const char *statuses;
} commands[] = {
    {"run", RUN, command_run, RUN_FAILED,
     "haft run [OPTION...] [--] COMMAND [ARGUMENT...]\n"
     "  Runs a program, and names the lines that crash, or leak or misuse MPI's or libhaft's\n"
     "  objects or, with --heap, memory. Use it around a launcher or inside one:\n"
     "      haft run -- mpiexec -n 4 ./app\n"
     "      mpiexec -n 4 haft run --out DIR -- ./app\n",
     "  Exits with the command's status if that is not 0, else 125 if haft failed or audited\n"
     "  nothing, else 23 if there are findings, else 125 if a check could not be made.\n"},
    {"record", RECORD, command_record, RUN_FAILED,
     "haft record [OPTION...] [--] COMMAND [ARGUMENT...]\n"
     "  Only observes a job's memory, cheaply enough for every job. At its end it says what to "
     "ask\n"
     "  for next time, or why the job died. Use it around a launcher or inside one.\n",
     "  Exits as the command did, whatever becomes of haft.\n"},
    {"report", REPORT, command_report, REPORT_INCOMPLETE,
     "haft report [OPTION...] DIR\n"
     "  Merges the files that haft run or record left in DIR into one report, on standard "
     "output.\n",
     "  Exits with 2 if a file is missing or unreadable, else 1 if there are findings, else 2 if\n"
     "  a check could not be made, or the job was cut short or still runs.\n"},
    {"top", TOP, command_top, REPORT_INCOMPLETE,
     "haft top [OPTION...] DIR\n"
     "  Shows the memory of a job that runs with --out DIR, by rank and by line: live on a\n"
     "  terminal, and elsewhere as one frame.\n",
     "  Exits with 2 if the folder cannot be read.\n"},
    {"diff", DIFF, command_diff, REPORT_INCOMPLETE,
     "haft diff [OPTION...] OLD NEW\n"
     "  Shows how the peaks of memory differ between two runs, and which lines rose and fell.\n"
     "  Each run is a folder, or a report from haft report --format json.\n",
     "  Exits with 1 if a peak rose past the limit, and with 2 if a run cannot be read or the\n"
     "  limit cannot be applied.\n"},
};

static void print_flag(const char *name, const char *value, const char *help)
{
    const int width = printf("  --%s%s%s", name, *value == '[' ? "" : " ", value);
    printf("%*s %s\n", HELP_COLUMN - width, "", help);
}

static void print_help(unsigned subcommands)
{
    for (size_t row = 0; row < COUNT_OF(commands); row++) {
        if (!(commands[row].which & subcommands))
            continue;
        printf("Usage: %s\n", commands[row].usage);
        for (size_t flag = 0; flag < COUNT_OF(flags); flag++)
            if (flags[flag].subcommands & commands[row].which)
                print_flag(flags[flag].name, flags[flag].value, flags[flag].help);
        printf("\n%s\n", commands[row].statuses);
    }
    puts("haft rules prints the rules on which leaks are a runtime's own.");
    puts("haft --version prints the version. haft(1) says more.");
}

static int argument_rule(const char *value)
{
    return *value == '[' ? optional_argument : *value ? required_argument : no_argument;
}

/* Reads the arguments after the subcommand, which is argv[0], and the files that they name. Exits
 * on --help and on any mistake. */
static void parse(unsigned which, int argc, char **argv)
{
    struct option options[COUNT_OF(flags) + 1] = {0};
    for (size_t row = 0, count = 0; row < COUNT_OF(flags); row++)
        if (flags[row].subcommands & which)
            options[count++] = (struct option){
                flags[row].name, argument_rule(flags[row].value), NULL,
                flags[row].on || flags[row].text || flags[row].take ? FIRST_ID + (int)row : 'h'};
    asked.job = report_new(NULL);
    const size_t built_in = asked.job->runtimes.count;
    opterr = 0;
    /* The flags after the first operand of haft run or record are the command's. */
    const char *letters = which & (RUN | RECORD) ? "+:h" : ":h";
    for (int id, row = 0; (id = getopt_long(argc, argv, letters, options, &row)) != -1;) {
        if (id == 'h') {
            print_help(which);
            exit(fflush(stdout) == 0 ? EXIT_SUCCESS : failure_status);
        }
        if (id == '?' && optopt && optopt < FIRST_ID)
            refuse("haft %s has no option -%c", argv[0], optopt);
        if (id == '?')
            refuse("haft %s has no option %s", argv[0], argv[optind - 1]);
        if (id == ':')
            refuse("%s needs a value", argv[optind - 1]);
        /* As in "--out $UNSET -- ./app". */
        if (optarg && (!*optarg || strcmp(optarg, "--") == 0))
            refuse("--%s needs a value", options[row].name);
        const struct flag *const flag = &flags[id - FIRST_ID];
        if (flag->on)
            *flag->on = true;
        else if (flag->text)
            *flag->text = optarg;
        else
            flag->take(optarg);
    }
    memory_free(named.bytes);
    asked.job->lists_runtime_leaks = lists_runtime_leaks;
    if (drops_built_in_rules)
        memset(asked.job->runtimes.items, 0, built_in * sizeof(runtime));
    if (asked.job->errors.count) {
        render_messages(asked.job, false);
        exit(failure_status);
    }
    asked.arguments = argv;
    asked.operands = argv + optind;
}

/* The settings in the environment are for the user's program, not for this copy of the library. */
static void start_library(void)
{
    static char *none[] = {NULL};
    char **const users = environ;
    environ = none;
    haft_start();
    environ = users;
}

int main(int argc, char **argv)
{
    start_library();
    json_use_command_memory();
    /* Ranks share standard error, so a report should reach it in one piece. */
    static char buffer[64 * 1024];
    setvbuf(stderr, buffer, _IOFBF, sizeof buffer);

    if (argc > 0 && haft_is_launcher(argv[0]))
        return command_launch(asked.job = report_new(NULL), argv);
    const char *word = argc > 1 ? argv[1] : "";
    for (size_t row = 0; row < COUNT_OF(commands); row++) {
        if (strcmp(word, commands[row].name) != 0)
            continue;
        failure_status = commands[row].failure_status;
        parse(commands[row].which, argc - 1, argv + 1);
        const int status = commands[row].perform(&asked);
        report_free(asked.job);
        return status;
    }
    if (strcmp(word, "watch") == 0 && argc == 4)
        return watcher_run(argv[2], argv[3]);
    if (strcmp(word, "--version") == 0)
        printf("haft %s\n", haft_version());
    else if (strcmp(word, "rules") == 0)
        fputs(runtimes_built_in(), stdout);
    else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        print_help(~0U);
    else if (argc > 1)
        refuse("'%s' is not a command: use run, record, report, top or diff", word);
    else
        refuse("a command is needed: run, record, report, top or diff");
    return fflush(stdout) == 0 ? EXIT_SUCCESS : failure_status;
}
