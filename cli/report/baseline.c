/* Pairs each finding with at most one of the baseline's. Line numbers only give the order: a
 * finding is known by its problem, kind and file name, and then by as much as still holds of its
 * function, call and source text. The surest pairs are made first, so that a line added among
 * others is the one called new. */
#include "cli/report/baseline.h"

#include "cli/support/input.h"
#include "cli/support/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>

#define BASELINE_LIMIT (256 * MEBIBYTE)

/* A finding of either report. */
typedef struct side {
    const char *problem;
    const char *kind;
    const char *file; /* the base name of its source file, else of its module */
    const char *function;
    const char *call;
    uint64_t position; /* the line, else the offset */
    uint64_t text;     /* the line's hash, else the position */
    uint64_t count;
    report_finding *finding; /* NULL in the baseline */
    struct side *partner;
    struct side *next; /* with the same key, in one pass */
} side;

struct baseline {
    size_t count;
    side entries[];
};

enum {
    SAME_FUNCTION = 1,
    SAME_CALL = 2,
    SAME_TEXT = 4,
    SAME_COUNT = 8,
};

static const unsigned passes[] = {
    SAME_FUNCTION | SAME_CALL | SAME_TEXT | SAME_COUNT,
    SAME_FUNCTION | SAME_CALL | SAME_TEXT,
    SAME_FUNCTION | SAME_CALL | SAME_COUNT, /* the line was edited, or there are no sources */
    SAME_FUNCTION | SAME_CALL,
    SAME_CALL | SAME_TEXT, /* the function was renamed */
};

static const char *member_text(arena *memory, const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return arena_text(memory, text ? text : "");
}

/* Some tools write 3 as 3.0. Gives -1 for anything but such a number. */
static json_int_t member_number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    const double real = json_real_value(value);
    if (json_is_real(value) && real >= 0 && real < 0x1p63 && real == (double)(json_int_t)real)
        return (json_int_t)real;
    return json_is_integer(value) && json_integer_value(value) >= 0 ? json_integer_value(value)
                                                                    : -1;
}

static bool read_entry(arena *memory, const json_t *finding, side *entry)
{
    const json_t *site = json_object_get(finding, "site");
    const json_int_t count = member_number(finding, "count");
    const json_int_t line = member_number(site, "line");
    const char *file = member_text(memory, site, "file");
    *entry = (side){
        .problem = member_text(memory, finding, "problem"),
        .kind = member_text(memory, finding, "kind"),
        .file = text_base_name(*file ? file : member_text(memory, site, "module")),
        .function = member_text(memory, site, "function"),
        .call = member_text(memory, finding, "call"),
        .position = line > 0 ? (uint64_t)line : 0,
        .text = strtoull(member_text(memory, finding, "line_hash"), NULL, 16),
        .count = (uint64_t)count,
    };
    if (!entry->position)
        entry->position = strtoull(member_text(memory, site, "offset"), NULL, 16);
    if (!entry->position)
        entry->position = strtoull(member_text(memory, site, "address"), NULL, 16);
    if (!entry->text)
        entry->text = entry->position;
    return json_is_string(json_object_get(finding, "problem")) && json_is_object(site) &&
           count >= 0;
}

static baseline *from_json(report *job, const char *path, const json_t *root)
{
    const json_t *const lists[] = {json_object_get(root, "findings"),
                                   json_object_get(root, "known")};
    if (!json_is_array(lists[0])) {
        report_error(job, "the baseline %s is not from haft report --format json", path);
        return NULL;
    }
    const json_int_t version = member_number(root, "version");
    if (version != 1) {
        report_error(job, "the baseline %s %s", path,
                     version > 1 ? "is not of version 1, so it needs a later haft"
                                 : "has no number as its \"version\"");
        return NULL;
    }
    const size_t count = json_array_size(lists[0]) + json_array_size(lists[1]);
    baseline *earlier = arena_new(&job->memory, sizeof *earlier + count * sizeof(side));
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t index = 0; index < json_array_size(lists[list]); index++) {
            if (read_entry(&job->memory, json_array_get(lists[list], index),
                           &earlier->entries[earlier->count++]))
                continue;
            report_error(job, "in the baseline %s, finding %zu lacks its problem, count or site",
                         path, earlier->count);
            return NULL;
        }
    }
    return earlier;
}

baseline *baseline_parse(report *job, const char *path, const char *text, size_t size)
{
    json_error_t error;
    json_t *root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    if (!root) {
        report_error(job, "%s:%d: the baseline is not JSON: %s", path, error.line, error.text);
        return NULL;
    }
    baseline *earlier = from_json(job, path, root);
    json_decref(root);
    return earlier;
}

baseline *baseline_load(report *job, const char *path)
{
    input file = {0};
    const char *trouble = input_read_text(&file, path, BASELINE_LIMIT);
    if (trouble)
        report_error(job, "cannot read the baseline %s: %s", path, trouble);
    baseline *earlier = trouble ? NULL : baseline_parse(job, path, file.bytes, file.size);
    memory_free(file.bytes);
    return earlier;
}

/* Spaces are left out, so that indenting changes nothing. */
static void hash_lines(report *job)
{
    source_files files = {0};
    FOR_EACH (finding, job->findings) {
        const char *line = source_line(&files, finding->site->at.path, finding->site->at.line);
        for (finding->line_hash = line ? TEXT_HASH_START : 0; line && *line; line++)
            if (!isspace((unsigned char)*line))
                finding->line_hash = text_hash(finding->line_hash, line, 1);
    }
    arena_free(&files.memory);
}

/* In the form that the finding would have after a trip through JSON. */
static side side_of(arena *memory, report_finding *finding)
{
    const source_frame *at = &finding->site->at;
    const uint64_t position = at->line ? at->line : at->offset;
    return (side){
        .problem = text_as_utf8(memory, finding->problem),
        .kind = text_as_utf8(memory, finding->kind),
        .file = text_base_name(text_as_utf8(memory, *at->file ? at->file : at->module)),
        .function = text_as_utf8(memory, at->function),
        .call = text_as_utf8(memory, finding->site->call),
        .position = position,
        .text = finding->line_hash ? finding->line_hash : position,
        .count = finding->count,
        .finding = finding,
    };
}

static void **slot_for(arena *memory, map *keys, const side *entry, const char *call, unsigned pass)
{
    const char *const words[] = {entry->problem, entry->kind, entry->file,
                                 pass & SAME_FUNCTION ? entry->function : "",
                                 pass & SAME_CALL ? call : ""};
    uint64_t key[] = {TEXT_HASH_START, pass & SAME_TEXT ? entry->text : 0,
                      pass & SAME_COUNT ? entry->count : 0};
    for (size_t index = 0; index < COUNT_OF(words); index++)
        key[0] = text_hash(key[0], words[index], strlen(words[index]) + 1);
    return map_slot(memory, keys, key, sizeof key);
}

static void pair_off(baseline *earlier, side *present, size_t count, unsigned pass)
{
    arena scratch = {0};
    map keys = {0};
    for (size_t index = earlier->count; index-- > 0;) {
        side *entry = &earlier->entries[index];
        if (entry->partner)
            continue;
        void **slot = slot_for(&scratch, &keys, entry, entry->call, pass);
        entry->next = *slot;
        *slot = entry;
    }
    for (side *entry = present; entry < present + count; entry++) {
        if (entry->partner)
            continue;
        void **slot = slot_for(&scratch, &keys, entry, entry->call, pass);
        if (!*slot) /* "call" is optional in a baseline */
            slot = slot_for(&scratch, &keys, entry, "", pass);
        if ((entry->partner = *slot)) {
            entry->partner->partner = entry;
            *slot = entry->partner->next;
        }
    }
    arena_free(&scratch);
}

static int by_position(const void *left, const void *right)
{
    return ORDER(((const side *)left)->position, ((const side *)right)->position);
}

void baseline_apply(baseline *earlier, report *job)
{
    const size_t count = job->findings.count;
    side *present = arena_new(&job->memory, count * sizeof *present);
    for (size_t index = 0; index < count; index++)
        present[index] = side_of(&job->memory, job->findings.items[index]);
    for (size_t index = 0; index < earlier->count; index++)
        earlier->entries[index].partner = NULL;
    qsort(present, count, sizeof(side), by_position);
    qsort(earlier->entries, earlier->count, sizeof(side), by_position);
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++)
        pair_off(earlier, present, count, passes[pass]);

    job->has_baseline = true;
    job->fixed = earlier->count;
    for (const side *entry = present; entry < present + count; entry++) {
        report_finding *finding = entry->finding;
        finding->baseline = BASELINE_NEW;
        if (entry->partner) {
            finding->baseline_count = entry->partner->count;
            finding->baseline =
                entry->count > entry->partner->count ? BASELINE_GROWN : BASELINE_KNOWN;
            job->fixed--;
        }
    }
    job->findings.count = 0;
    for (size_t index = 0; index < count; index++) {
        report_finding *finding = job->findings.items[index];
        ARRAY_ADD(&job->memory,
                  *(finding->baseline == BASELINE_KNOWN ? &job->known : &job->findings), finding);
    }
}

void baseline_compare(baseline *earlier, report *job)
{
    hash_lines(job);
    if (earlier)
        baseline_apply(earlier, job);
}
