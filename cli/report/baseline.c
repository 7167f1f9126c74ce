/* Pairs each finding with at most one of the baseline's. Line numbers only give the order: a
 * finding is known by its problem, kind, call and file name, and then by as much as still holds of
 * its function and source text. The surest pairs are made first, so that a line added among
 * others is the one called new. */
#include "cli/report/baseline.h"

#include "cli/report/stored.h"
#include "cli/support/text.h"

#include <ctype.h>

enum {
    SAME_FUNCTION = 1,
    SAME_TEXT = 2, /* or without sources, the same position */
    SAME_COUNT = 4,
    WITH_SOURCES = 8,
};

static const unsigned passes[] = {
    SAME_FUNCTION | SAME_TEXT | SAME_COUNT,
    SAME_FUNCTION | SAME_TEXT | WITH_SOURCES,
    SAME_FUNCTION | SAME_COUNT, /* the line was edited, or there are no sources */
    SAME_FUNCTION | SAME_TEXT,
    SAME_FUNCTION,
    SAME_TEXT, /* the function was renamed */
};

static baseline *from_json(report *job, const char *path, const json_t *root)
{
    const json_t *const lists[] = {json_object_get(root, "findings"),
                                   json_object_get(root, "known")};
    baseline *earlier = arena_new(&job->memory, sizeof *earlier);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t index = 0; index < json_array_size(lists[list]); index++) {
            const json_t *const object = json_array_get(lists[list], index);
            ARRAY_ADD(&job->memory, *earlier, stored_line(&job->memory, object));
            if (json_is_string(json_object_get(object, "problem")) &&
                json_is_object(json_object_get(object, "site")) &&
                stored_number(object, "count") >= 0)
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
    json_t *const root = stored_parse(job, "the baseline", path, text, size);
    baseline *const earlier = root ? from_json(job, path, root) : NULL;
    json_decref(root);
    return earlier;
}

/* Spaces are left out, so that indenting changes nothing. */
uint64_t baseline_line_hash(const report *job, const source_frame *frame)
{
    const char *line = source_line(job->symbols, frame->path, frame->line);
    uint64_t hash = line ? TEXT_HASH_START : 0;
    for (; line && *line; line++)
        if (!isspace((unsigned char)*line))
            hash = text_hash(hash, line, 1);
    return hash;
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

static void pair_off(finding_list earlier, finding_list present, unsigned pass)
{
    arena scratch = {0};
    map lists = {0};
    for (size_t index = earlier.count; index-- > 0;) {
        report_finding *const old = earlier.items[index];
        finding_list *const list = alike(&scratch, &lists, old, old->site->call, pass);
        if (!old->partner && (old->line_hash || !(pass & WITH_SOURCES)))
            ARRAY_ADD(&scratch, *list, old);
    }
    FOR_EACH (finding, present) {
        finding_list *list = alike(&scratch, &lists, finding, finding->site->call, pass);
        if (!list->count) /* "call" is optional in a baseline */
            list = alike(&scratch, &lists, finding, "", pass);
        if (finding->partner || !list->count)
            continue;
        finding->partner = list->items[--list->count];
        finding->partner->partner = finding;
    }
    arena_free(&scratch);
}

static int by_position(const void *left, const void *right)
{
    return ORDER(position_of(*(report_finding *const *)left),
                 position_of(*(report_finding *const *)right));
}

void baseline_pair(finding_list earlier, finding_list present)
{
    ARRAY_SORT(earlier, by_position);
    ARRAY_SORT(present, by_position);
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++)
        pair_off(earlier, present, passes[pass]);
}

void baseline_compare(baseline *earlier, report *job)
{
    finding_list present = {0};
    FOR_EACH (finding, job->findings) {
        finding->line_hash = baseline_line_hash(job, &finding->site->at);
        ARRAY_ADD(&job->memory, present, finding);
    }
    if (!earlier)
        return;
    FOR_EACH (old, *earlier)
        old->partner = NULL;
    baseline_pair(*earlier, present);
    job->has_baseline = true;
    job->fixed = earlier->count;

    const finding_list all = job->findings;
    job->findings = (finding_list){0};
    FOR_EACH (finding, all) {
        const report_finding *const old = finding->partner;
        finding->baseline = !old                          ? BASELINE_NEW
                            : finding->count > old->count ? BASELINE_GROWN
                                                          : BASELINE_KNOWN;
        finding->baseline_count = old ? old->count : 0;
        job->fixed -= old != NULL;
        ARRAY_ADD(&job->memory,
                  *(finding->baseline == BASELINE_KNOWN ? &job->known : &job->findings), finding);
    }
}
