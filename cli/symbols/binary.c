/* Opens a binary if it is the one that ran, and finds its separate debug file. */
#include "cli/symbols/binary.h"

#include "cli/support/input.h"
#include "cli/support/text.h"
#include "finding/site/fingerprint.h"

#include <elfutils/libdwfl.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_BUILD_ID 256

static bool is_wanted(const binary *file, Dwfl_Module *module, const char *path)
{
    const char *const wanted = file->build_id;
    /* Release 0.1 stored no fingerprint, and only the file's age can tell. */
    struct stat status;
    if (!*wanted)
        return stat(path, &status) == 0 &&
               (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec <=
                   file->started_ns;
    const unsigned char *bits;
    GElf_Addr address;
    const int length = dwfl_module_build_id(module, &bits, &address);
    if (length <= 0) {
        char digits[HAFT_FINGERPRINT_SIZE];
        haft_fingerprint(path, digits);
        return strcmp(digits, wanted) == 0 && strcmp(digits, HAFT_FINGERPRINT_UNKNOWN) != 0;
    }
    const char *digits = "";
    for (int index = 0; index < MIN(length, LONGEST_BUILD_ID); index++)
        digits = arena_format(file->memory, "%s%02x", digits, bits[index]);
    return strcasecmp(digits, wanted) == 0;
}

static bool has_section(Elf *elf, const char *name)
{
    size_t names;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) &&
            strcmp(elf_strptr(elf, names, header.sh_name) ?: "", name) == 0)
            return true;
    return false;
}

/* Whether a file called @p name lies where libdw looks for the debug file of the binary at @p path:
 * below the binary's folder, or below one of libdw's with some tail of that. */
static bool has_namesake(arena *scratch, const char *debug_path, const char *path, const char *name)
{
    const char *const home = arena_copy(scratch, path, (size_t)(text_base_name(path) - path));
    bool found = false;
    for (char *rest = arena_text(scratch, debug_path), *each; (each = strsep(&rest, ":"));) {
        const char *const beside = arena_format(scratch, "%s./%s/%s", home, each, name);
        found |= *each != '/' && (*each || strcmp(name, text_base_name(path)) != 0) &&
                 access(beside, F_OK) == 0;
        for (const char *tail = home; *each == '/' && tail; tail = strchr(tail + !!*tail, '/'))
            found |= access(arena_format(scratch, "%s/%s/%s", each, tail, name), F_OK) == 0;
    }
    return found;
}

/* A search of libdw's that fails goes on to load the client for debuginfod, with curl and two dozen
 * other libraries. That takes longer than a small job's whole report, so libdw only searches where
 * it may succeed. A link without a checksum is one to a file that dwz has made. */
static int find_debug_file(Dwfl_Module *module, void **context, const char *module_name,
                           Dwarf_Addr base, const char *path, const char *link, GElf_Word checksum,
                           char **found)
{
    const int by_id = dwfl_build_id_find_debuginfo(module, context, module_name, base, path, link,
                                                   checksum, found);
    if (by_id >= 0 || !path)
        return by_id;
    const char *const folders = *((const binary *)*context)->debug_path;
    arena scratch = {0};
    char real[PATH_MAX];
    bool may_succeed = link && (!checksum || *link == '/');
    const char *const paths[] = {path, realpath(path, real) ?: path};
    for (size_t row = 0; row < 1U + (strcmp(paths[0], paths[1]) != 0); row++) {
        const char *const name = text_base_name(paths[row]);
        may_succeed |= has_namesake(&scratch, folders, paths[row],
                                    link ?: arena_format(&scratch, "%s.debug", name)) ||
                       (!link && has_namesake(&scratch, folders, paths[row], name));
    }
    arena_free(&scratch);
    return may_succeed ? dwfl_standard_find_debuginfo(module, context, module_name, base, path,
                                                      link, checksum, found)
                       : -1;
}

void binary_open(binary *file, const char *path)
{
    const int descriptor = file->module ? -1 : input_open(path);
    if (descriptor < 0)
        return;
    const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                      .find_debuginfo = find_debug_file,
                                      .section_address = dwfl_offline_section_address,
                                      .debuginfo_path = file->debug_path};
    Dwfl *const session = dwfl_begin(arena_copy(file->memory, &callbacks, sizeof callbacks));
    Dwfl_Module *module =
        session ? dwfl_report_elf(session, path, path, descriptor, 0, true) : NULL;
    if (!module)
        close(descriptor);
    if (!module || dwfl_report_end(session, NULL, NULL) != 0 || !is_wanted(file, module, path)) {
        dwfl_end(session);
        return;
    }
    void **context;
    dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
    *context = file;
    file->session = session;
    file->module = module;
    file->opened_path = path;
    file->has_own_debug_information =
        has_section(dwfl_module_getelf(module, &(GElf_Addr){0}), ".debug_info");
}
