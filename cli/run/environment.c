/* The environment in which haft run starts its command. haft's other files are found relative to
 * the running command, so that a build tree works, and an installed tree can be moved. */
#include "cli/run/environment.h"

#include "cli/layout.h"
#include "cli/report/report.h"
#include "cli/run/child.h"
#include "cli/support/text.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#define DEFAULT_STACK_DEPTH "16"

/* Before the user's own VALGRIND_OPTS, which can thus change them. The suppressions of MPI's noise
 * need deep stacks. */
#define MEMCHECK_DEFAULTS                                                            \
    "--leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite " \
    "--num-callers=50"

/* The absolute path of the file @p name, or NULL. @p built and @p installed are its folder in a
 * build tree and once installed, relative to the command. */
static const char *locate(arena *memory, const char *built, const char *installed, const char *name)
{
    char self[PATH_MAX], path[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return NULL;
    *strrchr(self, '/') = '\0';
    const bool in_build_tree =
        access(arena_format(memory, "%s/" LAYOUT_BUILD_MARK, self), F_OK) == 0;
    const char *folder = in_build_tree ? built : installed;
    return realpath(arena_format(memory, "%s/%s/%s", *folder == '/' ? "" : self, folder, name),
                    path)
               ? arena_text(memory, path)
               : NULL;
}

const char *environment_find_helper(arena *memory, const char *name)
{
    return locate(memory, ".", LAYOUT_LIBRARIES, name);
}

static void prepend(arena *memory, const char *name, const char *first, const char *separator)
{
    const char *rest = getenv(name);
    setenv(name, rest && *rest ? arena_format(memory, "%s%s%s", first, separator, rest) : first, 1);
}

static bool preload(arena *memory, const char *built, const char *name)
{
    const char *path = locate(memory, built, LAYOUT_LIBRARIES, name);
    if (!path) {
        complain("%s is not where it was installed, in %s from the command", name,
                 LAYOUT_LIBRARIES);
        return false;
    }
    if (strchr(path, ':')) {
        complain("cannot preload %s: the loader takes a colon for a separator", path);
        return false;
    }
    /* LD_PRELOAD is split at spaces too, but the search path is not. */
    if (strchr(path, ' ')) {
        prepend(memory, "LD_LIBRARY_PATH",
                arena_copy(memory, path, (size_t)(text_base_name(path) - 1 - path)), ":");
        path = text_base_name(path);
    }
    prepend(memory, "LD_PRELOAD", path, ":");
    return true;
}

static void choose_mpi(arena *memory, const char *given)
{
    char *name = arena_text(memory, given);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (strcmp(name, "mpich") != 0 && strcmp(name, "openmpi") != 0)
        refuse("--mpi is mpich or openmpi, not '%s'", given);
    setenv("HAFT_MPI", name, 1);
}

static bool add_memcheck(arena *memory)
{
    if (child_find("valgrind") != 0)
        return false;
    const char *suppressions = locate(memory, LAYOUT_SOURCE_SUPPRESSIONS, LAYOUT_SUPPRESSIONS, ".");
    if (!suppressions) {
        complain(
            "Memcheck's suppressions are not where they were installed, in %s from the command",
            LAYOUT_SUPPRESSIONS);
        return false;
    }
    setenv("HAFT_MEMCHECK", suppressions, 1);
    prepend(memory, "VALGRIND_OPTS", MEMCHECK_DEFAULTS, " ");
    return preload(memory, ".", "libhaft-memcheck.so");
}

bool environment_preload(arena *memory, const run_checks *asked)
{
    if (asked->mpi)
        choose_mpi(memory, asked->mpi);
    if (!LAYOUT_HAS_AUDITOR && (asked->mpi || asked->heap || asked->buffers)) {
        complain("this haft was built without its auditor, which --mpi, --heap and --buffers need");
        return false;
    }
    if (asked->valgrind && !add_memcheck(memory))
        return false;
    /* AddressSanitizer refuses to start behind a preloaded library, which might replace malloc. */
    prepend(memory, "ASAN_OPTIONS", "verify_asan_link_order=0", ":");
    /* Only the larger auditor replaces malloc. A plain run leaves that alone. */
    if (asked->heap || asked->buffers)
        return preload(memory, "../audit", "libhaft-audit-heap.so");
    return !LAYOUT_HAS_AUDITOR || preload(memory, "../audit", "libhaft-audit.so");
}

/* Hydra and srun give ranks on other hosts the whole environment; Open MPI gives them only what is
 * listed. Which version the command will start is not known, and the list that both read,
 * mca_base_env_list, is an error in version 4 beside the user's own -x. So each gets a list that
 * the other ignores. */
static void list_for_open_mpi(arena *memory)
{
    static const char *const patterns[] = {"HAFT_*", "LD_PRELOAD", "VALGRIND_OPTS", "ASAN_OPTIONS"};
    /* Version 5 passes on what fits PMIx's patterns, of which these are the default. */
    static const char version_5[] = "PMIX_MCA_pmdl_ompi_include_envars";
    setenv(version_5, "OMPI_*,OPAL_*", 0);
    for (size_t row = 0; row < COUNT_OF(patterns); row++)
        prepend(memory, version_5, patterns[row], ",");

    /* Version 4 keeps here the names on the -x lines of its --tune files. */
    const char *names = "";
    for (char **setting = environ; *setting; setting++) {
        const char *name = arena_copy(memory, *setting, strcspn(*setting, "="));
        for (size_t row = 0; row < COUNT_OF(patterns); row++)
            if (text_matches(patterns[row], name))
                names = arena_format(memory, "%s;%s", names, name);
    }
    prepend(memory, "OMPI_MCA_mca_base_env_list_internal", names + 1, ";");
}

void environment_direct(arena *memory, const run_checks *asked, const char *folder,
                        const run_record *record)
{
    setenv("HAFT_OUT", folder, 1);
    setenv("HAFT_RUN_ID", record->id, 1);
    setenv("HAFT_TRACE", "1", 1);
    if (record->rank == NO_RANK)
        unsetenv("HAFT_RUN_LIST");
    else
        setenv("HAFT_RUN_LIST", record->path, 1);
    if (asked->heap)
        setenv("HAFT_HEAP", asked->heap, 1);
    if (asked->buffers)
        setenv("HAFT_BUFFERS", "1", 1);
    if (asked->log)
        setenv("HAFT_LOG", "1", 1);
    /* The user's own values of these stand. */
    setenv("HAFT_STACK_DEPTH", DEFAULT_STACK_DEPTH, 0);
    setenv("HAFT_PRINT", "0", 0);
    if (record->rank == NO_RANK)
        list_for_open_mpi(memory);
}
