/* Finds what keeps the auditor out of a program, and how much that matters.
 *
 * Every such program is listed. The gap is whole, and fails the run, only if the program has
 * something that the user asked to check: it uses MPI, or memory is being checked and it is not one
 * of the system's tools. */
#include "finding/record/notice.h"

#include "base/io.h"
#include "base/launcher.h"

#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    NAME_SIZE = 256, /* which is also the most of a "#!" line that the kernel reads */
    SCRIPT_DEPTH = 4,
    SEGMENT_LIMIT = 32,
    PIECE_SIZE = 4096,
    PIECE_OVERLAP = 32, /* more than the longest text that is looked for */
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name */
extern HAFT_HIDDEN const ElfW(Ehdr) __ehdr_start;

/* What haft run may set, and a program needs in order to be checked. */
static struct {
    const char *name;
    const char *part_of_value;
    bool was_set;
} variables[] = {{"LD_PRELOAD", "libhaft-", false}, {"HAFT_OUT", "/", false},
                 {"HAFT_RUN_ID", "", false},        {"HAFT_HEAP", "", false},
                 {"HAFT_BUFFERS", "", false},       {"HAFT_MEMCHECK", "", false}};

static bool checks_memory;
static bool in_launcher;
static bool in_valgrind;

static bool has_variable(char *const *environment, size_t row)
{
    const size_t length = strlen(variables[row].name);
    for (char *const *each = environment; each && *each; each++)
        if (strncmp(*each, variables[row].name, length) == 0 && (*each)[length] == '=' &&
            strstr(*each + length, variables[row].part_of_value))
            return true;
    return false;
}

bool haft_program_checks_begin(void)
{
    for (size_t row = 0; row < HAFT_COUNT_OF(variables); row++)
        variables[row].was_set = has_variable(environ, row);
    checks_memory = getenv("HAFT_MEMCHECK") || strcmp(getenv("HAFT_HEAP") ?: "off", "off") != 0;
    in_launcher = haft_is_launcher(program_invocation_name);
    in_valgrind = strncmp(program_invocation_short_name, "valgrind", strlen("valgrind")) == 0;
    return haft_notices_begin();
}

/* Returns 0 or an errno. */
static int check_executable(const char *path, struct stat *status)
{
    if (stat(path, status) != 0)
        return errno;
    if (!S_ISREG(status->st_mode))
        return S_ISDIR(status->st_mode) ? EISDIR : EACCES;
    return access(path, X_OK) == 0 ? 0 : errno;
}

int haft_program_find(const char *name, char path[static PATH_MAX])
{
    struct stat status;
    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX ? check_executable(path, &status)
                                                               : ENAMETOOLONG;
    int error = ENOENT;
    for (const char *folder = getenv("PATH") ?: "/bin:/usr/bin";; folder++) {
        const int length = (int)strcspn(folder, ":");
        snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "./", name);
        const int trouble = check_executable(path, &status);
        if (!trouble)
            return 0;
        /* EACCES also comes from a folder that is closed, which says nothing of the file. */
        if (trouble == EACCES && access(path, F_OK) == 0)
            error = EACCES;
        if (!*(folder += length))
            return error;
    }
}

static bool gains_privileges(const char *path, const struct stat *status)
{
    return (status->st_mode & S_ISUID && status->st_uid != getuid()) ||
           (status->st_mode & S_ISGID && status->st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static const char *obstacle_in_elf(int file, const ElfW(Ehdr) * header)
{
    if (header->e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
        header->e_machine != __ehdr_start.e_machine)
        return "it is built for another word size or processor than haft";
    ElfW(Phdr) segments[SEGMENT_LIMIT] = {0};
    haft_read(file, segments, haft_min(header->e_phnum, SEGMENT_LIMIT) * sizeof *segments,
              (off_t)header->e_phoff);
    for (size_t index = 0; index < SEGMENT_LIMIT; index++)
        if (segments[index].p_type == PT_INTERP)
            return NULL;
    return "it is linked statically, so no library can be preloaded into it";
}

/* Why the loader will not preload into the file at @p path, or NULL. For a script it is the
 * interpreter that counts; its path is then left in @p interpreter. */
static const char *obstacle_in_file(const char *path, char interpreter[static NAME_SIZE])
{
    union {
        ElfW(Ehdr) elf;
        char text[NAME_SIZE];
    } start = {0};
    for (int depth = 0; depth < SCRIPT_DEPTH; depth++, path = interpreter) {
        const int file = haft_open(path, O_RDONLY | O_NONBLOCK);
        const ssize_t size = haft_read(file, &start, sizeof start - 1, 0);
        start.text[size > 0 ? size : 0] = '\0';
        const bool is_elf = size >= (ssize_t)sizeof start.elf && !memcmp(&start, ELFMAG, SELFMAG);
        const char *const obstacle = is_elf ? obstacle_in_elf(file, &start.elf) : NULL;
        haft_close(file);
        if (strncmp(start.text, "#!", 2) != 0)
            return obstacle;
        const char *const word = start.text + 2 + strspn(start.text + 2, " \t");
        *(char *)mempcpy(interpreter, word, strcspn(word, " \t\n")) = '\0';
    }
    return NULL;
}

/* What a program's file shows that it uses. */
enum {
    USES_MPI = 1,
    USES_LIBHAFT = 2,
    USES_GO = 4, /* whose programs take no memory from malloc */
};

/* Looks for texts that a stripped file still has. */
static unsigned scan(int file)
{
    static const struct {
        const char *text;
        unsigned use;
    } signs[] = {{"MPI_Init", USES_MPI},       {"mpi_init_", USES_MPI},
                 {"libmpi.so", USES_MPI},      {"libmpich", USES_MPI},
                 {"libhaft.so", USES_LIBHAFT}, {"\xff Go buildinf:", USES_GO}};
    char piece[PIECE_SIZE];
    unsigned uses = 0;
    ssize_t size;
    for (off_t offset = 0;
         !(uses & USES_MPI) && (size = haft_read(file, piece, sizeof piece, offset)) > 0;
         offset += PIECE_SIZE - PIECE_OVERLAP)
        for (size_t row = 0; row < HAFT_COUNT_OF(signs); row++)
            if (memmem(piece, (size_t)size, signs[row].text, strlen(signs[row].text)))
                uses |= signs[row].use;
    return uses;
}

/* @p hides_children is true if what the program starts in its turn is not audited either. */
static haft_notice_name record_gap(const char *path, const char *why, bool hides_children,
                                   bool is_command)
{
    const int file = haft_open(path, access(path, R_OK) == 0 ? O_RDONLY | O_NONBLOCK : O_PATH);
    char link[40], real_path[NAME_SIZE] = "";
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", file);
    const bool has_real_path = readlink(link, real_path, sizeof real_path - 1) > 0;
    const uint64_t key = haft_hash_bytes(haft_hash_bytes((uint64_t)haft_rank(), why, strlen(why)),
                                         real_path, strlen(real_path));
    /* A program that runs many times is read once. The loader, which ldd runs, only looks static.
     */
    if (haft_notice_exists(HAFT_NOTICE_GAP, key) ||
        (!hides_children && fnmatch("ld-*.so*", basename(real_path), 0) == 0)) {
        haft_close(file);
        return (haft_notice_name){0};
    }
    const haft_program_role role = haft_role_of(path);
    const bool is_users = role == HAFT_ROLE_PROGRAM && !haft_is_system_file(real_path);
    /* The system links no MPI statically, so its tools are read only if they lose haft's settings.
     */
    const unsigned uses =
        is_users || (role == HAFT_ROLE_PROGRAM && hides_children) ? scan(file) : 0;
    haft_close(file);

    const bool whole = role == HAFT_ROLE_LAUNCHER || uses & USES_MPI ||
                       (uses & USES_LIBHAFT && hides_children) ||
                       (checks_memory && is_users && !(uses & USES_GO));
    if (checks_memory && (is_command || is_users || (role != HAFT_ROLE_PROGRAM && hides_children)))
        haft_notice(HAFT_NOTICE_OUT_OF_SIGHT, 0);
    const bool by_descriptor = has_real_path && fnmatch("/proc/*", path, 0) == 0;
    return haft_notice_gap(key, whole ? HAFT_GAP_WHOLE : HAFT_GAP_PARTIAL,
                           by_descriptor ? real_path : path, why);
}

haft_notice_name haft_program_check(const char *path, char *const *environment, bool is_command)
{
    const haft_notice_name none = {0};
    const haft_program_role role = haft_role_of(path);
    struct stat status;
    /* Valgrind's tools are static, but load the program themselves. A launcher gives its ranks the
     * environment by its own means, however it reaches its daemons. */
    if (in_valgrind || role == HAFT_ROLE_DAEMON ||
        (role == HAFT_ROLE_REMOTE_SHELL && in_launcher) || check_executable(path, &status) != 0)
        return none;

    char dropped[NAME_SIZE] = "it was started without haft's";
    size_t count = 0;
    for (size_t row = 0; row < HAFT_COUNT_OF(variables); row++)
        if (variables[row].was_set && !has_variable(environment, row))
            stpcpy(stpcpy(strchr(dropped, '\0'), count++ ? ", " : " "), variables[row].name);
    if (count)
        return record_gap(path, dropped, true, is_command);
    if (role == HAFT_ROLE_REMOTE_SHELL)
        return record_gap(path, "what it starts on another host is not audited", true, is_command);
    if (role == HAFT_ROLE_LAUNCHER) {
        if (checks_memory)
            haft_notice(HAFT_NOTICE_OUT_OF_SIGHT, 0);
        return none;
    }
    char interpreter[NAME_SIZE] = "";
    const char *const obstacle = obstacle_in_file(path, interpreter);
    if (!*interpreter && gains_privileges(path, &status))
        return record_gap(path, "it gains privileges, as by set-user-ID, so LD_PRELOAD is ignored",
                          true, is_command);
    return obstacle ? record_gap(*interpreter ? interpreter : path, obstacle, false, is_command)
                    : none;
}
