/* The reader of Memcheck's XML, protocol 4. How often an error came is only said at the end, and a
 * killed process has no end: so each is added once as it is read, and the rest of its count later.
 */
#include "cli/load/readers.h"

#include "cli/support/text.h"
#include "cli/symbols/demangle.h"
#include "finding/record/notice.h"

#include <expat.h>

#if XML_MAJOR_VERSION == 2 && XML_MINOR_VERSION < 9 /* which deprecates the old name */
#define XML_GetCurrentLineNumber64 XML_GetCurrentLineNumber
#endif

enum {
    DEPTH_LIMIT = 32,
    TEXT_LIMIT = 16 * 1024,
    STACK_LIMIT = 4,
};

/* What a text of Memcheck's means. The first row that fits counts, and the last fits all. */
typedef struct meaning {
    const char *pattern;
    const char *role; /* of the stack that follows */
    const char *problem;
} meaning;

static const meaning kinds[] = {
    {"Leak_*", "created", "leak"},
    {"InvalidRead*", "read", "invalid-read"},
    {"InvalidWrite*", "written", "invalid-write"},
    {"InvalidFree*", "freed", "invalid-free"},
    {"MismatchedFree*", "freed", "mismatched-free"},
    {"Uninit*", "used", "uninitialised-use"},
    {"SyscallParam*", "passed", "bad-argument"},
    {"Overlap*", "copied", "overlap"},
    {"*", "seen", "invalid-use"},
};

static const meaning asides[] = {
    {"*free'd*", .role = "freed"},
    {"*alloc'd*", .role = "created"},
    {"Uninitialised value was created*", .role = "created"},
    {"*", .role = "related"},
};

typedef struct error {
    report_finding found;
    const char *unique;
    const char *what;
    const char *aside; /* the first auxwhat */
    const char *role;  /* of the next stack */
} error;

typedef struct reader {
    report *job;
    memcheck_file *file;
    XML_Parser parser;
    arena memory;
    const char *trouble;
    bool declined;
    bool exited; /* the program has; its last leak check follows */
    bool ended;
    int depth;
    text_buffer text;
    error *error; /* NULL outside one */
    source_frame frame;
    char *function; /* as Memcheck names it, or NULL */
    const char *folder;
    frame_list frames;
    map errors; /* by their `unique` */
    uint64_t pair_count;
} reader;

static void stop(reader *in, const char *trouble)
{
    in->trouble = in->trouble ? in->trouble : trouble;
    XML_StopParser(in->parser, XML_FALSE);
}

static void on_start(void *data, const char *name, const char **attributes)
{
    (void)attributes;
    reader *in = data;
    in->text.count = 0;
    if (in->depth++ == 0 && strcmp(name, "valgrindoutput") != 0) {
        stop(in, "it is not Memcheck's XML");
    } else if (in->depth > DEPTH_LIMIT) {
        stop(in, "its elements are nested more than 32 deep");
    } else if (strcmp(name, "error") == 0) {
        if (!in->file->run_id)
            stop(in, "it was not written under haft run");
        in->error = arena_new(&in->memory, sizeof *in->error);
        *in->error = (error){.found = {.problem = "invalid-use",
                                       .kind = "memory",
                                       .count = 1,
                                       .from_memcheck = true},
                             .unique = "",
                             .what = "",
                             .role = "seen"};
    } else if (strcmp(name, "stack") == 0) {
        in->frames.count = 0;
    } else if (strcmp(name, "frame") == 0) {
        in->frame = UNKNOWN_FRAME;
        in->function = NULL;
        in->folder = "";
    }
}

static void on_text(void *data, const char *text, int length)
{
    reader *in = data;
    for (int index = 0; index < length && in->text.count < TEXT_LIMIT; index++)
        ARRAY_ADD(&in->memory, in->text, text[index]);
}

static void on_doctype(void *data, const char *name, const char *system, const char *public,
                       int internal)
{
    (void)name, (void)system, (void)public, (void)internal;
    stop(data, "it is not Memcheck's XML");
}

/* The comment is "haft RANK RUN_ID". */
static void end_comment(reader *in, const char *text)
{
    if (strncmp(text, "haft ", strlen("haft ")) != 0)
        return;
    char *rest;
    const long rank = strtol(text + strlen("haft "), &rest, 10);
    in->file->rank = rank < 0 || rank > INT32_MAX ? NO_RANK : (int32_t)rank;
    rest += *rest == ' ';
    in->declined = !runs_admit(in->file->runs, rest, in->file->rank);
    if (in->declined)
        stop(in, NULL);
    else
        in->file->run_id = arena_text(&in->job->memory, rest);
}

static void end_frame(reader *in)
{
    source_frame *frame = &in->frame;
    if (in->function)
        frame->function = demangle_memchecks(&in->memory, in->function, frame->file);
    /* Of the auditor's frames, only that which stands for the MPI call means anything to a user. */
    if (text_matches("libhaft-audit*", text_base_name(frame->module))) {
        if (text_matches("wrap_*", frame->function))
            frame->function += strlen("wrap_");
        else if (in->frames.count && !text_matches_any_case("MPI*", frame->function))
            return;
    }
    frame->path = *in->folder && *frame->file
                      ? arena_format(&in->memory, "%s/%s", in->folder, frame->file)
                      : frame->file;
    /* Memcheck gives addresses and not offsets; they only serve to tell unnamed frames apart. */
    if (*frame->function)
        frame->offset = 0;
    frame->absolute = true;
    ARRAY_ADD(&in->memory, in->frames, *frame);
}

static void end_stack(reader *in)
{
    error *each = in->error;
    if (each->found.clues.count == STACK_LIMIT)
        return;
    const source_site *site =
        symbolizer_site_from(in->job->symbols, in->frames.items, in->frames.count);
    ARRAY_ADD(&in->memory, each->found.clues, (report_clue){each->role, site, "", 0, 0});
}

static void end_error(reader *in)
{
    error *each = in->error;
    in->error = NULL;
    const bool is_leak = strcmp(each->found.problem, "leak") == 0;
    const source_site *site = each->found.clues.count ? each->found.clues.items[0].site : NULL;
    /* A leak check that the program asked for finds what the last one will find again. And haft
     * reports its own blocks itself, with their kinds. */
    if (is_leak && (!in->exited || (site && text_matches("haft_*", site->call))))
        return;
    if (site && judge_is_runtimes_error(&in->job->runtimes, site->frames, is_leak))
        return;
    each->found.detail = arena_format(&in->memory, "(Memcheck: %s%s%s)", each->what,
                                      each->aside ? "; " : "", each->aside ? each->aside : "");
    report_add(in->job, in->file->rank, each->found);
    *map_slot(&in->memory, &in->errors, each->unique, strlen(each->unique)) = each;
}

static void take_meaning(error *each, const meaning *row, const char *text)
{
    while (!text_matches(row->pattern, text))
        row++;
    each->role = row->role;
    if (row->problem)
        each->found.problem = row->problem;
    else if (!each->aside)
        each->aside = text;
}

static void end_in_error(reader *in, const char *name, char *text)
{
    error *each = in->error;
    if (strcmp(name, "unique") == 0)
        each->unique = text;
    else if (strcmp(name, "kind") == 0)
        take_meaning(each, kinds, text);
    else if (!*each->what && (strcmp(name, "what") == 0 || strcmp(name, "text") == 0))
        each->what = text;
    else if (strcmp(name, "auxwhat") == 0)
        take_meaning(each, asides, text);
    else if (strcmp(name, "leakedbytes") == 0)
        each->found.bytes = strtoull(text, NULL, 10);
    else if (strcmp(name, "leakedblocks") == 0)
        each->found.count = strtoull(text, NULL, 10);
    else if (strcmp(name, "ip") == 0)
        in->frame.offset = strtoull(text, NULL, 16);
    else if (strcmp(name, "obj") == 0)
        in->frame.module = text;
    else if (strcmp(name, "fn") == 0 && strcmp(text, "(below main)") != 0)
        in->function = text;
    else if (strcmp(name, "dir") == 0)
        in->folder = text;
    else if (strcmp(name, "file") == 0)
        in->frame.file = text;
    else if (strcmp(name, "line") == 0)
        in->frame.line = (uint32_t)strtoul(text, NULL, 10);
    else if (strcmp(name, "frame") == 0)
        end_frame(in);
    else if (strcmp(name, "stack") == 0)
        end_stack(in);
    else if (strcmp(name, "error") == 0)
        end_error(in);
}

/* Counts may be given several times, each time from the start. */
static void end_pair(reader *in, const char *unique)
{
    error *each = map_find(&in->errors, unique, strlen(unique));
    if (!each || in->pair_count <= each->found.count || strcmp(each->found.problem, "leak") == 0)
        return;
    report_finding more = each->found;
    more.count = in->pair_count - each->found.count;
    each->found.count = in->pair_count;
    report_add(in->job, in->file->rank, more);
}

static void on_end(void *data, const char *name)
{
    reader *in = data;
    char *text = arena_copy(&in->memory, in->text.items, in->text.count);
    in->text.count = 0;
    if (in->trouble || in->declined)
        return;
    if (--in->depth == 0) {
        in->ended = true;
        stop(in, NULL);
    } else if (in->error) {
        end_in_error(in, name, text);
    } else if (strcmp(name, "usercomment") == 0) {
        end_comment(in, text);
    } else if (strcmp(name, "exe") == 0) { /* first Valgrind's, then the program's */
        in->file->program = arena_text(&in->job->memory, text);
    } else if (strcmp(name, "text") == 0) {
        in->file->left_by_exec = strstr(text, HAFT_MEMCHECK_EXEC) != NULL;
    } else if (strcmp(name, "state") == 0) {
        in->exited = strcmp(text, "FINISHED") == 0;
    } else if (strcmp(name, "count") == 0) {
        in->pair_count = strtoull(text, NULL, 10);
    } else if (strcmp(name, "unique") == 0) {
        end_pair(in, text);
    }
}

/* Valgrind copies names as they are, which need not be XML's characters, so those are replaced. */
static bool parse(XML_Parser parser, char *text, size_t size)
{
    for (size_t at = 0, length; at < size; at += MAX(length, 1))
        if (!(length = haft_text_plain_length(text + at)) && text[at] != '\n')
            text[at] = '?';
    /* In pieces, since Expat copies what it is given. */
    for (size_t at = 0; at < size; at += MEBIBYTE)
        if (XML_Parse(parser, text + at, (int)MIN(size - at, MEBIBYTE), XML_FALSE) != XML_STATUS_OK)
            return false;
    return true;
}

const char *memcheck_read(report *job, char *bytes, size_t size, memcheck_file *file)
{
    reader in = {.job = job,
                 .file = file,
                 .parser = XML_ParserCreate("UTF-8"),
                 .frame = UNKNOWN_FRAME,
                 .folder = ""};
    if (!in.parser)
        return "out of memory";
    XML_SetUserData(in.parser, &in);
    XML_SetElementHandler(in.parser, on_start, on_end);
    XML_SetCharacterDataHandler(in.parser, on_text);
    XML_SetStartDoctypeDeclHandler(in.parser, on_doctype);
    const bool parsed = parse(in.parser, bytes, size);

    const char *trouble = in.trouble;
    if (!trouble && !parsed && !in.ended && !in.declined)
        trouble = arena_format(&job->memory, "line %lu is not Memcheck's XML: %s",
                               (unsigned long)XML_GetCurrentLineNumber64(in.parser),
                               XML_ErrorString(XML_GetErrorCode(in.parser)));
    if (!trouble && !file->run_id && !in.declined)
        trouble = in.ended ? "it was not written under haft run" : "it is cut short";
    file->cut_short = file->run_id && !in.ended;
    XML_ParserFree(in.parser);
    arena_free(&in.memory);
    return trouble;
}
