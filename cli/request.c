/* The command line. One table gives the parser and the help, so that they cannot differ. */
#include "cli/request.h"

#include "cli/render/render.h"
#include "cli/support/input.h"
#include "cli/support/status.h"
#include "cli/support/text.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define HELP_COLUMN 23

/* Above every character, as getopt_long needs. */
enum {
    OUT = 256,
    MPI,
    HEAP,
    BUFFERS,
    VALGRIND,
    LOG,
    FORMAT,
    SUPPRESSIONS,
    BASELINE,
    RUNTIME_LEAKS,
    RUNTIME_RULES,
    NO_RUNTIME_RULES,
    DEBUG_DIR
};

static const struct {
    int id;
    unsigned subcommands;
    const char *name;
    const char *value; /* "" for a switch; in brackets if it may be left out */
    const char *help;
} flags[] = {
    {OUT, RUN, "out", "DIR", "keep the findings in DIR, replacing an earlier run's"},
    {MPI, RUN, "mpi", "NAME", "mpich or openmpi; normally haft works it out"},
    {HEAP, RUN, "heap", "[=MODE]",
     "check malloc too: every block (exact, the default) or a sample"},
    {BUFFERS, RUN, "buffers", "", "check the buffers of MPI operations too"},
    {VALGRIND, RUN, "valgrind", "", "run the program under Memcheck too"},
    {LOG, RUN, "log", "", "log every allocation, for the timeline and growth"},
    {FORMAT, REPORT, "format", "NAME",
     "text (the default), json, sarif, html, pprof or suppressions"},
    {SUPPRESSIONS, RUN | REPORT, "suppressions", "FILE",
     "hide the findings that FILE lists; may be repeated"},
    {BASELINE, RUN | REPORT, "baseline", "FILE",
     "fail only on what is new or has grown since this JSON report"},
    {RUNTIME_LEAKS, RUN | REPORT, "runtime-leaks", "",
     "show what MPI, Python and other runtimes lost"},
    {RUNTIME_RULES, RUN | REPORT, "runtime-rules", "FILE",
     "add to the rules that haft rules prints; may be repeated"},
    {NO_RUNTIME_RULES, RUN | REPORT, "no-runtime-rules", "",
     "turn the built-in rules off: every leak is a finding"},
    {DEBUG_DIR, RUN | REPORT | TOP, "debug-dir", "DIR",
     "look here too for binaries and debug files; may be repeated"},
    {'h', RUN | REPORT | TOP, "help", "", "print this help"},
};

static const struct {
    subcommand which;
    const char *usage;
    const char *statuses;
} manuals[] = {
    {RUN,
     "haft run [OPTION...] [--] COMMAND [ARGUMENT...]\n"
     "  Runs a program, and names the lines that leak or misuse MPI's or libhaft's objects or, "
     "with\n"
     "  --heap, memory. Use it around a launcher or inside one:\n"
     "      haft run -- mpiexec -n 4 ./app\n"
     "      mpiexec -n 4 haft run --out DIR -- ./app\n",
     "  Exits with the command's status if that is not 0, else 125 if haft failed or audited\n"
     "  nothing, else 23 if there are findings, else 125 if a check could not be made.\n"},
    {REPORT,
     "haft report [OPTION...] DIR\n"
     "  Merges the files that haft run --out DIR left into one report, on standard output.\n",
     "  Exits with 2 if a file is missing or unreadable, else 1 if there are findings, else 2 if\n"
     "  a check could not be made, or the job was cut short or still runs.\n"},
    {TOP,
     "haft top [OPTION...] DIR\n"
     "  Shows the memory of a job that runs with --out DIR, by rank and by line: live on a\n"
     "  terminal, and elsewhere as one frame.\n",
     "  Exits with 2 if the folder cannot be read.\n"},
};

static void print_flag(const char *name, const char *value, const char *help)
{
    const int width = printf("  --%s%s%s", name, *value == '[' ? "" : " ", value);
    printf("%*s %s\n", HELP_COLUMN - width, "", help);
}

void request_print_help(unsigned subcommands)
{
    for (size_t row = 0; row < COUNT_OF(manuals); row++) {
        if (!(manuals[row].which & subcommands))
            continue;
        printf("Usage: %s\n", manuals[row].usage);
        for (size_t flag = 0; flag < COUNT_OF(flags); flag++)
            if (flags[flag].subcommands & manuals[row].which)
                print_flag(flags[flag].name, flags[flag].value, flags[flag].help);
        printf("\n%s\n", manuals[row].statuses);
    }
    puts("haft rules prints the rules on which leaks are a runtime's own.");
    puts("haft --version prints the version. haft(1) says more.");
}

static void add_debug_folder(report *job, const char *folder)
{
    struct stat status;
    if (stat(folder, &status) != 0)
        report_error(job, "--debug-dir %s: %s", folder, strerror(errno));
    else if (!S_ISDIR(status.st_mode))
        report_error(job, "--debug-dir %s: %s", folder, strerror(ENOTDIR));
    symbolizer_add_folder(job->symbols, folder);
}

static void add_runtime_rules(report *job, const char *path)
{
    input file = {0};
    const char *const trouble = input_read_text(&file, path, MEBIBYTE);
    if (trouble)
        report_error(job, "cannot read the rules in %s: %s", path, trouble);
    else
        runtimes_parse(&job->memory, &job->runtimes, path, file.bytes, &job->errors);
    memory_free(file.bytes);
}

static const char *heap_mode(const char *value)
{
    if (!value || strcasecmp(value, "exact") == 0)
        return "exact";
    if (strcasecmp(value, "sample") != 0)
        refuse("--heap is exact or sample, not '%s'", value);
    return "sample";
}

static int argument_rule(const char *value)
{
    return *value == '[' ? optional_argument : *value ? required_argument : no_argument;
}

static void take_flag(request *asked, int id, const char *value)
{
    switch (id) {
    case OUT:
        asked->out = value;
        break;
    case MPI:
        asked->checks.mpi = value;
        break;
    case HEAP:
        asked->checks.heap = heap_mode(value);
        break;
    case BUFFERS:
        asked->checks.buffers = true;
        break;
    case VALGRIND:
        asked->checks.valgrind = true;
        break;
    case LOG:
        asked->checks.log = true;
        break;
    case FORMAT:
        asked->format = value;
        break;
    case SUPPRESSIONS:
        suppress_load(&asked->job->suppressions, value, &asked->job->errors);
        break;
    case BASELINE:
        if (asked->baseline)
            refuse("there can be only one --baseline");
        asked->baseline = baseline_load(asked->job, value);
        break;
    case RUNTIME_LEAKS:
        asked->job->lists_runtime_leaks = true;
        break;
    case RUNTIME_RULES:
        add_runtime_rules(asked->job, value);
        break;
    case NO_RUNTIME_RULES:
        memset(asked->job->runtimes.items, 0, asked->built_in_runtimes * sizeof(runtime));
        break;
    default:
        add_debug_folder(asked->job, value);
        break;
    }
}

request request_parse(subcommand which, int argc, char **argv)
{
    struct option options[COUNT_OF(flags) + 1] = {0};
    for (size_t row = 0, count = 0; row < COUNT_OF(flags); row++)
        if (flags[row].subcommands & which)
            options[count++] = (struct option){flags[row].name, argument_rule(flags[row].value),
                                               NULL, flags[row].id};
    /* Static, so that leak checkers see it when a mistake ends the command. */
    static request asked;
    asked.job = report_new();
    asked.built_in_runtimes = asked.job->runtimes.count;
    opterr = 0;
    /* The flags after the first operand of haft run are the command's. */
    const char *letters = which == RUN ? "+:h" : ":h";
    for (int id, row = 0; (id = getopt_long(argc, argv, letters, options, &row)) != -1;) {
        if (id == 'h') {
            request_print_help(which);
            exit(fflush(stdout) == 0 ? EXIT_SUCCESS : failure_status);
        }
        if (id == '?' && optopt && optopt < OUT)
            refuse("haft %s has no option -%c", argv[0], optopt);
        if (id == '?')
            refuse("haft %s has no option %s", argv[0], argv[optind - 1]);
        if (id == ':')
            refuse("%s needs a value", argv[optind - 1]);
        /* As in "--out $UNSET -- ./app". */
        if (optarg && (!*optarg || strcmp(optarg, "--") == 0))
            refuse("--%s needs a value", options[row].name);
        take_flag(&asked, id, optarg);
    }
    if (asked.job->errors.count) {
        render_messages(asked.job, false);
        exit(failure_status);
    }
    asked.arguments = argv;
    asked.operands = argv + optind;
    return asked;
}
