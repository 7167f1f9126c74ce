/* Reads rules about runtimes, and applies them to a stack. A block is a runtime's if the stack has
 * a frame of that runtime, and everything inside that frame worked for it: each inner frame lies in
 * a library that one of its callers is linked against. Code that the runtime is not linked against
 * was called back, and what a callback loses is the program's.
 *
 *     strdup <- libhwloc <- libmpi <- main      MPI's: it links hwloc, which links the C library
 *     strdup <- libhwloc <- main                the program's: no frame is a runtime's
 *     strdup <- libmine <- libmpi <- main       the program's: MPI does not link libmine
 *
 * The process has recorded each module's names and links, so most stacks are judged without opening
 * a binary. Symbol tables are read only if that leaves the block to the program. */
#include "cli/report/owner.h"

#include "cli/report/runtime_rules.h"
#include "cli/support/text.h"
#include "finding/record/store_format.h"

#include <fnmatch.h>

#define SPACES " \t\r"

static const char *const keys[RULE_KEYS] = {
    "library", "python", "call",     "function",      "defines",     "except",
    "loads",   "folder", "memcheck", "memcheck-leak", "reads-ahead", "device-api"};

const char *runtimes_built_in(void)
{
    return runtime_rules;
}

/* Returns NULL, or what is wrong. Keys may only add to the runtimes from number @p first on. */
static const char *parse_line(arena *memory, runtime_list *all, size_t first, char *line)
{
    size_t length = strcspn(line, "#");
    while (length && strchr(SPACES, line[length - 1]))
        length--;
    line[length] = '\0';
    line += strspn(line, SPACES);
    const char *const word = strsep(&line, SPACES);
    if (!*word)
        return NULL;
    const bool starts_runtime = strcasecmp(word, "runtime") == 0;
    rule_key key = 0;
    while (key < RULE_KEYS && strcasecmp(keys[key], word) != 0)
        key++;
    if (key == RULE_KEYS && !starts_runtime)
        return arena_format(memory, "'%.80s' is not a key; haft rules lists them", word);
    if (!line)
        return arena_format(memory, "nothing follows '%s'", word);
    if (starts_runtime) {
        ARRAY_ADD(memory, *all, (runtime){.name = line + strspn(line, SPACES)});
        return NULL;
    }
    if (all->count == first)
        return "a line 'runtime NAME' must come first";
    for (const char *pattern; (pattern = strsep(&line, SPACES));)
        if (*pattern)
            ARRAY_ADD(memory, all->items[all->count - 1].patterns[key], pattern);
    return NULL;
}

void runtimes_parse(arena *memory, runtime_list *all, const char *path, const char *text,
                    text_list *errors)
{
    const size_t first = all->count;
    char *rest = arena_text(memory, text);
    for (size_t number = 1; rest; number++) {
        const char *const trouble = parse_line(memory, all, first, strsep(&rest, "\n"));
        if (trouble) {
            TEXT_ADD(memory, *errors, "%s:%zu: %s", path, number, trouble);
            return;
        }
    }
}

/* An empty text fits no pattern. */
static bool runtime_has(const runtime *one, rule_key key, const char *text)
{
    FOR_EACH (pattern, one->patterns[key])
        if (*text && fnmatch(pattern, text, 0) == 0)
            return true;
    return false;
}

static const runtime *runtime_with(const runtime_list *all, rule_key key, const char *text)
{
    FOR_EACH_AT (one, *all)
        if (runtime_has(one, key, text))
            return one;
    return NULL;
}

typedef struct known_module {
    uint32_t flags;
    const char *name; /* by which others link it */
    text_list needs;
    const runtime *runtime; /* if the whole module is one's */
} known_module;

bool judge_add_module(judge *process, cursor body)
{
    known_module *const added = arena_new(process->memory, sizeof *added);
    cursor_take(&body, &added->flags, sizeof added->flags);
    const char *const path = cursor_text(&body);
    const char *const soname = cursor_text(&body);
    const char *const python = cursor_text(&body);
    for (const char *needed; *(needed = cursor_text(&body));)
        ARRAY_ADD(process->memory, added->needs, text_base_name(needed));
    added->name = *soname ? soname : text_base_name(path);
    added->runtime = runtime_with(process->runtimes, RULE_PYTHON, python)
                         ?: runtime_with(process->runtimes, RULE_LIBRARY, soname);
    if (strcmp(python, HAFT_PYTHON_INTERPRETER) == 0)
        process->interpreter = added;
    process->is_helper |= (added->flags & HAFT_MODULE_IN_HELPER) != 0;
    *map_slot(process->memory, &process->modules, path, strlen(path)) = added;
    return !body.failed;
}

/* A script's frames stand in for the interpreter's. */
static const known_module *module_of(const judge *process, const haft_frame *frame)
{
    static const known_module unknown = {.name = ""};
    return (haft_script_function(frame->build_id)
                ? process->interpreter
                : map_find(&process->modules, frame->module, strlen(frame->module)))
               ?: &unknown;
}

static bool links(const known_module *caller, const known_module *called)
{
    FOR_EACH (needed, caller->needs)
        if (strcmp(needed, called->name) == 0)
            return true;
    return caller == called;
}

static bool has_lines(judge *process, const haft_frame *frame)
{
    return binary_has_own_lines(symbolizer_binary(process->symbols, frame), frame->offset);
}

/* Whether the frames inside number @p outer all worked for @p owner, whose frame that is. If its
 * module is @p shared with the program, or what it links is not known, links cannot tell the two
 * apart. Then code that was built with -g is taken for the program's. */
static bool all_work_for(judge *process, const stored_site *site, size_t outer,
                         const runtime *owner, bool shared)
{
    const haft_frame *const frames = site->frames;
    const known_module *const host = module_of(process, &frames[outer]);
    for (size_t inner = outer; inner-- > 0;) {
        const known_module *const called = module_of(process, &frames[inner]);
        bool linked = false;
        for (size_t caller = inner + 1; caller <= outer && !linked; caller++) {
            const known_module *const module = module_of(process, &frames[caller]);
            linked = !(shared && module == host) && links(module, called);
        }
        if (linked)
            continue;
        const bool may_call =
            links(host, called) ||
            (!(called->flags & HAFT_MODULE_EXECUTABLE) &&
             (host->flags & HAFT_MODULE_UNLOADED || runtime_has(owner, RULE_LOADS, called->name)));
        if (!may_call || (has_lines(process, &frames[inner]) &&
                          !(called == host && has_lines(process, &frames[outer]))))
            return false;
    }
    return true;
}

static const char *function_of(judge *process, const haft_frame *frame)
{
    return binary_function(symbolizer_binary(process->symbols, frame), frame->offset);
}

/* Whether the runtime whose frames start at @p index was asked for the block, as by omp_alloc. */
static bool hands_out(judge *process, const stored_site *site, size_t index, const runtime *owner)
{
    while (index + 1 < site->frame_count &&
           module_of(process, &site->frames[index + 1])->runtime == owner)
        index++;
    return owner->patterns[RULE_EXCEPT].count &&
           runtime_has(owner, RULE_EXCEPT, function_of(process, &site->frames[index]));
}

static const runtime *owner_by_module(judge *process, const stored_site *site)
{
    for (size_t index = 0; index < site->frame_count; index++) {
        const haft_frame *const frame = &site->frames[index];
        const known_module *const module = module_of(process, frame);
        const bool shared = module->flags & HAFT_MODULE_EXECUTABLE;
        /* An executable that holds a runtime may hold the program too, and its symbols tell. */
        if (!module->runtime || (shared && symbolizer_binary(process->symbols, frame)->module) ||
            (index && module == module_of(process, frame - 1)))
            continue;
        if (all_work_for(process, site, index, module->runtime, shared) &&
            !hands_out(process, site, index, module->runtime))
            return module->runtime;
    }
    return NULL;
}

static bool holds_runtime(binary *file, const runtime *candidate)
{
    FOR_EACH (pattern, candidate->patterns[RULE_DEFINES])
        if (binary_find(file, pattern).count)
            return true;
    return !candidate->patterns[RULE_DEFINES].count;
}

static const runtime *owner_by_function(judge *process, const stored_site *site)
{
    for (size_t index = 0; index < site->frame_count; index++) {
        const haft_frame *const frame = &site->frames[index];
        const known_module *const module = module_of(process, frame);
        if (module->runtime && !(module->flags & HAFT_MODULE_EXECUTABLE))
            continue;
        const char *const function = function_of(process, frame);
        FOR_EACH_AT (candidate, *process->runtimes)
            if (runtime_has(candidate, RULE_FUNCTION, function) &&
                holds_runtime(symbolizer_binary(process->symbols, frame), candidate) &&
                all_work_for(process, site, index, candidate, true))
                return candidate;
    }
    return NULL;
}

/* A tool such as sed, with nothing of the user's on its stack: no script, no plugin, and
 * nothing that was built with -g. */
static const runtime *owner_by_folder(judge *process, const stored_site *site)
{
    const runtime *owner = NULL;
    for (const haft_frame *frame = site->frames; frame < site->frames + site->frame_count; frame++)
        if (haft_script_function(frame->build_id) ||
            (!module_of(process, frame)->runtime &&
             (!(owner = runtime_with(process->runtimes, RULE_FOLDER, frame->module)) ||
              has_lines(process, frame))))
            return NULL;
    return owner;
}

const runtime *judge_lost_block(judge *process, const stored_site *site)
{
    const runtime *owner = runtime_with(process->runtimes, RULE_CALL, site->function)
                               ?: owner_by_module(process, site);
    if (!owner && process->is_helper && !process->uses_mpi)
        owner = owner_by_folder(process, site);
    return owner ?: owner_by_function(process, site);
}

const runtime *judge_bad_read(judge *process, const stored_site *load, const stored_site *created,
                              bool is_freed)
{
    const runtime *reader = NULL;
    if (!is_freed && load->frame_count)
        reader = runtime_with(process->runtimes, RULE_READS_AHEAD,
                              module_of(process, load->frames)->name)
                     ?: runtime_with(process->runtimes, RULE_READS_AHEAD,
                                     function_of(process, load->frames));
    /* A runtime that reads beyond a block of the program's was most likely told to. */
    return reader ?: judge_lost_block(process, created) ? judge_lost_block(process, load) : NULL;
}

const runtime *judge_device_block(judge *process, stored_site *site)
{
    uint8_t passed = 0;
    for (uint8_t index = 0; index < site->frame_count; index++) {
        const haft_frame *const frame = &site->frames[index];
        if (runtime_with(process->runtimes, RULE_DEVICE_API, module_of(process, frame)->name) ||
            (!haft_script_function(frame->build_id) &&
             runtime_with(process->runtimes, RULE_DEVICE_API, function_of(process, frame))))
            passed = index + 1;
        else if (haft_script_function(frame->build_id) || has_lines(process, frame))
            break;
    }
    site->frame_count -= passed;
    memmove(site->frames, site->frames + passed, site->frame_count * sizeof *site->frames);
    return owner_by_module(process, site) ?: owner_by_function(process, site);
}

bool judge_may_be_scripts(judge *process, const stored_site *site, const char *program)
{
    const bool is_interpreter = process->interpreter ||
                                text_matches("python*", text_base_name(program)) ||
                                text_matches("julia*", text_base_name(program));
    return is_interpreter && (!site->frame_count || !has_lines(process, site->frames));
}

static bool is_in_program(const judge *process, const haft_frame *frame)
{
    return module_of(process, frame)->flags & HAFT_MODULE_FORTRAN_MAIN;
}

static bool is_main_program(judge *process, const haft_frame *frame, const haft_frame *end)
{
    if (!is_in_program(process, frame))
        return false;
    const char *const function = function_of(process, frame);
    if (*function)
        return text_matches("MAIN__*", function) || strcmp(function, "main") == 0;
    /* Without symbols: at most main lies between it and the auditor's frame. */
    frame += 1 + (frame + 1 < end && is_in_program(process, frame + 1));
    return frame < end && text_matches("libhaft-audit*", module_of(process, frame)->name);
}

bool judge_may_be_variable(judge *process, const stored_site *site)
{
    const haft_frame *frame = site->frames, *const end = frame + site->frame_count;
    /* The runtime allocates the result of a function such as pack, for its caller. */
    const bool is_result =
        frame < end && (text_matches("libgfortran*", module_of(process, frame)->name) ||
                        (is_in_program(process, frame) &&
                         text_matches("_gfortran*", function_of(process, frame))));
    while (is_result && frame < end && !is_main_program(process, frame, end) &&
           !(is_in_program(process, frame) && has_lines(process, frame)))
        frame++;
    if (frame == end || !is_main_program(process, frame, end))
        return false;
    binary *const program = symbolizer_binary(process->symbols, frame);
    const char *const compiler = binary_compiler(program, frame->offset);
    /* gcc records its flags, and the last -O counts. */
    char optimisation = strstr(compiler, " -") ? '0' : '?';
    for (const char *flag = compiler; (flag = strstr(flag, " -O")); flag++)
        optimisation = flag[strlen(" -O")];
    return optimisation != '0' && !text_matches("GNU C*", compiler);
}

bool judge_is_runtimes_error(const runtime_list *runtimes, frame_span frames, bool is_leak)
{
    frames.count = frames_before_users(frames);
    FOR_EACH_AT (candidate, *runtimes) {
        bool is_inside = false;
        bool leaks_there = false;
        FOR_EACH_AT (frame, frames) {
            if (runtime_has(candidate, RULE_MEMCHECK, frame->function))
                return true;
            /* Memcheck gives no sonames, but a library's file is named after its soname. */
            is_inside |= runtime_has(candidate, RULE_LIBRARY, text_base_name(frame->module));
            leaks_there |= runtime_has(candidate, RULE_MEMCHECK_LEAK, frame->function);
        }
        if (is_leak && is_inside && leaks_there)
            return true;
    }
    return false;
}
