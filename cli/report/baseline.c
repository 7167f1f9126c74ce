/* Pairs each finding with at most one of the baseline's. Line numbers only give the order: a
 * finding is known by its problem, kind, call and file name, and then by as much as still holds of
 * its function and source text. The surest pairs are made first, so that a line added among
 * others is the one called new. */
#include "cli/report/baseline.h"

#include "cli/support/text.h"

#include <ctype.h>
#include <jansson.h>

enum {
    SAME_FUNCTION = 1,
    SAME_TEXT = 2,
    SAME_COUNT = 4,
};

static const unsigned passes[] = {
    SAME_FUNCTION | SAME_TEXT | SAME_COUNT,
    SAME_FUNCTION | SAME_TEXT,
    SAME_FUNCTION | SAME_COUNT, /* the line was edited, or there are no sources */
    SAME_FUNCTION,
    SAME_TEXT, /* the function was renamed */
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

/* NULL if something that it needs is missing. */
static report_finding *read_finding(arena *memory, const json_t *object)
{
    const json_t *at = json_object_get(object, "site");
    const json_int_t count = member_number(object, "count");
    if (!json_is_string(json_object_get(object, "problem")) || !json_is_object(at) || count < 0)
        return NULL;
    const source_site site = {.at.file = member_text(memory, at, "file"),
                              .at.module = member_text(memory, at, "module"),
                              .at.function = member_text(memory, at, "function"),
                              .at.line = (uint32_t)MAX(member_number(at, "line"), 0),
                              .at.offset =
                                  strtoull(member_text(memory, at, "offset"), NULL, 16)
                                      ?: strtoull(member_text(memory, at, "address"), NULL, 16),
                              .call = member_text(memory, object, "call")};
    const report_finding finding = {
        .problem = member_text(memory, object, "problem"),
        .kind = member_text(memory, object, "kind"),
        .site = arena_copy(memory, &site, sizeof site),
        .line_hash = strtoull(member_text(memory, object, "line_hash"), NULL, 16),
        .count = (uint64_t)count};
    return arena_copy(memory, &finding, sizeof finding);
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
    baseline *earlier = arena_new(&job->memory, sizeof *earlier);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t index = 0; index < json_array_size(lists[list]); index++) {
            report_finding *finding =
                read_finding(&job->memory, json_array_get(lists[list], index));
            ARRAY_ADD(&job->memory, *earlier, finding);
            if (finding)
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

/* Spaces are left out, so that indenting changes nothing. */
static void hash_lines(report *job)
{
    FOR_EACH (finding, job->findings) {
        const char *line =
            source_line(job->symbols, finding->site->at.path, finding->site->at.line);
        for (finding->line_hash = line ? TEXT_HASH_START : 0; line && *line; line++)
            if (!isspace((unsigned char)*line))
                finding->line_hash = text_hash(finding->line_hash, line, 1);
    }
}

static uint64_t position_of(const report_finding *finding)
{
    return finding->site->at.line ?: finding->site->at.offset;
}

/* Those of the baseline's findings that @p pass cannot tell from this one. */
static finding_list *alike(arena *memory, map *lists, const report_finding *finding,
                           const char *call, unsigned pass)
{
    const source_frame *const at = &finding->site->at;
    const char *const words[] = {finding->problem, finding->kind,
                                 text_base_name(*at->file ? at->file : at->module),
                                 pass & SAME_FUNCTION ? at->function : "", call};
    uint64_t key[] = {TEXT_HASH_START,
                      pass & SAME_TEXT ? finding->line_hash ?: position_of(finding) : 0,
                      pass & SAME_COUNT ? finding->count : 0};
    for (size_t index = 0; index < COUNT_OF(words); index++) {
        const char *const as_in_json = text_as_utf8(memory, words[index]);
        key[0] = text_hash(key[0], as_in_json, strlen(as_in_json) + 1);
    }
    return map_record(memory, lists, key, sizeof key, sizeof(finding_list));
}

/* A finding of either report is BASELINE_NEW until it has a partner. Returns how many pairs it
 * made.
 */
static size_t pair_off(const baseline *earlier, finding_list present, unsigned pass)
{
    arena scratch = {0};
    map lists = {0};
    for (size_t index = earlier->count; index-- > 0;) {
        report_finding *const old = earlier->items[index];
        finding_list *const list = alike(&scratch, &lists, old, old->site->call, pass);
        if (old->baseline == BASELINE_NEW)
            ARRAY_ADD(&scratch, *list, old);
    }
    size_t pairs = 0;
    FOR_EACH (finding, present) {
        finding_list *list = alike(&scratch, &lists, finding, finding->site->call, pass);
        if (!list->count) /* "call" is optional in a baseline */
            list = alike(&scratch, &lists, finding, "", pass);
        if (finding->baseline != BASELINE_NEW || !list->count)
            continue;
        report_finding *const old = list->items[--list->count];
        finding->baseline_count = old->count;
        finding->baseline = old->baseline =
            finding->count > old->count ? BASELINE_GROWN : BASELINE_KNOWN;
        pairs++;
    }
    arena_free(&scratch);
    return pairs;
}

static int by_position(const void *left, const void *right)
{
    return ORDER(position_of(*(report_finding *const *)left),
                 position_of(*(report_finding *const *)right));
}

void baseline_compare(baseline *earlier, report *job)
{
    hash_lines(job);
    if (!earlier)
        return;
    finding_list present = {0};
    FOR_EACH (finding, job->findings) {
        finding->baseline = BASELINE_NEW;
        ARRAY_ADD(&job->memory, present, finding);
    }
    FOR_EACH (old, *earlier)
        old->baseline = BASELINE_NEW;
    ARRAY_SORT(present, by_position);
    ARRAY_SORT(*earlier, by_position);
    job->has_baseline = true;
    job->fixed = earlier->count;
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++)
        job->fixed -= pair_off(earlier, present, passes[pass]);

    const finding_list all = job->findings;
    job->findings = (finding_list){0};
    FOR_EACH (finding, all)
        ARRAY_ADD(&job->memory,
                  *(finding->baseline == BASELINE_KNOWN ? &job->known : &job->findings), finding);
}
