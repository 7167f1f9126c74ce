/* Finds a binary's functions by address and by symbol. */
#include "cli/symbols/symbol_table.h"

#include "cli/symbols/demangle.h"

#include <elfutils/libdwfl.h>
#include <fnmatch.h>

typedef struct function_symbol {
    uint64_t start, size;
    const char *symbol;
    const char *name; /* demangled, once it has been needed */
} function_symbol;

/* Of the symbols for one address, that with the fewest leading underscores is the one people know.
 */
static int by_start_and_name(const void *left_slot, const void *right_slot)
{
    const function_symbol *left = left_slot;
    const function_symbol *right = right_slot;
    int order = ORDER(left->start, right->start);
    order = order ? order : ORDER(strspn(left->symbol, "_"), strspn(right->symbol, "_"));
    return order ? order : strcmp(left->symbol, right->symbol);
}

static void read_table(symbol_table *table)
{
    if (table->is_read)
        return;
    table->is_read = true;
    const int count = dwfl_module_getsymtab(table->module);
    for (int index = 0; index < count; index++) {
        GElf_Sym symbol;
        GElf_Addr start;
        const char *name =
            dwfl_module_getsym_info(table->module, index, &symbol, &start, NULL, NULL, NULL);
        if (name && symbol.st_size && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
            ARRAY_ADD(table->memory, table->functions,
                      (function_symbol){start, symbol.st_size, name, NULL});
    }
    ARRAY_SORT(table->functions, by_start_and_name);
}

static int by_holding(const void *key, const void *element)
{
    const uint64_t address = *(const uint64_t *)key;
    const function_symbol *function = element;
    return address < function->start ? -1 : address - function->start >= function->size;
}

const char *symbol_table_name(symbol_table *table, uint64_t offset)
{
    read_table(table);
    function_symbol *const first = table->functions.items;
    function_symbol *found = first ? bsearch(&(uint64_t){offset - 1}, first, table->functions.count,
                                             sizeof *first, by_holding)
                                   : NULL;
    if (!found)
        return "";
    while (found > first && found[-1].start == found->start)
        found--;
    if (!found->name)
        found->name = demangle(table->memory, found->symbol) ?: found->symbol;
    return found->name;
}

uint64_t symbol_table_address(symbol_table *table, const char *symbol)
{
    read_table(table);
    if (!table->addresses.entries) {
        FOR_EACH_AT (each, table->functions) {
            void **slot =
                map_slot(table->memory, &table->addresses, each->symbol, strlen(each->symbol));
            *slot = *slot ? (void *)table : each; /* the table itself stands for "several" */
        }
    }
    const void *const found = map_find(&table->addresses, symbol, strlen(symbol));
    return found && found != table ? ((const function_symbol *)found)->start : 0;
}

bool symbol_table_has(symbol_table *table, const char *pattern)
{
    read_table(table);
    struct {
        bool is_known, fits;
    } *const answer =
        map_record(table->memory, &table->answers, pattern, strlen(pattern), sizeof *answer);
    for (size_t index = 0; !answer->is_known && !answer->fits && index < table->functions.count;
         index++)
        answer->fits = fnmatch(pattern, table->functions.items[index].symbol, 0) == 0;
    answer->is_known = true;
    return answer->fits;
}
