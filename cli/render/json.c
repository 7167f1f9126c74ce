/* The report as JSON, whose keys docs/formats.md lists. Each finding has a line. Its ranks and
 * stacks are written as they come: as a tree they would take far more memory than the merge. */
#include "cli/render/render.h"

#include "cli/render/json_values.h"

#include <haft/base.h>

#include <inttypes.h>

static json_t *clues_of(const report_finding *finding)
{
    json_t *clues = json_array();
    FOR_EACH_AT (clue, finding->clues) {
        json_t *object = json_pack("{so}", "role", json_of_text(clue->role));
        json_set_text(object, "kind", clue->kind);
        json_set_number(object, "count", clue->count);
        json_set_number(object, "bytes", clue->bytes);
        json_set_site(object, clue->site);
        json_array_append_new(clues, object);
    }
    return clues;
}

static void write_ranks(FILE *out, share_list shares)
{
    const char *separator = "";
    FOR_EACH_AT (share, shares) {
        if (share->rank != NO_RANK) {
            fprintf(out, "%s%" PRId32, separator, share->rank);
            separator = ", ";
        }
    }
}

static void write_other_stacks(FILE *out, const report_finding *finding)
{
    for (size_t index = 1; index < finding->origins.count; index++) {
        const report_origin *origin = finding->origins.items[index];
        fputs(index > 1 ? ", " : "", out);
        json_write(out, json_pack("{sIso}", "count", (json_int_t)origin->count, "stack",
                                  json_of_stack(origin->site)));
    }
}

static void write_finding(FILE *out, const report_finding *finding)
{
    static const char *const states[] = {[BASELINE_NONE] = "",
                                         [BASELINE_NEW] = "new",
                                         [BASELINE_GROWN] = "grown",
                                         [BASELINE_KNOWN] = "known"};
    arena scratch = {0};
    json_t *object = json_pack("{sososIsI}", "problem", json_of_text(finding->problem), "kind",
                               json_of_text(finding->kind), "count", (json_int_t)finding->count,
                               "bytes", (json_int_t)finding->bytes);
    json_set_site(object, finding->site);
    json_set_text(object, "message", report_headline(&scratch, finding));
    json_set_text(object, "tool", finding->tool);
    json_set_text(object, "runtime", finding->runtime);
    json_object_set_new(object, "clues", clues_of(finding));
    if (finding->line_hash)
        json_object_set_new(object, "line_hash", json_sprintf("%016" PRIx64, finding->line_hash));
    json_set_text(object, "baseline", states[finding->baseline]);
    json_set_number(object, "baseline_count", finding->baseline_count);
    arena_free(&scratch);
    fputc('{', out);
    json_write_members(out, object);
    fputs(", \"ranks\": [", out);
    write_ranks(out, finding->shares);
    fputs("], \"other_stacks\": [", out);
    write_other_stacks(out, finding);
    fputs("]}", out);
}

static void write_member(FILE *out, const char *key, json_t *value)
{
    fprintf(out, ",\n\"%s\": ", key);
    json_write(out, value);
}

static void write_findings(FILE *out, const char *key, const finding_list *list)
{
    fprintf(out, ",\n\"%s\": [", key);
    for (size_t index = 0; index < list->count; index++) {
        fputs(index ? ",\n  " : "\n  ", out);
        write_finding(out, list->items[index]);
    }
    fputs(list->count ? "\n]" : "]", out);
}

static void write_gaps(FILE *out, const report *job)
{
    fputs(",\n\"unchecked\": [", out);
    FOR_EACH (gap, job->unchecked) {
        fputs(gap == job->unchecked.items[0] ? "{" : ",\n  {", out);
        json_write_members(out, json_pack("{sososb}", "what", json_of_text(gap->what), "why",
                                          json_of_text(gap->why), "partial", !gap->whole));
        fputs(", \"ranks\": [", out);
        write_ranks(out, gap->shares);
        fputs("]}", out);
    }
    fputc(']', out);
}

static json_t *json_of_texts(text_list texts)
{
    json_t *array = json_array();
    FOR_EACH (text, texts)
        json_array_append_new(array, json_of_text(text));
    return array;
}

static json_t *suppressions_of(const report *job)
{
    json_t *array = json_array();
    FOR_EACH_AT (rule, job->suppressions)
        json_array_append_new(array,
                              json_pack("{sosIsosI}", "file", json_of_text(rule->file), "line",
                                        (json_int_t)rule->line, "rule", json_of_text(rule->text),
                                        "hidden", (json_int_t)rule->hidden));
    return array;
}

void render_json(const report *job, FILE *out)
{
    fputs("{\"version\": 1", out);
    write_member(out, "haft", json_string(haft_version()));
    write_member(out, "command", json_of_text(job->command));
    write_member(out, "processes", json_integer((json_int_t)job->processes));
    write_member(out, "cut_short", json_integer((json_int_t)job->cut_short));
    write_member(out, "running", json_integer((json_int_t)job->running));
    write_findings(out, "findings", &job->findings);
    write_findings(out, "unfinished", &job->unfinished);
    if (job->has_baseline) {
        write_findings(out, "known", &job->known);
        write_member(out, "gone", json_integer((json_int_t)job->fixed));
    }
    if (job->lists_runtime_leaks)
        write_findings(out, "runtime_leaks", &job->runtime_leaks);
    write_gaps(out, job);
    memory_write_json(job, out);
    write_member(out, "suppressed", json_integer((json_int_t)job->suppressed));
    write_member(out, "suppressions", suppressions_of(job));
    write_member(out, "errors", json_of_texts(job->errors));
    write_member(out, "notes", json_of_texts(job->notes));
    fputs("}\n", out);
}
