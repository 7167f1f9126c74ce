/* Stored sites to source sites. Ranks run the same program, so nearly every site of a large job is
 * found by its bytes; a new site mostly has addresses that were looked up before. */
#include "cli/symbols/symbols.h"

#include "base/common.h"
#include "cli/support/input.h"
#include "cli/support/text.h"

#include <elfutils/libdwfl.h>

#define DELETED " (deleted)"
#define FILE_LIMIT (64 * MEBIBYTE) /* of source files */
#define ALL_FILES_LIMIT (256 * MEBIBYTE)

symbolizer *symbolizer_new(void)
{
    /* Or libdw would ask servers for debug files, from every rank. */
    unsetenv("DEBUGINFOD_URLS");
    symbolizer *symbols = memory_new(1, sizeof *symbols);
    symbols->debug_path = arena_text(&symbols->memory, ":.debug:/usr/lib/debug");
    return symbols;
}

void symbolizer_free(symbolizer *symbols)
{
    FOR_EACH (file, symbols->binaries)
        dwfl_end(file->session);
    arena_free(&symbols->memory);
    memory_free(symbols);
}

void symbolizer_add_folder(symbolizer *symbols, const char *folder)
{
    ARRAY_ADD(&symbols->memory, symbols->folders, folder);
    /* libdw takes a relative folder to be beside the binary. */
    char *absolute = realpath(folder, NULL);
    if (absolute)
        symbols->debug_path =
            arena_format(&symbols->memory, "%s:%s", symbols->debug_path, absolute);
    free(absolute);
}

static void find_binary(symbolizer *symbols, binary *file)
{
    const char *const id = file->build_id;
    arena *memory = &symbols->memory;
    const char *path = file->path;
    /* The kernel adds this to the name of a program that was replaced while it ran. */
    if (text_ends_with(path, DELETED))
        path = arena_copy(memory, path, strlen(path) - strlen(DELETED));
    /* The user's folders come first, since what ran may be a stripped copy. */
    FOR_EACH (folder, symbols->folders) {
        binary_open(file, arena_format(memory, "%s/.build-id/%.2s/%s.debug", folder, id,
                                       id + strnlen(id, 2)));
        binary_open(file, arena_format(memory, "%s/%s.debug", folder, text_base_name(path)));
        binary_open(file, arena_format(memory, "%s/%s", folder, text_base_name(path)));
    }
    binary_open(file, path);
    /* A name without a slash is the kernel's own code. */
    if (file->module || !strchr(path, '/'))
        return;
    /* A copy may have been kept under any name, such as app.old. */
    FOR_EACH (folder, symbols->folders) {
        text_list names = {0};
        if (*id)
            folder_list(memory, folder, &names);
        FOR_EACH (name, names)
            binary_open(file, arena_format(memory, "%s/%s", folder, name));
    }
    if (!file->module)
        file->trouble =
            arena_format(memory,
                         "%s is gone or was rebuilt since the run, so its frames have no "
                         "lines; --debug-dir names a folder with a copy",
                         path);
}

binary *symbolizer_binary(symbolizer *symbols, const haft_frame *frame)
{
    /* In the stored form, the build id follows the path. */
    binary *file = map_record(&symbols->memory, &symbols->binaries_by_name, frame->module,
                              strlen(frame->module) + 1 + strlen(frame->build_id), sizeof *file);
    if (!file->path) {
        *file = (binary){.path = arena_text(&symbols->memory, frame->module),
                         .build_id = arena_text(&symbols->memory, frame->build_id),
                         .started_ns = symbols->started_ns,
                         .debug_path = &symbols->debug_path,
                         .memory = &symbols->memory};
        ARRAY_ADD(&symbols->memory, symbols->binaries, file);
        if (*file->path && !haft_script_function(frame->build_id) && !symbols->keeps_raw)
            find_binary(symbols, file);
    }
    return file;
}

/* Moves `stack` into a new site, and finds the user's line in it. Sets @p first_caller to the next
 * frame. */
static source_site *site_with_stack(symbolizer *symbols, size_t *first_caller)
{
    const frame_span frames = {arena_copy(&symbols->memory, symbols->stack.items,
                                          symbols->stack.count * sizeof(source_frame)),
                               symbols->stack.count};
    symbols->stack.count = 0;
    source_site *site = arena_new(&symbols->memory, sizeof *site);
    *site = (source_site){.call = "", .label = "", .frames = frames};
    *first_caller = frames.count ? users_frame(site->frames) + 1 : 0;
    site->at = frames.count ? frames.items[*first_caller - 1] : UNKNOWN_FRAME;
    return site;
}

/* A line that the program itself named stands, whatever the stack says. Returns the new first
 * caller. */
static size_t set_given_line(source_site *site, size_t first_caller, const char *file,
                             const char *function, int32_t line)
{
    const char *path = file;
    first_caller -= first_caller > 0;
    for (size_t index = 0; index < site->frames.count; index++) {
        const source_frame *frame = &site->frames.items[index];
        const bool same_file = strcmp(text_base_name(frame->file), text_base_name(file)) == 0;
        /* For a call over several lines, __LINE__ and the line table differ. */
        if (*function ? strcmp(frame->function, function) == 0 ||
                            (same_file && frame->line == (uint32_t)line)
                      : same_file) {
            path = same_file ? frame->path : file;
            site->at = *frame;
            first_caller = index + 1;
            break;
        }
    }
    /* Older files have one line of Python, and above it only the interpreter. */
    if (text_matches("*/mpi4py/*", site->at.module)) {
        first_caller = site->frames.count;
        site->at = UNKNOWN_FRAME;
    }
    site->at.file = file;
    site->at.path = path;
    site->at.line = line > 0 ? (uint32_t)line : 0;
    if (*function)
        site->at.function = function;
    return first_caller;
}

static uint64_t hash_of(uint64_t seed, const char *text)
{
    return haft_hash_bytes(seed, text, strlen(text));
}

static void complete(symbolizer *symbols, source_site *site, size_t first_caller)
{
    site->callers = shown_callers(site->frames, first_caller);
    const source_frame *at = &site->at;
    const char *const name = *site->label && !site->frames.count ? site->label : site->call;
    /* One line of a header is one place, whichever programs it was compiled into. */
    const uint64_t key[] = {at->line, at->line ? 0 : at->offset,
                            at->line ? hash_of(0, at->path)
                                     : hash_of(hash_of(hash_of(0, at->module), at->file), name)};
    map_number(&symbols->memory, &symbols->places, key, sizeof key, &site->place);
}

bool stored_site_decode(const void *bytes, size_t size, stored_site *site)
{
    cursor from = {.at = bytes, .left = size};
    site->file = cursor_text(&from);
    site->function = cursor_text(&from);
    cursor_take(&from, &site->line, sizeof site->line);
    cursor_take(&from, &site->frame_count, sizeof site->frame_count);
    for (uint8_t index = 0; index < site->frame_count && !from.failed; index++) {
        haft_frame *const frame = &site->frames[index];
        uint8_t earlier;
        cursor_take(&from, &frame->offset, sizeof frame->offset);
        cursor_take(&from, &earlier, sizeof earlier);
        if (earlier > index)
            return false;
        frame->module = earlier ? site->frames[earlier - 1].module : cursor_text(&from);
        frame->build_id = earlier ? site->frames[earlier - 1].build_id : cursor_text(&from);
    }
    return !from.failed;
}

static source_frame script_frame(const char *path, const char *function, uint64_t line)
{
    return (source_frame){
        .file = path, .path = path, .function = function, .module = "", .line = (uint32_t)line};
}

bool symbolizer_is_users(symbolizer *symbols, const haft_frame *frame, bool has_script)
{
    frame_list *const stack = &symbols->stack;
    const char *const function = haft_script_function(frame->build_id);
    binary *const file = function ? NULL : symbolizer_binary(symbols, frame);
    if (function)
        ARRAY_ADD(&symbols->memory, *stack, script_frame(frame->module, function, frame->offset));
    else if (!has_script || binary_has_lines(file, frame->offset))
        binary_frames(file, frame->offset, stack);
    /* The question is whether the choice stops short of a caller that is surely the user's. */
    const size_t count = stack->count;
    source_frame caller = script_frame("caller", "caller", 1);
    caller.module = has_script ? "" : "program";
    ARRAY_ADD(&symbols->memory, *stack, caller);
    stack->count = 0;
    return count && users_frame((frame_span){stack->items, count + 1}) < count;
}

const source_site *symbolizer_site(symbolizer *symbols, const void *bytes, size_t size)
{
    source_site *site = map_find(&symbols->sites, bytes, size);
    stored_site stored;
    if (site || !stored_site_decode(bytes, size, &stored))
        return site;

    const char *function = arena_text(&symbols->memory, stored.function);
    const bool is_label = !*stored.file && stored.line == HAFT_LABEL_LINE;
    for (const haft_frame *each = stored.frames; each < stored.frames + stored.frame_count;
         each++) {
        const char *const script_function = haft_script_function(each->build_id);
        if (script_function) {
            ARRAY_ADD(&symbols->memory, symbols->stack,
                      script_frame(arena_text(&symbols->memory, each->module),
                                   arena_text(&symbols->memory, script_function), each->offset));
            continue;
        }
        binary *const file = symbolizer_binary(symbols, each);
        const bool is_direct_caller =
            each == stored.frames && !*stored.file && *function && !is_label;
        const uint64_t jump = is_direct_caller ? binary_tail_call(file, each->offset, function) : 0;
        if (jump)
            binary_frames(file, jump, &symbols->stack);
        binary_frames(file, each->offset, &symbols->stack);
    }
    size_t first_caller;
    site = site_with_stack(symbols, &first_caller);
    if (*stored.file)
        first_caller = set_given_line(site, first_caller, arena_text(&symbols->memory, stored.file),
                                      function, stored.line);
    else if (is_label)
        site->label = function;
    else
        site->call = function;
    complete(symbols, site, first_caller);
    *map_slot(&symbols->memory, &symbols->sites, bytes, size) = site;
    return site;
}

const source_site *symbolizer_site_from(symbolizer *symbols, const source_frame *frames,
                                        size_t count)
{
    uint64_t digest = TEXT_HASH_START;
    for (size_t index = 0; index < count; index++) {
        const source_frame *frame = &frames[index];
        digest = text_hash(digest, frame->path, strlen(frame->path) + 1);
        digest = text_hash(digest, frame->function, strlen(frame->function) + 1);
        digest = text_hash(digest, frame->module, strlen(frame->module) + 1);
        digest = text_hash(digest, &frame->line, sizeof frame->line);
        digest = text_hash(digest, &frame->offset, sizeof frame->offset);
    }
    void **slot = map_slot(&symbols->memory, &symbols->foreign_sites, &digest, sizeof digest);
    if (*slot)
        return *slot;

    for (size_t index = 0; index < count; index++) {
        source_frame copy = frames[index];
        copy.file = arena_text(&symbols->memory, copy.file);
        copy.path = arena_text(&symbols->memory, copy.path);
        copy.function = arena_text(&symbols->memory, copy.function);
        copy.module = arena_text(&symbols->memory, copy.module);
        ARRAY_ADD(&symbols->memory, symbols->stack, copy);
    }
    size_t first_caller;
    source_site *site = *slot = site_with_stack(symbols, &first_caller);
    if (first_caller > 1) {
        const source_frame *called = &site->frames.items[first_caller - 2];
        const source_frame *inside = site->frames.items;
        /* Memcheck's own malloc or memcpy says nothing. */
        while (inside < called && text_matches("*/vgpreload_*", inside->module))
            inside++;
        site->call = called->function;
        site->inside = (frame_span){inside, (size_t)(called - inside)};
    }
    complete(symbols, site, first_caller);
    return site;
}

static void read_lines(symbolizer *symbols, const char *path, text_list *lines)
{
    input file = {0};
    if (symbols->source_bytes < ALL_FILES_LIMIT && !input_read(&file, path, FILE_LIMIT) &&
        !memchr(file.bytes, '\0', file.size))
        for (char *rest = arena_text(&symbols->memory, file.bytes); rest && *rest;)
            ARRAY_ADD(&symbols->memory, *lines, strsep(&rest, "\n"));
    symbols->source_bytes += file.size;
    memory_free(file.bytes);
}

const char *source_line(symbolizer *symbols, const char *path, uint32_t number)
{
    if (!number || !*path)
        return NULL;
    void **const slot = map_slot(&symbols->memory, &symbols->sources, path, strlen(path));
    if (!*slot)
        read_lines(symbols, path, *slot = arena_new(&symbols->memory, sizeof(text_list)));
    const text_list *const lines = *slot;
    return number <= lines->count ? lines->items[number - 1] : NULL;
}
