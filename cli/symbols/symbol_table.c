/* Finds a binary's functions by address and by symbol. A large library has half a million, of which
 * a report needs a few hundred. libdw would walk the whole table for each, and sorting it takes
 * longer than all the rest. So one pass puts each symbol on the list for its stretch of addresses.
 */
#include "cli/symbols/binary.h"

#include "cli/symbols/demangle.h"

#include <elfutils/libdwfl.h>
#include <fnmatch.h>

#define LARGE_VARIABLE (64 << 10)
#define SYMBOLS_IN_STRETCH 8

typedef struct stretch {
    uint32_t first; /* the number of a symbol; 0 ends the list */
    GElf_Addr end;  /* of the function that reaches furthest */
} stretch;

typedef struct symbol_table {
    uint32_t count;
    const Elf64_Sym *entries; /* in the mapped file; NULL if libdw must be asked for each */
    GElf_Addr bias;           /* of those */

    GElf_Addr lowest;
    unsigned shift; /* a stretch has 2 to this power of addresses */
    size_t last_stretch;
    stretch *stretches;
    uint32_t *next;   /* on its list, by symbol */
    uint64_t longest; /* of the functions */
    variable_list large_variables;
    map names;   /* by the number of a symbol */
    map matches; /* by pattern */
} symbol_table;

static const char *name_of(binary *file, uint32_t number)
{
    return dwfl_module_getsym_info(file->module, (int)number, &(GElf_Sym){0}, &(GElf_Addr){0}, NULL,
                                   NULL, NULL);
}

/* Its value is the address. */
static inline GElf_Sym symbol_of(binary *file, uint32_t number)
{
    const symbol_table *const table = file->symbols;
    if (table->entries) {
        GElf_Sym symbol = table->entries[number];
        symbol.st_value += table->bias;
        return symbol;
    }
    GElf_Sym symbol;
    GElf_Addr start;
    if (!dwfl_module_getsym_info(file->module, (int)number, &symbol, &start, NULL, NULL, NULL))
        return (GElf_Sym){0};
    symbol.st_value = start;
    return symbol;
}

static bool is_function(GElf_Sym symbol)
{
    return symbol.st_size && GELF_ST_TYPE(symbol.st_info) == STT_FUNC;
}

/* libdw takes twenty times as long for an entry. But only it can join two tables, find one without
 * a section, or follow the descriptors that stand for functions on big-endian POWER. */
static void find_entries(binary *file, symbol_table *table)
{
    Elf *elf;
    if (table->count < 2 || !dwfl_module_getsym_info(file->module, 1, &(GElf_Sym){0},
                                                     &(GElf_Addr){0}, NULL, &elf, &table->bias))
        return;
    const Elf64_Ehdr *const header = elf64_getehdr(elf);
    if (!header || header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_type == ET_REL)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *const about = elf64_getshdr(section);
        if (!about || (about->sh_type != SHT_SYMTAB && about->sh_type != SHT_DYNSYM))
            continue;
        const Elf_Data *const data = elf_getdata(section, NULL);
        if (data && data->d_size == table->count * sizeof(Elf64_Sym) &&
            (!table->entries || about->sh_type == SHT_SYMTAB))
            table->entries = data->d_buf;
    }
}

static size_t stretch_of(const symbol_table *table, GElf_Addr address)
{
    return MIN((MAX(address, table->lowest) - table->lowest) >> table->shift, table->last_stretch);
}

/* Compilers number a function's static variables, as in buffer.0. */
static const char *variable_name(arena *memory, const char *symbol)
{
    if (strcmp(symbol, "__BLNK__") == 0)
        return "blank common";
    return demangle(memory, symbol) ?: arena_copy(memory, symbol, 1 + strcspn(symbol + 1, "."));
}

static symbol_table *table_of(binary *file)
{
    if (file->symbols)
        return file->symbols;
    symbol_table *const table = file->symbols = arena_new(file->memory, sizeof *table);
    GElf_Addr end = 0;
    if (file->module) {
        table->count = (uint32_t)MAX(dwfl_module_getsymtab(file->module), 0);
        dwfl_module_info(file->module, NULL, &table->lowest, &end, NULL, NULL, NULL, NULL);
    }
    find_entries(file, table);
    table->last_stretch = end - table->lowest;
    for (; table->last_stretch > table->count / SYMBOLS_IN_STRETCH + 1; table->last_stretch /= 2)
        table->shift++;
    table->stretches = arena_new(file->memory, (table->last_stretch + 1) * sizeof(stretch));
    table->next = arena_new(file->memory, table->count * sizeof *table->next);
    for (uint32_t number = 1; number < table->count; number++) {
        const GElf_Sym symbol = symbol_of(file, number);
        if (is_function(symbol)) {
            stretch *const home = &table->stretches[stretch_of(table, symbol.st_value)];
            table->next[number] = home->first;
            *home = (stretch){number, MAX(home->end, symbol.st_value + symbol.st_size)};
            table->longest = MAX(table->longest, symbol.st_size);
        } else if (symbol.st_size >= LARGE_VARIABLE && GELF_ST_TYPE(symbol.st_info) == STT_OBJECT) {
            const char *const name = name_of(file, number);
            if (name && *name)
                ARRAY_ADD(
                    file->memory, table->large_variables,
                    (variable){symbol.st_value, symbol.st_size, variable_name(file->memory, name)});
        }
    }
    return table;
}

/* Of the symbols for one address, that with the fewest leading underscores is the one people know.
 */
static bool is_better_known(const char *symbol, const char *other)
{
    return (ORDER(strspn(symbol, "_"), strspn(other, "_")) ?: strcmp(symbol, other)) < 0;
}

/* The innermost function of one stretch that holds @p address, or 0. */
static uint32_t function_in(binary *file, stretch within, GElf_Addr address)
{
    const symbol_table *const table = file->symbols;
    uint32_t best = 0;
    GElf_Addr best_start = 0;
    for (uint32_t number = within.first; number; number = table->next[number]) {
        const GElf_Sym symbol = symbol_of(file, number);
        if (symbol.st_value > address || address - symbol.st_value >= symbol.st_size ||
            symbol.st_value < best_start || !name_of(file, number))
            continue;
        if (!best || symbol.st_value > best_start ||
            is_better_known(name_of(file, number), name_of(file, best)))
            best = number, best_start = symbol.st_value;
    }
    return best;
}

const char *binary_function(binary *file, uint64_t offset)
{
    symbol_table *const table = table_of(file);
    const GElf_Addr address = offset - 1;
    const size_t earliest = stretch_of(table, address - MIN(address, table->longest));
    uint32_t number = 0;
    for (size_t index = stretch_of(table, address) + 1; !number && index-- > earliest;)
        if (table->stretches[index].end > address)
            number = function_in(file, table->stretches[index], address);
    if (!number)
        return "";
    void **const name = map_slot(file->memory, &table->names, &number, sizeof number);
    if (!*name)
        *name = (void *)(demangle(file->memory, name_of(file, number)) ?: name_of(file, number));
    return *name;
}

variable_list binary_large_variables(binary *file)
{
    return table_of(file)->large_variables;
}

symbol_matches binary_find(binary *file, const char *pattern)
{
    symbol_table *const table = table_of(file);
    void **const slot = map_slot(file->memory, &table->matches, pattern, strlen(pattern));
    if (*slot)
        return *(const symbol_matches *)*slot;
    symbol_matches *const found = *slot = arena_new(file->memory, sizeof *found);
    const size_t plain = strcspn(pattern, "*?[\\");
    for (uint32_t number = 1; number < table->count; number++) {
        const GElf_Sym symbol = symbol_of(file, number);
        const char *const name = is_function(symbol) ? name_of(file, number) : NULL;
        if (name && strncmp(pattern, name, plain) == 0 && fnmatch(pattern, name, 0) == 0)
            *found = (symbol_matches){found->count + 1, symbol.st_value};
    }
    return *found;
}
