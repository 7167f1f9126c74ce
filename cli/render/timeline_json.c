/* Growth and the timeline in the JSON report. docs/timeline.md lists the keys. */
#include "cli/render/timeline_report.h"

#include "cli/render/json_values.h"
#include "cli/timeline/timeline.h"

static double seconds(uint64_t ns)
{
    return (double)ns / 1e9;
}

static json_t *json_of_level(level amount)
{
    return json_pack("{sIsI}", "objects", (json_int_t)amount.objects, "bytes",
                     (json_int_t)amount.bytes);
}

/* Adds the members of @p more to @p object, and frees it. */
static json_t *joined(json_t *object, json_t *more)
{
    json_object_update_new(object, more);
    return object;
}

static json_t *json_of_source(const timeline_source *source)
{
    return json_pack("{soso}", "kind", json_of_text(source->kind->name), "site",
                     json_of_frame(&source->site->at));
}

static json_t *json_of_growth(const timeline *line)
{
    json_t *const array = json_array();
    for (size_t index = 0; index < line->growth.count; index++) {
        const timeline_source *const source = line->growth.items[index];
        json_t *const figures = json_pack(
            "{sIsIsIsIso}", "from", (json_int_t)source->grew_from, "count",
            (json_int_t)source->growth.count, "bytes", (json_int_t)source->growth.bytes, "final",
            (json_int_t)source->grew_final, "ranks", json_of_ranks(&source->growth));
        json_array_append_new(array, joined(json_of_source(source), figures));
    }
    return array;
}

static json_t *json_of_holders(const timeline *line, measure by)
{
    json_t *const array = json_array();
    for (size_t index = 0; index < line->holders[by].count; index++) {
        const timeline_source *const source = line->holders[by].items[index];
        json_array_append_new(array,
                              joined(json_of_source(source), json_of_level(source->at_peak[by])));
    }
    return array;
}

static json_t *json_of_kinds(const timeline *line)
{
    json_t *const array = json_array();
    for (size_t index = 0; index < line->kinds.count; index++) {
        const timeline_kind *const kind = line->kinds.items[index];
        json_array_append_new(array, json_pack("{sososo}", "kind", json_of_text(kind->name), "peak",
                                               json_of_level(kind->peak), "final",
                                               json_of_level(kind->line.now)));
    }
    return array;
}

static json_t *json_of_marks(const mark_list *marks)
{
    json_t *const array = json_array();
    for (size_t index = 0; index < marks->count; index++) {
        const timeline_mark *const mark = &marks->items[index];
        json_t *const object =
            json_pack("{sosf}", "label", json_of_text(mark->label), "seconds", seconds(mark->ns));
        json_array_append_new(array, joined(object, json_of_level(mark->live)));
    }
    return array;
}

static json_t *json_of_logs(const report *job)
{
    json_t *const array = json_array();
    for (size_t index = 0; index < job->timeline->logs.count; index++) {
        const timeline_log *const log = &job->timeline->logs.items[index];
        const report_file *const file = &job->files.items[log->file];
        json_t *const object = json_object();
        if (file->rank != NO_RANK)
            json_object_set_new(object, "rank", json_integer(file->rank));
        json_t *const figures = json_pack(
            "{sisssIsIsIsosos{sfsf}}", "pid", file->pid, "state", timeline_state_name(log->state),
            "allocations", (json_int_t)log->allocations, "frees", (json_int_t)log->frees,
            "inherited_frees", (json_int_t)log->inherited_frees, "peak", json_of_level(log->peak),
            "final", json_of_level(log->final), "peak_seconds", "objects",
            seconds(log->peak_ns[BY_OBJECTS]), "bytes", seconds(log->peak_ns[BY_BYTES]));
        json_array_append_new(array, joined(object, figures));
    }
    return array;
}

void timeline_write_json(const report *job, FILE *out)
{
    const timeline *const line = job->timeline;
    if (!line)
        return;
    fputs(",\n\"growth\": ", out);
    json_write(out, json_of_growth(line));
    fputs(",\n\"timeline\": ", out);
    json_write(out, json_pack("{sfsIsIsososos{soso}sososo}", "seconds", seconds(line->end_ns),
                              "allocations", (json_int_t)line->allocations, "frees",
                              (json_int_t)line->frees, "peak", json_of_level(line->peak), "final",
                              json_of_level(line->line.now), "kinds", json_of_kinds(line),
                              "at_peak", "objects", json_of_holders(line, BY_OBJECTS), "bytes",
                              json_of_holders(line, BY_BYTES), "marks", json_of_marks(&line->marks),
                              "phases", json_of_marks(&line->phases), "logs", json_of_logs(job)));
}
