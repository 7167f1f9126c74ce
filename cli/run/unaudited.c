/* The auditor cannot speak from a process that it never entered, so the cause is looked for in the
 * programs' files. Any word of the command may be the program: it often follows a launcher. */
#include "cli/run/unaudited.h"

#include "base/launcher.h"
#include "base/mpi_libraries.h"
#include "cli/layout.h"
#include "cli/load/load.h"
#include "cli/run/child.h"
#include "cli/support/input.h"
#include "cli/support/text.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORD_LIMIT 256
#define SCRIPT_LIMIT MEBIBYTE

typedef struct program {
    bool is_static;
    bool is_other_class; /* 32 bits beside haft's 64 */
    bool contains_mpi;
    bool needs_mpi;
} program;

static bool defines_mpi(Elf *file, Elf_Data *symbols, size_t names)
{
    GElf_Sym symbol;
    for (int index = 0; gelf_getsym(symbols, index, &symbol); index++) {
        const char *name = elf_strptr(file, names, symbol.st_name);
        if (name && symbol.st_shndx != SHN_UNDEF && strcmp(name, "MPI_Init") == 0)
            return true;
    }
    return false;
}

static void read_needs(Elf *file, Elf_Data *entries, size_t names, program *found)
{
    GElf_Dyn entry;
    for (int index = 0; gelf_getdyn(entries, index, &entry); index++) {
        const char *name =
            entry.d_tag == DT_NEEDED ? elf_strptr(file, names, entry.d_un.d_val) : NULL;
        found->is_static &= !name;
        found->needs_mpi |= name && haft_is_mpi_library(name);
    }
}

static program examine(Elf *file)
{
    program found = {.is_other_class =
                         gelf_getclass(file) != (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32)};
    bool has_loader = false;
    GElf_Phdr segment;
    for (int index = 0; gelf_getphdr(file, index, &segment); index++)
        has_loader |= segment.p_type == PT_INTERP;
    /* A library names no loader either, but has no entry point, or needs other libraries. */
    GElf_Ehdr start;
    found.is_static = !has_loader && gelf_getehdr(file, &start) && start.e_entry;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB)
            found.contains_mpi = defines_mpi(file, elf_getdata(section, NULL), header.sh_link);
        else if (header.sh_type == SHT_DYNAMIC)
            read_needs(file, elf_getdata(section, NULL), header.sh_link, &found);
    }
    return found;
}

static bool changes_identity(const struct stat *status)
{
    return ((status->st_mode & S_ISUID) && status->st_uid != getuid()) ||
           ((status->st_mode & S_ISGID) && status->st_gid != getgid());
}

/* What keeps the auditor out of the program at @p path, or NULL. */
static const char *obstacle_in(const char *path, bool *needs_mpi)
{
    const int descriptor = input_open(path);
    if (descriptor < 0)
        return NULL;
    struct stat status;
    elf_version(EV_CURRENT);
    Elf *file = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    const char *obstacle = NULL;
    if (elf_kind(file) == ELF_K_ELF && fstat(descriptor, &status) == 0) {
        const program found = examine(file);
        *needs_mpi = found.needs_mpi;
        if (found.is_static)
            obstacle = "is linked statically, so no library can be preloaded into it";
        else if (found.contains_mpi && !found.needs_mpi)
            obstacle = "has MPI linked into it statically; link it with the shared library";
        else if (found.is_other_class)
            obstacle = "is built for another word size than haft";
        else if (changes_identity(&status))
            obstacle = "is set-user-ID or set-group-ID, so the loader ignores LD_PRELOAD";
    }
    elf_end(file);
    close(descriptor);
    return obstacle;
}

/* Launchers look for an argument in the current folder too. */
static const char *obstacle_named(arena *memory, const char *word, bool is_argument,
                                  bool *needs_mpi)
{
    const char *path = is_argument && access(word, X_OK) == 0 ? word : child_path(memory, word);
    return path && !haft_is_launcher(word) ? obstacle_in(path, needs_mpi) : NULL;
}

/* If @p path is a script, adds its lines to @p texts, but for comments. */
static void add_script(arena *memory, const char *path, text_list *texts)
{
    const int descriptor = input_open(path);
    if (descriptor < 0)
        return;
    input script = {0};
    if (!input_read_start(&script, descriptor, SCRIPT_LIMIT, SIZE_MAX) &&
        (text_ends_with(path, ".sh") || strncmp(script.bytes, "#!", 2) == 0)) {
        char *rest = script.bytes;
        for (const char *line; (line = strsep(&rest, "\n"));)
            if (line[strspn(line, " \t")] != '#')
                ARRAY_ADD(memory, *texts, arena_text(memory, line));
    }
    memory_free(script.bytes);
    close(descriptor);
}

/* Adds the parts of @p text to @p texts. It is cut at the first of these groups that it has, so
 * that a path with a space or an equals sign is tried whole before its parts are. */
static void add_parts(arena *memory, const char *text, text_list *texts)
{
    static const char *const separators[] = {"'\"", " \t\r\n;&|()`", "="};
    for (size_t row = 0; row < COUNT_OF(separators); row++) {
        if (!strpbrk(text, separators[row]))
            continue;
        char *rest = arena_text(memory, text);
        for (const char *part; (part = strsep(&rest, separators[row]));)
            ARRAY_ADD(memory, *texts, part);
        return;
    }
}

bool unaudited_names_only_tools(arena *memory, char *const *arguments)
{
    text_list texts = {0};
    for (size_t index = 0; arguments[index] && index < WORD_LIMIT; index++)
        ARRAY_ADD(memory, texts, arguments[index]);
    map seen = {0};
    for (size_t index = 0; index < texts.count; index++) {
        const char *const text = texts.items[index];
        if (!*text || !map_add(memory, &seen, text))
            continue;
        bool needs_mpi = false;
        if (haft_is_launcher(text) || obstacle_named(memory, text, index > 0, &needs_mpi) ||
            needs_mpi)
            return false;
        const char *const path = access(text, R_OK) == 0 ? text : child_path(memory, text);
        if (path)
            add_script(memory, path, &texts);
        add_parts(memory, text, &texts);
    }
    return true;
}

static const char *cause_of(arena *memory, char *const *arguments, int status)
{
    static const char way[] = "on another host --out must name a shared folder, and whatever "
                              "starts the program must keep LD_PRELOAD and HAFT_*";
    const char *mpi_program = NULL;
    for (size_t index = 0; arguments[index] && index < WORD_LIMIT; index++) {
        const char *word = arguments[index];
        bool needs_mpi = false;
        const char *obstacle = obstacle_named(memory, word, index > 0, &needs_mpi);
        if (obstacle)
            return arena_format(memory, "%s %s", word, obstacle);
        if (needs_mpi && !mpi_program)
            mpi_program = word;
    }
    if (!LAYOUT_HAS_AUDITOR)
        return "this haft was built without its auditor";
    if (status)
        return arena_format(memory, "the command ended with status %d before any", status);
    if (mpi_program)
        return arena_format(memory,
                            "%s links MPI, but made no call that haft could see. Unless haft said "
                            "above that it does not know this MPI, note that %s",
                            mpi_program, way);
    return arena_format(memory, "no program in the command links MPI. If it starts one, then %s",
                        way);
}

const char *unaudited_cause(arena *memory, char *const *arguments, int status)
{
    return arena_format(memory, NOTHING_AUDITED ": %s", cause_of(memory, arguments, status));
}
