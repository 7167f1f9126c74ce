/* Opens a binary if it is the one that ran, and finds its functions by address and by symbol. libdw
 * would walk the whole symbol table for each address, so it is sorted here, when first needed. */
#include "cli/symbols/binary.h"

#include "cli/support/input.h"
#include "cli/symbols/demangle.h"
#include "finding/site/fingerprint.h"

#include <elfutils/libdwfl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_BUILD_ID 256
#define LARGE_VARIABLE (64 << 10)

typedef struct function_symbol {
    uint64_t start, size;
    const char *symbol;
    const char *name; /* demangled, once it has been needed */
} function_symbol;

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

void binary_open(binary *file, const char *path)
{
    const int descriptor = file->module ? -1 : input_open(path);
    if (descriptor < 0)
        return;
    const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                      .find_debuginfo = dwfl_standard_find_debuginfo,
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
    file->session = session;
    file->module = module;
    file->opened_path = path;
    file->has_own_debug_information =
        has_section(dwfl_module_getelf(module, &(GElf_Addr){0}), ".debug_info");
}

/* A radix sort, since a large library has half a million functions. */
static void sort_by_start(function_symbol *functions, size_t count)
{
    enum {
        BITS = 11,
        DIGITS = 1 << BITS
    };
    uint64_t used = 0;
    for (size_t index = 0; index < count; index++)
        used |= functions[index].start;
    function_symbol *const spare = memory_new(count + 1, sizeof *spare);
    function_symbol *from = functions, *to = spare;
    for (unsigned shift = 0; shift < 64 && used >> shift; shift += BITS) {
        size_t places[DIGITS + 1] = {0};
        for (size_t index = 0; index < count; index++)
            places[(from[index].start >> shift) % DIGITS + 1]++;
        for (size_t digit = 0; digit < DIGITS; digit++)
            places[digit + 1] += places[digit];
        for (size_t index = 0; index < count; index++)
            to[places[(from[index].start >> shift) % DIGITS]++] = from[index];
        function_symbol *const sorted = to;
        to = from;
        from = sorted;
    }
    if (from == spare)
        memcpy(functions, spare, count * sizeof *spare);
    memory_free(spare);
}

/* Of the symbols for one address, that with the fewest leading underscores is the one people know.
 */
static bool is_better_known(const char *symbol, const char *other)
{
    return (ORDER(strspn(symbol, "_"), strspn(other, "_")) ?: strcmp(symbol, other)) < 0;
}

/* Compilers number a function's static variables, as in buffer.0. */
static const char *variable_name(arena *memory, const char *symbol)
{
    if (strcmp(symbol, "__BLNK__") == 0)
        return "blank common";
    return demangle(memory, symbol) ?: arena_copy(memory, symbol, 1 + strcspn(symbol + 1, "."));
}

static void read_symbols(binary *file)
{
    if (file->has_functions || !file->module)
        return;
    file->has_functions = true;
    const int count = dwfl_module_getsymtab(file->module);
    for (int index = 0; index < count; index++) {
        GElf_Sym symbol;
        GElf_Addr start;
        const char *name =
            dwfl_module_getsym_info(file->module, index, &symbol, &start, NULL, NULL, NULL);
        if (name && symbol.st_size && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
            ARRAY_ADD(file->memory, file->functions,
                      (function_symbol){start, symbol.st_size, name, NULL});
        if (name && *name && symbol.st_size >= LARGE_VARIABLE &&
            GELF_ST_TYPE(symbol.st_info) == STT_OBJECT)
            ARRAY_ADD(file->memory, file->large_variables,
                      (variable){start, symbol.st_size, variable_name(file->memory, name)});
    }
    sort_by_start(file->functions.items, file->functions.count);
}

static int by_holding(const void *key, const void *element)
{
    const uint64_t address = *(const uint64_t *)key;
    const function_symbol *function = element;
    return address < function->start ? -1 : address - function->start >= function->size;
}

const char *binary_function(binary *file, uint64_t offset)
{
    read_symbols(file);
    function_symbol *const first = file->functions.items;
    function_symbol *found = first ? bsearch(&(uint64_t){offset - 1}, first, file->functions.count,
                                             sizeof *first, by_holding)
                                   : NULL;
    if (!found)
        return "";
    while (found > first && found[-1].start == found->start)
        found--;
    if (found->name)
        return found->name;
    const char *symbol = found->symbol;
    for (const function_symbol *alias = found;
         alias < first + file->functions.count && alias->start == found->start; alias++)
        symbol = is_better_known(alias->symbol, symbol) ? alias->symbol : symbol;
    return found->name = demangle(file->memory, symbol) ?: symbol;
}

variable_list binary_large_variables(binary *file)
{
    read_symbols(file);
    return file->large_variables;
}

symbol_matches binary_find(binary *file, const char *pattern)
{
    void **const slot = map_slot(file->memory, &file->matches, pattern, strlen(pattern));
    if (!*slot) {
        read_symbols(file);
        symbol_matches *const found = *slot = arena_new(file->memory, sizeof *found);
        FOR_EACH_AT (each, file->functions)
            if (fnmatch(pattern, each->symbol, 0) == 0)
                *found = (symbol_matches){found->count + 1, each->start};
    }
    return *(const symbol_matches *)*slot;
}
