/* Addresses to functions and lines, through libdw. The strings of a frame belong to libdw, and last
 * until their binary is closed. */
#include "cli/symbols/binary.h"

#include "cli/support/input.h"
#include "cli/support/text.h"
#include "cli/symbols/demangle.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

/* Of scopes inside a function, and of jumps followed from one function to the next. */
#define NESTING_LIMIT 64
#define JUMP_LIMIT 3

typedef struct code_range {
    Dwarf_Addr start;
    Dwarf_Addr end;
    Dwarf_Die entry;
} code_range;

typedef ARRAY(code_range) range_list;

/* libdw's own lookup needs .debug_aranges, which clang omits, and walks a whole unit for each
 * address. So units are indexed here, and a unit's functions when it is first needed. */
struct binary {
    Dwfl_Callbacks callbacks;
    Dwfl *session;
    Dwfl_Module *module;
    Dwarf_Addr bias;
    arena *strings;
    range_list units;
    map functions; /* a unit's offset to its range_list */
    ARRAY(range_list *) function_lists;
    map symbols; /* a function's name to its address; filled when first needed */
};

static bool has_build_id(Dwfl_Module *module, const char *wanted)
{
    const unsigned char *bits;
    GElf_Addr address;
    const int length = dwfl_module_build_id(module, &bits, &address);
    if (length <= 0 || strlen(wanted) != 2 * (size_t)length)
        return false;
    for (size_t index = 0; index < (size_t)length; index++) {
        char digits[3];
        snprintf(digits, sizeof digits, "%02x", bits[index]);
        if (strncasecmp(wanted + 2 * index, digits, 2) != 0)
            return false;
    }
    return true;
}

static const char *attribute_text(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static Dwarf_Word attribute_number(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &number);
    return number;
}

/* The name by which the linker knows a function. */
static const char *symbol_name(Dwarf_Die *function)
{
    const char *name = attribute_text(function, DW_AT_linkage_name);
    return name ? name : attribute_text(function, DW_AT_name);
}

static void add_ranges(range_list *ranges, Dwarf_Die *entry)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
        if (start && start < end) /* the linker leaves the functions that it dropped at 0 */
            ARRAY_ADD(*ranges, (code_range){start, end, *entry});
}

static int by_start(const void *left, const void *right)
{
    return ORDER(((const code_range *)left)->start, ((const code_range *)right)->start);
}

static int by_holding(const void *key, const void *element)
{
    const Dwarf_Addr address = *(const Dwarf_Addr *)key;
    const code_range *range = element;
    return address < range->start ? -1 : address >= range->end;
}

static Dwarf_Die *entry_at(const range_list *ranges, Dwarf_Addr address)
{
    code_range *range =
        ranges->count ? bsearch(&address, ranges->items, ranges->count, sizeof *range, by_holding)
                      : NULL;
    return range ? &range->entry : NULL;
}

static void add_functions(range_list *ranges, Dwarf_Die *scope, int depth)
{
    Dwarf_Die child;
    if (depth > NESTING_LIMIT || dwarf_child(scope, &child) != 0)
        return;
    do {
        if (dwarf_tag(&child) == DW_TAG_subprogram)
            add_ranges(ranges, &child);
        /* Lambdas, OpenMP regions and Fortran's contained procedures lie inside other entries. */
        add_functions(ranges, &child, depth + 1);
    } while (dwarf_siblingof(&child, &child) == 0);
}

static Dwarf_Die *function_at(binary *file, Dwarf_Addr address)
{
    Dwarf_Die *unit = entry_at(&file->units, address);
    if (!unit)
        return NULL;
    const Dwarf_Off offset = dwarf_dieoffset(unit);
    void **slot = map_slot(&file->functions, &offset, sizeof offset);
    if (!*slot) {
        range_list *functions = *slot = arena_new(&file->functions.memory, sizeof *functions);
        ARRAY_ADD(file->function_lists, functions);
        add_functions(functions, unit, 0);
        ARRAY_SORT(*functions, by_start);
    }
    return entry_at(*slot, address);
}

binary *binary_open(const char *path, const char *build_id, char **debug_path, arena *strings)
{
    const int descriptor = input_open(path);
    if (descriptor < 0)
        return NULL;
    binary *file = memory_new(1, sizeof *file);
    file->strings = strings;
    file->callbacks = (Dwfl_Callbacks){.find_elf = dwfl_build_id_find_elf,
                                       .find_debuginfo = dwfl_standard_find_debuginfo,
                                       .section_address = dwfl_offline_section_address,
                                       .debuginfo_path = debug_path};
    file->session = dwfl_begin(&file->callbacks);
    if (file->session)
        file->module = dwfl_report_elf(file->session, path, path, descriptor, 0, true);
    if (!file->module)
        close(descriptor);
    if (!file->module || dwfl_report_end(file->session, NULL, NULL) != 0 ||
        (*build_id && !has_build_id(file->module, build_id))) {
        binary_close(file);
        return NULL;
    }
    for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(file->module, unit, &file->bias));)
        add_ranges(&file->units, unit);
    ARRAY_SORT(file->units, by_start);
    return file;
}

void binary_close(binary *file)
{
    dwfl_end(file->session);
    for (size_t index = 0; index < file->function_lists.count; index++)
        memory_free(file->function_lists.items[index]->items);
    memory_free(file->function_lists.items);
    memory_free(file->units.items);
    map_free(&file->functions);
    map_free(&file->symbols);
    memory_free(file);
}

static const char *function_name(binary *file, Dwarf_Die *function)
{
    const char *symbol = symbol_name(function);
    const char *plain = attribute_text(function, DW_AT_name);
    const char *qualified = symbol ? demangle(file->strings, symbol) : NULL;
    return qualified ? qualified : plain ? plain : "";
}

/* Sets a frame's file, from its name in the line table of @p unit. */
static void set_source(binary *file, Dwarf_Die *unit, const char *name, source_frame *frame)
{
    if (!name)
        return;
    const char *folder = attribute_text(unit, DW_AT_comp_dir);
    const char *given = dwarf_diename(unit);
    frame->file = frame->path = name;
    if (!folder)
        return;
    /* libdw puts the compiler's folder before some names. Take it off, unless it was given so. */
    const size_t length = strlen(folder);
    if (strncmp(name, folder, length) == 0 && name[length] == '/') {
        if (!given || strcmp(given, name) != 0)
            frame->file = name + length + 1;
    } else if (name[0] != '/') {
        frame->path = arena_format(file->strings, "%s/%s", folder, name);
    }
}

/* Moves @p scope to its child that holds @p address. */
static bool descend(Dwarf_Die *scope, Dwarf_Addr address)
{
    Dwarf_Die child;
    if (dwarf_child(scope, &child) != 0)
        return false;
    do {
        if (dwarf_haspc(&child, address) == 1) {
            *scope = child;
            return true;
        }
    } while (dwarf_siblingof(&child, &child) == 0);
    return false;
}

/* The function at @p address, then each call inlined there, outermost first. */
static size_t calls_at(binary *file, Dwarf_Addr address, Dwarf_Die calls[NESTING_LIMIT])
{
    const Dwarf_Die *function = function_at(file, address);
    if (!function)
        return 0;
    size_t count = 0;
    Dwarf_Die scope = calls[count++] = *function;
    while (count < NESTING_LIMIT && descend(&scope, address))
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            calls[count++] = scope;
    return count;
}

static const char *name_from_symbol_table(binary *file, Dwarf_Addr address)
{
    GElf_Off within;
    GElf_Sym symbol;
    const char *name =
        dwfl_module_addrinfo(file->module, address, &within, &symbol, NULL, NULL, NULL);
    /* In a stripped file the nearest symbol is often some other function's. */
    if (!name || within >= symbol.st_size)
        return "";
    const char *qualified = demangle(file->strings, name);
    return qualified ? qualified : name;
}

void binary_frames(binary *file, const source_frame *raw, frame_list *frames)
{
    /* The call is the instruction before the return address. */
    const Dwarf_Addr address = raw->offset - 1 - file->bias;
    source_frame frame = *raw;
    Dwarf_Die *unit = entry_at(&file->units, address);
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address) : NULL;
    int line;
    if (row && dwarf_lineno(row, &line) == 0) {
        set_source(file, unit, dwarf_linesrc(row, NULL, NULL), &frame);
        frame.line = (uint32_t)line;
    }

    Dwarf_Die calls[NESTING_LIMIT];
    size_t count = calls_at(file, address, calls);
    for (; count > 1; count--) {
        Dwarf_Die *call = &calls[count - 1];
        frame.function = function_name(file, call);
        frame.inlined = true;
        ARRAY_ADD(*frames, frame);

        frame = *raw;
        frame.line = (uint32_t)attribute_number(call, DW_AT_call_line);
        Dwarf_Files *names;
        if (dwarf_getsrcfiles(unit, &names, NULL) == 0)
            set_source(file, unit,
                       dwarf_filesrc(names, attribute_number(call, DW_AT_call_file), NULL, NULL),
                       &frame);
    }
    frame.function = count ? function_name(file, &calls[0]) : "";
    if (!*frame.function)
        frame.function = name_from_symbol_table(file, raw->offset - 1);
    ARRAY_ADD(*frames, frame);
}

/* One call that the compiler described, in DWARF 5's terms or in the GNU ones before them. */
typedef struct call_site {
    Dwarf_Addr after;
    Dwarf_Die target;
    bool is_jump;
} call_site;

typedef ARRAY(call_site) call_list;

static bool read_call(Dwarf_Die *entry, call_site *call)
{
    Dwarf_Attribute attribute;
    if (dwarf_formaddr(dwarf_attr(entry, DW_AT_call_pc, &attribute), &call->after) == 0 &&
        !dwarf_hasattr(entry, DW_AT_call_return_pc))
        call->after++;
    else if (dwarf_formaddr(dwarf_attr(entry, DW_AT_call_return_pc, &attribute), &call->after) !=
                 0 &&
             dwarf_lowpc(entry, &call->after) != 0)
        return false;
    call->is_jump =
        dwarf_hasattr(entry, DW_AT_call_tail_call) || dwarf_hasattr(entry, DW_AT_GNU_tail_call);
    return dwarf_formref_die(dwarf_attr(entry, DW_AT_call_origin, &attribute), &call->target) ||
           dwarf_formref_die(dwarf_attr(entry, DW_AT_abstract_origin, &attribute), &call->target);
}

static void add_calls(call_list *calls, Dwarf_Die *scope, int depth)
{
    Dwarf_Die child;
    if (!scope || depth > NESTING_LIMIT || dwarf_child(scope, &child) != 0)
        return;
    do {
        const int tag = dwarf_tag(&child);
        call_site call;
        if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)
            add_calls(calls, &child, depth + 1);
        else if ((tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) &&
                 read_call(&child, &call))
            ARRAY_ADD(*calls, call);
    } while (dwarf_siblingof(&child, &child) == 0);
}

/* The entry with the code of a called function, which its caller's unit may only declare. */
static Dwarf_Die *definition_of(binary *file, Dwarf_Die *target)
{
    if (dwarf_hasattr(target, DW_AT_low_pc) || dwarf_hasattr(target, DW_AT_ranges))
        return target;
    const int count = file->symbols.entries ? 0 : dwfl_module_getsymtab(file->module);
    for (int index = 0; index < count; index++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name =
            dwfl_module_getsym_info(file->module, index, &symbol, &address, NULL, NULL, NULL);
        if (name && symbol.st_size && GELF_ST_TYPE(symbol.st_info) == STT_FUNC) {
            void **slot = map_slot(&file->symbols, name, strlen(name));
            /* Two static functions may share a name, and then neither is known to be meant. */
            *slot = (void *)(*slot ? UINTPTR_MAX : (uintptr_t)address);
        }
    }
    const char *name = symbol_name(target);
    const void *address = name ? map_find(&file->symbols, name, strlen(name)) : NULL;
    return address ? function_at(file, (uintptr_t)address - file->bias) : NULL;
}

/* Whether @p symbol is the C or a Fortran name of @p callee. */
static bool names_call(const char *symbol, const char *callee)
{
    if (!symbol || strncasecmp(symbol, callee, strlen(callee)) != 0)
        return false;
    const char *rest = symbol + strlen(callee);
    return rest[strspn(rest, "_")] == '\0' || text_matches("_f08*", rest);
}

/* Counts the jumps to @p callee that a call of @p target can end in, and keeps one in @p after. */
static size_t count_jumps(binary *file, Dwarf_Die *target, const char *callee, int depth,
                          Dwarf_Addr *after)
{
    call_list calls = {0};
    add_calls(&calls, definition_of(file, target), 0);
    size_t count = 0;
    for (size_t index = 0; index < calls.count && count < 2; index++) {
        call_site *call = &calls.items[index];
        if (call->is_jump && names_call(symbol_name(&call->target), callee)) {
            *after = call->after;
            count++;
        } else if (call->is_jump && depth < JUMP_LIMIT) {
            count += count_jumps(file, &call->target, callee, depth + 1, after);
        }
    }
    memory_free(calls.items);
    return count;
}

uint64_t binary_tail_call(binary *file, uint64_t offset, const char *callee)
{
    const Dwarf_Addr address = offset - file->bias;
    call_list calls = {0};
    add_calls(&calls, function_at(file, address - 1), 0);
    Dwarf_Addr after = 0;
    size_t count = 0;
    for (size_t index = 0; index < calls.count; index++) {
        call_site *call = &calls.items[index];
        if (call->after == address && !names_call(symbol_name(&call->target), callee))
            count += count_jumps(file, &call->target, callee, 1, &after);
    }
    memory_free(calls.items);
    return count == 1 ? after + file->bias : 0;
}
