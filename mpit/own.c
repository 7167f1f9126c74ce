/* haft's own options, tables and memory classes as variables. They are added through the public
 * calls, as a runtime's are, and read on demand, so the allocators do nothing for them. */
#include "base/options.h"
#include "handlemem/tables.h"
#include "mpit/interface.h"
#include "trmem/classes.h"

#include <haft/trmem.h>

#include <stdio.h>
#include <string.h>

#define OPTIONS "haft_options"
#define TABLES "haft_tables"
#define MEMORY "haft_memory"

static haft_option option_of(const void *argument)
{
    return (haft_option)(uintptr_t)argument;
}

static const char *name_of(const void *argument)
{
    return haft_option_describe(option_of(argument))->name;
}

/* A switch is an int that is on when not 0. Tools expect to read back the number they wrote. */
static int written_to_switch[HAFT_OPTION_COUNT];

static void read_switch(void *argument, void *object, void *value)
{
    (void)object;
    const int written = written_to_switch[option_of(argument)];
    const int on = haft_option_value(option_of(argument)) != 0;
    *(int *)value = on && written != 0 ? written : on;
}

static haft_status write_switch(void *argument, void *object, const void *value)
{
    (void)object;
    const int written = *(const int *)value;
    const haft_status status = haft_option_set(name_of(argument), written != 0 ? "1" : "0");
    if (status == HAFT_OK)
        written_to_switch[option_of(argument)] = written;
    return status;
}

static void read_number(void *argument, void *object, void *value)
{
    (void)object;
    *(unsigned long long *)value = haft_option_value(option_of(argument));
}

static haft_status write_number(void *argument, void *object, const void *value)
{
    (void)object;
    char digits[sizeof "18446744073709551615"];
    snprintf(digits, sizeof digits, "%llu", *(const unsigned long long *)value);
    return haft_option_set(name_of(argument), digits);
}

static void read_text(void *argument, void *object, void *value)
{
    (void)object;
    haft_option_get(name_of(argument), value, HAFT_OPTION_MAX);
}

static haft_status write_text(void *argument, void *object, const void *value)
{
    (void)object;
    return haft_option_set(name_of(argument), value);
}

static haft_status add_option(haft_mpit_registry *registry, haft_option option)
{
#define LARGEST_VALUE(name, type, largest, ...) (largest),
    static const uint64_t largest[] = {HAFT_OPTION_ROWS(LARGEST_VALUE)};
#undef LARGEST_VALUE
    const haft_option_info *info = haft_option_describe(option);
    char description[512];
    snprintf(description, sizeof description, "%s Takes %s.", info->description, info->accepts);
    haft_mpit_variable variable = {
        .name = info->name,
        .description = info->description,
        .category = OPTIONS,
        /* Opening the interface allocates, and that fixes these. */
        .scope = info->fixed ? HAFT_MPIT_SCOPE_READONLY : HAFT_MPIT_SCOPE_LOCAL,
        .argument = (void *)(uintptr_t)option,
    };

    /* MPI_T cannot state a range, and tools take a writable integer to accept any value. So an
     * option that refuses some is text, as in the environment. */
    if (strcmp(info->type, "switch") == 0) {
        variable.type = HAFT_MPIT_INT;
        variable.read = read_switch;
        variable.write = write_switch;
    } else if (strcmp(info->type, "number") == 0 &&
               (info->fixed || largest[option] == UINT64_MAX)) {
        variable.type = HAFT_MPIT_UNSIGNED_LONG_LONG;
        variable.read = read_number;
        variable.write = write_number;
    } else {
        variable.description = description;
        variable.type = HAFT_MPIT_TEXT;
        variable.count = HAFT_OPTION_MAX;
        variable.read = read_text;
        variable.write = write_text;
    }
    return haft_mpit_add_cvar(registry, &variable);
}

haft_status haft_own_options(haft_mpit_registry *registry, void *unused)
{
    (void)unused;
    static const struct {
        const char *name, *description, *parent;
    } categories[] = {
        {"haft", "The handle allocator and traced heap.", NULL},
        {OPTIONS, "haft's options, as in the environment.", "haft"},
        {TABLES, "Objects in haft's tables.", "haft"},
        {MEMORY, "Bytes in haft's memory classes.", "haft"},
    };
    for (size_t i = 0; i < HAFT_COUNT_OF(categories); i++)
        HAFT_TRY(haft_mpit_add_category(registry, categories[i].name, categories[i].description,
                                        categories[i].parent));
    for (haft_option option = 0; option < HAFT_OPTION_COUNT; option++)
        HAFT_TRY(add_option(registry, option));
    return HAFT_OK;
}

static void read_bytes(void *number, void *object, void *value)
{
    (void)object;
    haft_heap_stats stats = {0};
    haft_heap_get_stats((haft_mem_class)(uintptr_t)number, &stats);
    *(unsigned long long *)value = stats.live_bytes + stats.mapped_bytes;
}

#define TABLE_READER(field)                                                        \
    static void read_##field(void *number, void *object, void *value)              \
    {                                                                              \
        (void)object;                                                              \
        *(unsigned long long *)value = haft_totals_count((uintptr_t)number).field; \
    }
TABLE_READER(live)
TABLE_READER(peak)
TABLE_READER(total)

typedef struct figure {
    const char *suffix;
    const char *category;
    haft_mpit_class pvar_class;
    void (*read)(void *number, void *object, void *value);
    const char *description;
} figure;

static haft_status add_figure(haft_mpit_registry *registry, const figure *row, const char *subject,
                              void *number)
{
    char name[HAFT_MPIT_NAME_LIMIT + 1];
    snprintf(name, sizeof name, "haft_%s_%s", subject, row->suffix);
    const bool can_reset = row->pvar_class == HAFT_MPIT_COUNTER;
    const haft_mpit_variable variable = {
        .name = name,
        .description = row->description,
        .category = row->category,
        .type = HAFT_MPIT_UNSIGNED_LONG_LONG,
        .pvar_class = row->pvar_class,
        .read_only = !can_reset,
        .continuous = true,
        .atomic = can_reset,
        .read = row->read,
        .argument = number,
    };
    const haft_status status = haft_mpit_add_pvar(registry, &variable);
    /* A runtime that took the name first, or all the room, is no reason to stop working. */
    return status == HAFT_ERR_EXISTS || status == HAFT_ERR_LIMIT ? HAFT_OK : status;
}

haft_status haft_own_class(haft_mpit_registry *registry, void *number)
{
    static const figure bytes = {"bytes", MEMORY, HAFT_MPIT_LEVEL, read_bytes,
                                 "Bytes of this memory class in mappings and, with HAFT_TRACE, in "
                                 "live blocks."};
    return add_figure(registry, &bytes, haft_class_full_name((haft_mem_class)(uintptr_t)number),
                      number);
}

haft_status haft_own_table(haft_mpit_registry *registry, void *number)
{
    static const figure figures[] = {
        {"live", TABLES, HAFT_MPIT_LEVEL, read_live, "Live objects in the tables of this name."},
        {"peak", TABLES, HAFT_MPIT_HIGHWATERMARK, read_peak,
         "The most objects that one table of this name has held."},
        {"total", TABLES, HAFT_MPIT_COUNTER, read_total,
         "Allocations from the tables of this name."},
    };
    for (size_t i = 0; i < HAFT_COUNT_OF(figures); i++)
        HAFT_TRY(add_figure(registry, &figures[i], haft_totals_name((uintptr_t)number), number));
    return HAFT_OK;
}
