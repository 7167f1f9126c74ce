/* Addresses to functions and lines, through libdw. The strings of a frame belong to libdw, and last
 * until their binary is closed. */
#include "cli/symbols/binary.h"

#include "cli/support/input.h"
#include "cli/support/text.h"
#include "cli/symbols/demangle.h"
#include "finding/site/fingerprint.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <sys/stat.h>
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

/* What is known about one entry of the debug information, each part once it has been needed. */
typedef struct scope {
    range_list inner; /* a unit's functions, or any other entry's children */
    range_list calls; /* a function's: each is the byte before the return address, and its target */
    range_list jumps; /* those of the calls that do not return to it */
    bool has_inner;
    bool has_calls;
} scope;

/* libdw's own lookups walk a whole unit for each address, and need
 * .debug_aranges, which clang omits. So these are sorted here, when first needed. */
struct binary {
    Dwfl_Callbacks callbacks;
    Dwfl *session;
    Dwfl_Module *module;
    Dwarf_Addr bias;
    arena *memory;
    range_list units;
    map scopes;
    symbol_table symbols;
    const char *trouble; /* with the debug information */
    bool has_own_debug_information;
    bool has_units;
};

static bool is_wanted(Dwfl_Module *module, const char *path, const binary_identity *identity)
{
    const char *wanted = identity->build_id;
    /* Release 0.1 stored no fingerprint, and only the file's age can tell. */
    struct stat status;
    if (!*wanted)
        return stat(path, &status) == 0 &&
               (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec <=
                   identity->started_ns;
    const unsigned char *bits;
    GElf_Addr address;
    const int length = dwfl_module_build_id(module, &bits, &address);
    if (length <= 0) {
        char digits[HAFT_FINGERPRINT_SIZE];
        haft_fingerprint(path, digits);
        return strcmp(digits, wanted) == 0 && strcmp(digits, HAFT_FINGERPRINT_UNKNOWN) != 0;
    }
    if (strlen(wanted) != 2 * (size_t)length)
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

static Dwarf_Die *entry_at(const range_list *ranges, Dwarf_Addr address)
{
    code_range *range = ranges->count ? bsearch(&address, ranges->items, ranges->count,
                                                sizeof(code_range), by_holding)
                                      : NULL;
    return range ? &range->entry : NULL;
}

static scope *scope_of(binary *file, Dwarf_Die *entry)
{
    return map_record(file->memory, &file->scopes, &entry->addr, sizeof entry->addr, sizeof(scope));
}

/* Adds the ranges of a unit's functions, or of any other entry's children. */
static void add_inner(binary *file, range_list *ranges, Dwarf_Die *parent, bool in_unit, int depth)
{
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        if (!in_unit || dwarf_tag(&child) == DW_TAG_subprogram)
            add_ranges(file, ranges, &child);
        /* Lambdas, OpenMP regions and Fortran's contained procedures lie inside other entries. */
        if (in_unit && depth < NESTING_LIMIT)
            add_inner(file, ranges, &child, true, depth + 1);
    }
}

/* The function of a unit, or the child of any other entry, that holds @p address; or NULL. */
static Dwarf_Die *inner_at(binary *file, Dwarf_Die *parent, bool is_unit, Dwarf_Addr address)
{
    scope *known = scope_of(file, parent);
    if (!known->has_inner) {
        add_inner(file, &known->inner, parent, is_unit, 0);
        ARRAY_SORT(known->inner, by_start);
        known->has_inner = true;
    }
    return entry_at(&known->inner, address);
}

/* The unit with the code at a return address, which it sets @p address to in the unit's terms. */
static Dwarf_Die *unit_at(binary *file, uint64_t offset, Dwarf_Addr *address)
{
    if (!file->has_units) {
        file->has_units = true;
        if (!dwfl_module_getdwarf(file->module, &file->bias) && file->has_own_debug_information)
            file->trouble =
                "this libdw cannot read it; if it is compressed with zstd, use -gz=zlib";
        for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(file->module, unit, &file->bias));)
            add_ranges(file, &file->units, unit);
        ARRAY_SORT(file->units, by_start);
    }
    /* The call is the instruction before the return address. */
    *address = offset - 1 - file->bias;
    return entry_at(&file->units, *address);
}

/* With -gsplit-dwarf the binary has only a unit's lines, and its entries are in a .dwo file. */
static Dwarf_Die entries_of(binary *file, Dwarf_Die *unit)
{
    uint8_t type;
    Dwarf_Die split;
    if (dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL) != 0 ||
        type != DW_UT_skeleton)
        return *unit;
    if (!split.addr)
        file->trouble = "a .dwo file is missing, so inlined calls are not shown";
    return split.addr ? split : *unit;
}

static Dwarf_Die *function_at(binary *file, uint64_t offset)
{
    Dwarf_Addr address;
    Dwarf_Die *const unit = unit_at(file, offset, &address);
    if (!unit)
        return NULL;
    Dwarf_Die entries = entries_of(file, unit);
    return inner_at(file, &entries, true, address);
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

binary *binary_open(const char *path, const binary_identity *wanted, char **debug_path,
                    arena *memory)
{
    const int descriptor = input_open(path);
    if (descriptor < 0)
        return NULL;
    binary *file = arena_new(memory, sizeof *file);
    file->memory = memory;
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
        !is_wanted(file->module, path, wanted)) {
        binary_close(file);
        return NULL;
    }
    file->symbols = (symbol_table){.module = file->module, .memory = memory};
    GElf_Addr bias;
    file->has_own_debug_information =
        has_section(dwfl_module_getelf(file->module, &bias), ".debug_info");
    return file;
}

void binary_close(binary *file)
{
    dwfl_end(file->session);
}

void binary_complain(binary *file, text_list *complaints)
{
    if (file->trouble)
        ARRAY_ADD(
            file->memory, *complaints,
            arena_format(file->memory, "the debug information of %s: %s",
                         dwfl_module_info(file->module, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
                         file->trouble));
    file->trouble = NULL;
}

bool binary_has_own_lines(binary *file, uint64_t offset)
{
    Dwarf_Addr address;
    return file->has_own_debug_information &&
           (unit_at(file, offset, &address) || !file->units.count);
}

const char *binary_compiler(binary *file, uint64_t offset)
{
    Dwarf_Addr address;
    Dwarf_Die *const unit = unit_at(file, offset, &address);
    if (!unit)
        return "";
    Dwarf_Die entries = entries_of(file, unit);
    return attribute_text(&entries, DW_AT_producer) ?: "";
}

symbol_table *binary_symbols(binary *file)
{
    return &file->symbols;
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

/* The function that returns to @p offset, then each call inlined there, outermost first. */
static size_t calls_at(binary *file, uint64_t offset, Dwarf_Die calls[NESTING_LIMIT])
{
    size_t count = 0;
    for (Dwarf_Die *entry = function_at(file, offset); entry && count < NESTING_LIMIT;
         entry = inner_at(file, entry, false, offset - 1 - file->bias))
        if (!count || dwarf_tag(entry) == DW_TAG_inlined_subroutine)
            calls[count++] = *entry;
    return count;
}

void binary_frames(binary *file, const source_frame *raw, frame_list *frames)
{
    Dwarf_Addr address;
    source_frame frame = *raw;
    Dwarf_Die *unit = unit_at(file, raw->offset, &address);
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address) : NULL;
    int line;
    if (row && dwarf_lineno(row, &line) == 0) {
        set_source(file, unit, dwarf_linesrc(row, NULL, NULL), &frame);
        frame.line = (uint32_t)line;
    }

    Dwarf_Die calls[NESTING_LIMIT];
    size_t count = calls_at(file, raw->offset, calls);
    for (; count > 1; count--) {
        Dwarf_Die *call = &calls[count - 1];
        frame.function = function_name(file, call);
        frame.inlined = true;
        ARRAY_ADD(file->memory, *frames, frame);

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
        frame.function = symbol_table_name(&file->symbols, raw->offset);
    ARRAY_ADD(file->memory, *frames, frame);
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

static void add_calls(binary *file, scope *function, Dwarf_Die *parent, int depth)
{
    Dwarf_Die child;
    for (int end = depth > NESTING_LIMIT || dwarf_child(parent, &child); !end;
         end = dwarf_siblingof(&child, &child)) {
        const int tag = dwarf_tag(&child);
        code_range call = {0};
        if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) {
            add_calls(file, function, &child, depth + 1);
        } else if ((tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) &&
                   read_call(&child, &call)) {
            ARRAY_ADD(file->memory, function->calls, call);
            if (dwarf_hasattr(&child, DW_AT_call_tail_call) ||
                dwarf_hasattr(&child, DW_AT_GNU_tail_call))
                ARRAY_ADD(file->memory, function->jumps, call);
        }
    }
}

static const scope *with_calls(binary *file, Dwarf_Die *function)
{
    static const scope none;
    if (!function)
        return &none;
    scope *known = scope_of(file, function);
    if (!known->has_calls) {
        add_calls(file, known, function, 0);
        ARRAY_SORT(known->calls, by_start);
        known->has_calls = true;
    }
    return known;
}

/* The entry with the code of a called function, which its caller's unit may only declare. */
static Dwarf_Die *definition_of(binary *file, Dwarf_Die *target)
{
    if (dwarf_hasattr(target, DW_AT_low_pc) || dwarf_hasattr(target, DW_AT_ranges))
        return target;
    const char *name = symbol_name(target);
    const uint64_t start = name ? symbol_table_address(&file->symbols, name) : 0;
    return start ? function_at(file, start + 1) : NULL;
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
    const range_list *jumps = &with_calls(file, definition_of(file, target))->jumps;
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
    const scope *const caller = with_calls(file, function_at(file, offset));
    Dwarf_Die *target = entry_at(&caller->calls, offset - 1 - file->bias);
    Dwarf_Addr after = 0;
    if (!target || names_call(symbol_name(target), callee) ||
        count_jumps(file, target, callee, 1, &after) != 1)
        return 0;
    return after + file->bias;
}
