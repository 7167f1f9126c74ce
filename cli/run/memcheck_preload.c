/* The library that haft run --valgrind preloads. It starts a process again under Memcheck before
 * main runs, if that process is the user's program.
 *
 * haft run cannot simply put valgrind before the command: around a launcher that would check the
 * launcher, and no rank on another host. Nor can it find the program among a launcher's arguments,
 * or in a script. So each process of the job decides for itself. */
#include "base/io.h"
#include "base/launcher.h"
#include "finding/record/notice.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

/* VALGRIND_OPTS is read before these, so the ones that a user may want otherwise are not here: haft
 * run puts them at the start of that variable. */
static const char *const fixed_options[] = {
    "valgrind",  "--tool=memcheck",     "--quiet",
    "--xml=yes", "--trace-children=no", "--child-silent-after-fork=yes",
};

static const char *const suppression_files[] = {"audit.supp", "mpich.supp", "openmpi.supp"};

/* For dl_iterate_phdr. No @p pattern stands for MPI's libraries. */
static int is_called(struct dl_phdr_info *module, size_t size, void *pattern)
{
    (void)size;
    return pattern ? fnmatch(pattern, module->dlpi_name, 0) == 0
                   : haft_is_mpi_library(module->dlpi_name);
}

static bool is_users_program(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    if (dl_iterate_phdr(is_called, "*/vgpreload_*") || haft_is_launcher(name) ||
        fnmatch("valgrind*", name, 0) == 0 || strcmp(name, "haft") == 0)
        return false;
    /* The system's programs, such as shells, only lead to the user's. But Python loads MPI late. */
    return !haft_is_system_file(path) || dl_iterate_phdr(is_called, NULL) ||
           dl_iterate_phdr(is_called, "*/libhaft.so*") || fnmatch("python*", name, 0) == 0;
}

/* The path that the program was started by: Python finds its virtual environment by it, and
 * valgrind cannot set argv[0] apart from the path. For a script's interpreter that is argv[0]. */
static const char *name_of(const char *program, const char *first_argument)
{
    const char *const names[] = {(const char *)getauxval(AT_EXECFN), first_argument};
    char real[PATH_MAX];
    for (size_t row = 0; row < sizeof names / sizeof *names; row++)
        if (names[row] && names[row][0] != '-' && strchr(names[row], '/') &&
            realpath(names[row], real) && strcmp(real, program) == 0)
            return names[row];
    return program;
}

/* Returns only if Valgrind could not be started. */
static void restart(const char *program, int argc, char **argv, const char *suppressions)
{
    /* The name tells a reader the process and its host. The time tells apart the programs that one
     * process runs in turn. */
    char name[64], comment[64], text[160];
    snprintf(name, sizeof name, "memcheck.%d.%08" PRIx32 "%08" PRIx32 ".haftxml", (int)getpid(),
             haft_notice_this_host(), (uint32_t)haft_nanoseconds(CLOCK_REALTIME));
    snprintf(comment, sizeof comment, "haft %" PRId32 " %s", haft_rank(), getenv("HAFT_RUN_ID"));
    /* Memcheck overwrites this. If it never does, the file shows a process that went unchecked. */
    snprintf(text, sizeof text, "<valgrindoutput><usercomment>%s</usercomment>", comment);
    if (!haft_notice_write(name, text))
        return;

    char file_option[128], comment_option[128];
    snprintf(file_option, sizeof file_option, "--xml-file=%%q{HAFT_OUT}/%s", name);
    snprintf(comment_option, sizeof comment_option, "--xml-user-comment=%s", comment);
    size_t count = HAFT_COUNT_OF(fixed_options);
    const char **const arguments = alloca(
        (count + 2 + HAFT_COUNT_OF(suppression_files) + (size_t)argc + 1) * sizeof *arguments);
    memcpy(arguments, fixed_options, sizeof fixed_options);
    arguments[count++] = file_option;
    arguments[count++] = comment_option;
    for (size_t row = 0; row < HAFT_COUNT_OF(suppression_files); row++) {
        static char options[HAFT_COUNT_OF(suppression_files)][PATH_MAX + 64];
        snprintf(options[row], sizeof *options, "--suppressions=%s/%s", suppressions,
                 suppression_files[row]);
        arguments[count++] = options[row];
    }
    arguments[count++] = name_of(program, argv[0]);
    memcpy(arguments + count, argv + 1, (size_t)argc * sizeof *argv);
    execvp(arguments[0], (char *const *)arguments);
}

/* glibc passes constructors the arguments of main. */
__attribute__((constructor)) static void start_under_memcheck(int argc, char **argv)
{
    const char *suppressions = getenv("HAFT_MEMCHECK");
    char program[PATH_MAX] = "";
    if (!suppressions || argc < 1 || !haft_notices_begin() ||
        readlink("/proc/self/exe", program, sizeof program - 1) < 0 || !is_users_program(program))
        return;
    restart(program, argc, argv, suppressions);
    dprintf(STDERR_FILENO, "haft: cannot start valgrind: %s\n", strerror(errno));
    errno = 0; /* as main expects it */
}
