/* What a binary's debug information says of an address: its line, its function and the calls that
 * were inlined there. libdw's own lookups walk a whole unit for each address, and need
 * .debug_aranges, which clang omits. So ranges of addresses are sorted here, when first needed. */
#include "cli/symbols/binary.h"

#include "cli/support/text.h"
#include "cli/symbols/demangle.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

/* Of scopes inside a function, and of jumps followed from one function to the next. */
#define NESTING_LIMIT 64
#define JUMP_LIMIT 3

typedef struct code_range {
    Dwarf_Addr start;
    Dwarf_Addr end;
    Dwarf_Die entry;
} code_range;

typedef ARRAY(code_range) range_list;

/* What can be looked up by address within one entry of the debug information. */
typedef enum part {
    UNITS,           /* of the whole binary */
    OUTER_FUNCTIONS, /* of a unit: those at its top, and in its namespaces and modules */
    FUNCTIONS,       /* all of them, which takes a walk through every entry */
    CHILDREN,
    CALLS, /* of a function: the byte before each return address, and the entry of what is called */
    JUMPS, /* those of the calls that do not return to it */
} part;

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

static void add_ranges(binary *file, range_list *ranges, Dwarf_Die *entry)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
        if (start && start < end) /* the linker leaves the functions that it dropped at 0 */
            ARRAY_ADD(file->memory, *ranges, (code_range){start, end, *entry});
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

/* Reads one call that the compiler described, in DWARF 5's terms or in the GNU ones before them. */
static bool read_call(Dwarf_Die *entry, code_range *call)
{
    Dwarf_Attribute attribute;
    if (dwarf_formaddr(dwarf_attr(entry, DW_AT_call_pc, &attribute), &call->end) == 0 &&
        !dwarf_hasattr(entry, DW_AT_call_return_pc))
        call->end++;
    else if (dwarf_formaddr(dwarf_attr(entry, DW_AT_call_return_pc, &attribute), &call->end) != 0 &&
             dwarf_lowpc(entry, &call->end) != 0)
        return false;
    call->start = call->end - 1;
    return dwarf_formref_die(dwarf_attr(entry, DW_AT_call_origin, &attribute), &call->entry) ||
           dwarf_formref_die(dwarf_attr(entry, DW_AT_abstract_origin, &attribute), &call->entry);
}

static void add_parts(binary *file, range_list *ranges, Dwarf_Die *parent, part wanted, int depth)
{
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        const int tag = dwarf_tag(&child);
        code_range call = {0};
        if (wanted == CHILDREN || (wanted <= FUNCTIONS && tag == DW_TAG_subprogram))
            add_ranges(file, ranges, &child);
        if (wanted >= CALLS && (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) &&
            read_call(&child, &call) &&
            (wanted == CALLS || dwarf_hasattr(&child, DW_AT_call_tail_call) ||
             dwarf_hasattr(&child, DW_AT_GNU_tail_call)))
            ARRAY_ADD(file->memory, *ranges, call);
        /* Lambdas, OpenMP regions and Fortran's contained procedures lie inside other entries. */
        const bool is_block = tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine;
        const bool is_scope = tag == DW_TAG_namespace || tag == DW_TAG_module;
        if (depth < NESTING_LIMIT &&
            (wanted == FUNCTIONS || (wanted == OUTER_FUNCTIONS && is_scope) ||
             (wanted >= CALLS && is_block)))
            add_parts(file, ranges, &child, wanted, depth + 1);
    }
}

static void note_trouble(binary *file, const char *trouble)
{
    file->trouble = file->trouble
                        ?: arena_format(file->memory, "the debug information of %s: %s",
                                        file->opened_path, trouble);
}

/* Every stack ends in the C library. To unpack its separate debug file would take ten times as long
 * as the rest of a small job's report, so only that file's symbols are read. */
static bool has_only_symbols(const binary *file)
{
    const char *const name = text_base_name(file->path);
    return !file->has_own_debug_information &&
           (text_matches("libc.so*", name) || text_matches("libc-2.*", name) ||
            text_matches("ld-linux*", name) || text_matches("ld-2.*", name));
}

static void add_units(binary *file, range_list *ranges)
{
    if (has_only_symbols(file))
        return;
    if (!dwfl_module_getdwarf(file->module, &file->bias) && file->has_own_debug_information)
        note_trouble(file,
                     "this libdw cannot read it; if it is compressed with zstd, use -gz=zlib");
    for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(file->module, unit, &file->bias));)
        add_ranges(file, ranges, unit);
}

/* By rising address. @p parent is NULL for UNITS; otherwise a NULL one has no parts. */
static const range_list *parts_of(binary *file, Dwarf_Die *parent, part wanted)
{
    const uintptr_t key[] = {parent ? (uintptr_t)parent->addr : 0, wanted};
    void **const slot = map_slot(file->memory, &file->parts, key, sizeof key);
    if (*slot)
        return *slot;
    range_list *const ranges = *slot = arena_new(file->memory, sizeof *ranges);
    if (parent)
        add_parts(file, ranges, parent, wanted, 0);
    else if (wanted == UNITS && file->module)
        add_units(file, ranges);
    ARRAY_SORT(*ranges, by_start);
    return ranges;
}

/* The part that holds the call which returns to @p offset, or NULL. */
static Dwarf_Die *part_at(binary *file, Dwarf_Die *parent, part wanted, uint64_t offset)
{
    const range_list *const ranges = parts_of(file, parent, wanted);
    const Dwarf_Addr address = offset - 1 - file->bias;
    code_range *const range =
        ranges->count ? bsearch(&address, ranges->items, ranges->count, sizeof *range, by_holding)
                      : NULL;
    return range ? &range->entry : NULL;
}

/* The entries of the unit at @p offset, which may be put in @p split; or NULL. With -gsplit-dwarf
 * the binary has only a unit's lines, and its entries are in a .dwo file. */
static Dwarf_Die *entries_at(binary *file, uint64_t offset, Dwarf_Die *split)
{
    Dwarf_Die *const unit = part_at(file, NULL, UNITS, offset);
    uint8_t type;
    if (!unit || dwarf_cu_info(unit->cu, NULL, &type, NULL, split, NULL, NULL, NULL) != 0 ||
        type != DW_UT_skeleton)
        return unit;
    if (!split->addr)
        note_trouble(file, "a .dwo file is missing, so inlined calls are not shown");
    return split->addr ? split : unit;
}

static Dwarf_Die *function_at(binary *file, uint64_t offset)
{
    Dwarf_Die split = {0}, *const unit = entries_at(file, offset, &split);
    return part_at(file, unit, OUTER_FUNCTIONS, offset) ?: part_at(file, unit, FUNCTIONS, offset);
}

bool binary_has_lines(binary *file, uint64_t offset)
{
    return part_at(file, NULL, UNITS, offset);
}

bool binary_has_own_lines(binary *file, uint64_t offset)
{
    return file->has_own_debug_information &&
           (part_at(file, NULL, UNITS, offset) || !parts_of(file, NULL, UNITS)->count);
}

const char *binary_compiler(binary *file, uint64_t offset)
{
    return attribute_text(entries_at(file, offset, &(Dwarf_Die){0}), DW_AT_producer) ?: "";
}

static const char *function_name(binary *file, Dwarf_Die *function)
{
    const char *symbol = symbol_name(function);
    const char *plain = attribute_text(function, DW_AT_name);
    /* Only these manglings say more than the plain name does. */
    const char *qualified = symbol && (text_matches("_Z*", symbol) || text_matches("_R*", symbol))
                                ? demangle(file->memory, symbol)
                                : NULL;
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
        frame->path = arena_format(file->memory, "%s/%s", folder, name);
    }
}

static void find_frames(binary *file, uint64_t offset, frame_list *frames)
{
    source_frame raw = UNKNOWN_FRAME;
    raw.module = file->path;
    raw.offset = offset;
    source_frame frame = raw;
    Dwarf_Die *unit = part_at(file, NULL, UNITS, offset);
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, offset - 1 - file->bias) : NULL;
    int line;
    if (row && dwarf_lineno(row, &line) == 0) {
        set_source(file, unit, dwarf_linesrc(row, NULL, NULL), &frame);
        frame.line = (uint32_t)line;
    }

    /* The function, then each call that was inlined there, outermost first. */
    Dwarf_Die calls[NESTING_LIMIT];
    size_t count = 0;
    for (Dwarf_Die *entry = function_at(file, offset); entry && count < NESTING_LIMIT;
         entry = part_at(file, entry, CHILDREN, offset))
        if (!count || dwarf_tag(entry) == DW_TAG_inlined_subroutine)
            calls[count++] = *entry;
    for (; count > 1; count--) {
        Dwarf_Die *call = &calls[count - 1];
        frame.function = function_name(file, call);
        frame.inlined = true;
        ARRAY_ADD(file->memory, *frames, frame);

        frame = raw;
        frame.line = (uint32_t)attribute_number(call, DW_AT_call_line);
        Dwarf_Files *names;
        if (dwarf_getsrcfiles(unit, &names, NULL) == 0)
            set_source(file, unit,
                       dwarf_filesrc(names, attribute_number(call, DW_AT_call_file), NULL, NULL),
                       &frame);
    }
    frame.function = count ? function_name(file, &calls[0]) : "";
    if (!*frame.function)
        frame.function = binary_function(file, offset);
    ARRAY_ADD(file->memory, *frames, frame);
}

void binary_frames(binary *file, uint64_t offset, frame_list *stack)
{
    frame_list *known =
        map_record(file->memory, &file->frames, &offset, sizeof offset, sizeof *known);
    if (!known->count)
        find_frames(file, offset, known);
    FOR_EACH_AT (frame, *known)
        ARRAY_ADD(file->memory, *stack, *frame);
}

/* The entry with the code of a called function, which its caller's unit may only declare. */
static Dwarf_Die *definition_of(binary *file, Dwarf_Die *target)
{
    if (dwarf_hasattr(target, DW_AT_low_pc) || dwarf_hasattr(target, DW_AT_ranges))
        return target;
    const char *name = symbol_name(target);
    const symbol_matches found = name ? binary_find(file, name) : (symbol_matches){0};
    return found.count == 1 ? function_at(file, found.start + 1) : NULL;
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
    const range_list *jumps = parts_of(file, definition_of(file, target), JUMPS);
    size_t count = 0;
    for (size_t index = 0; index < jumps->count && count < 2; index++) {
        code_range *jump = &jumps->items[index];
        if (names_call(symbol_name(&jump->entry), callee)) {
            *after = jump->end;
            count++;
        } else if (depth < JUMP_LIMIT) {
            count += count_jumps(file, &jump->entry, callee, depth + 1, after);
        }
    }
    return count;
}

uint64_t binary_tail_call(binary *file, uint64_t offset, const char *callee)
{
    Dwarf_Die *target = part_at(file, function_at(file, offset), CALLS, offset);
    Dwarf_Addr after = 0;
    if (!target || names_call(symbol_name(target), callee) ||
        count_jumps(file, target, callee, 1, &after) != 1)
        return 0;
    return after + file->bias;
}
