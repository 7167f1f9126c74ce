/* Processes, the heap, growth and the timeline in JSON. docs/formats.md lists the keys. */
#include "cli/render/render.h"

#include "cli/render/json_values.h"
#include "cli/timeline/timeline.h"
#include "cli/timeline/usage.h"

#include <inttypes.h>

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

static json_t *json_of_ranks(const report_finding *finding)
{
    json_t *ranks = json_array();
    FOR_EACH_AT (share, finding->shares)
        if (share->rank != NO_RANK)
            json_array_append_new(ranks, json_integer(share->rank));
    return ranks;
}

static json_t *json_of_line(const report_finding *line, json_t *figures)
{
    json_t *const object = json_pack("{so}", "kind", json_of_text(line->kind));
    json_set_site(object, line->site);
    json_object_set_new(figures, "ranks", json_of_ranks(line));
    return joined(object, figures);
}

static json_t *json_of_growth(const usage *all, size_t index)
{
    const growing_line *const line = all->growth.items[index];
    json_t *const figures =
        line->by == BY_OBJECTS
            ? json_pack("{sIsI}", "from", (json_int_t)line->from, "final", (json_int_t)line->final)
            : json_pack("{sIsIsf}", "from_bytes", (json_int_t)line->from, "final_bytes",
                        (json_int_t)line->final, "bytes_per_second", line->bytes_per_second);
    return json_of_line(
        &line->finding,
        joined(figures, json_pack("{sIsI}", "count", (json_int_t)line->finding.count, "bytes",
                                  (json_int_t)line->finding.bytes)));
}

static json_t *json_of_heap_line(const usage *all, size_t index)
{
    const heap_line *const line = all->lines.items[index];
    const holding *const held = &line->held;
    if (!held->at_peak.bytes && !held->live.bytes && !held->untouched_bytes)
        return NULL;
    json_t *const figures =
        json_pack("{sIsIsI}", "bytes", (json_int_t)held->at_peak.bytes, "count",
                  (json_int_t)held->at_peak.objects, "live_bytes", (json_int_t)held->live.bytes);
    json_set_number(figures, "untouched_bytes", (uint64_t)held->untouched_bytes);
    return json_of_line(&line->finding, figures);
}

static json_t *json_of_process(const usage *all, size_t index)
{
    static const char *const limits[] = {[HAFT_LIMIT_CGROUP] = "cgroup",
                                         [HAFT_LIMIT_ADDRESS_SPACE] = "ulimit -v",
                                         [HAFT_LIMIT_DATA] = "ulimit -d"};
    const process_usage *const process = all->processes.items[index];
    json_t *const object = json_pack(
        "{sososisosssIsIsf}", "rank",
        process->rank == NO_RANK ? json_null() : json_integer(process->rank), "host",
        json_of_text(process->host), "pid", process->pid, "program", json_of_text(process->program),
        "state", state_name(process->state), "resident_bytes",
        (json_int_t)trace_latest(&process->resident), "peak_resident_bytes",
        (json_int_t)process->peak_resident, "bytes_per_second", usage_rate(process));
    if (process->has_heap)
        joined(object, json_pack("{sIsI}", "live_bytes", (json_int_t)process->heap.live.bytes,
                                 "peak_bytes", (json_int_t)process->heap.at_peak.bytes));
    if (process->limit != HAFT_LIMIT_HOST)
        joined(object, json_pack("{sssIsI}", "limit", limits[process->limit], "limit_bytes",
                                 (json_int_t)process->limits[process->limit], "limit_used_bytes",
                                 (json_int_t)process->used[process->limit]));
    json_set_number(object, "signal", (uint64_t)process->signal);
    if (usage_is_out_of_memory(process))
        json_object_set_new(object, "out_of_memory", json_true());
    return object;
}

static json_t *json_of_heap_process(const usage *all, size_t index)
{
    return all->processes.items[index]->has_heap ? json_of_process(all, index) : NULL;
}

/* One element a line, and one at a time in memory. @p element gives NULL for one to leave out. */
static void write_array(FILE *out, const char *before, const usage *all, size_t count,
                        json_t *(*element)(const usage *all, size_t index))
{
    fprintf(out, "%s[", before);
    const char *separator = "\n  ";
    for (size_t index = 0; index < count; index++) {
        json_t *const value = element(all, index);
        if (!value)
            continue;
        fputs(separator, out);
        json_write(out, value);
        separator = ",\n  ";
    }
    fputc(']', out);
}

static json_t *json_of_holders(const timeline *line, measure by)
{
    json_t *const array = json_array();
    FOR_EACH (source, line->holders[by]) {
        json_t *const object = json_pack("{soso}", "kind", json_of_text(source->kind->name), "site",
                                         json_of_frame(&source->site->at));
        json_array_append_new(array, joined(object, json_of_level(source->at_peak[by])));
    }
    return array;
}

static json_t *json_of_kinds(const timeline *line)
{
    json_t *const array = json_array();
    FOR_EACH (kind, line->kinds)
        json_array_append_new(array, json_pack("{sososo}", "kind", json_of_text(kind->name), "peak",
                                               json_of_level(kind->peak), "final",
                                               json_of_level(kind->line.now)));
    return array;
}

static json_t *json_of_marks(const mark_list *marks)
{
    json_t *const array = json_array();
    FOR_EACH_AT (mark, *marks) {
        json_t *const object =
            json_pack("{sosf}", "label", json_of_text(mark->label), "seconds", seconds(mark->ns));
        json_array_append_new(array, joined(object, json_of_level(mark->live)));
    }
    return array;
}

static json_t *json_of_logs(const report *job)
{
    static const char *const states[] = {[LOG_COMPLETE] = "complete",
                                         [LOG_AT_LIMIT] = "limit",
                                         [LOG_CUT] = "cut",
                                         [LOG_UNREADABLE] = "unreadable"};
    json_t *const array = json_array();
    FOR_EACH_AT (log, job->timeline->logs) {
        const report_file *const file = &job->files.items[log->file];
        json_t *const object = json_object();
        if (file->rank != NO_RANK)
            json_object_set_new(object, "rank", json_integer(file->rank));
        json_t *const figures = json_pack(
            "{sisssIsIsIsosos{sfsf}}", "pid", file->pid, "state", states[log->state], "allocations",
            (json_int_t)log->allocations, "frees", (json_int_t)log->frees, "inherited_frees",
            (json_int_t)log->inherited_frees, "peak", json_of_level(log->peak), "final",
            json_of_level(log->final), "peak_seconds", "objects", seconds(log->peak_ns[BY_OBJECTS]),
            "bytes", seconds(log->peak_ns[BY_BYTES]));
        json_array_append_new(array, joined(object, figures));
    }
    return array;
}

void memory_write_json(const report *job, FILE *out)
{
    const usage *const all = job->usage;
    const timeline *const line = job->timeline;
    if (!all)
        return;
    write_array(out, ",\n\"ranks\": ", all, all->processes.count, json_of_process);
    if (all->heaps) {
        fprintf(out, ",\n\"heap\": {\"estimated\": %s, \"lost_by_runtimes_bytes\": %" PRIu64,
                all->sampled ? "true" : "false", job->lost_by_runtimes);
        write_array(out, ", \"ranks\": ", all, all->processes.count, json_of_heap_process);
        write_array(out, ",\n \"at_peak\": ", all, all->lines.count, json_of_heap_line);
        fputc('}', out);
    }
    if (all->heaps || line)
        write_array(out, ",\n\"growth\": ", all, all->growth.count, json_of_growth);
    if (!line)
        return;
    fputs(",\n\"timeline\": ", out);
    json_write(out, json_pack("{sfsIsIsososos{soso}sososo}", "seconds", seconds(line->end_ns),
                              "allocations", (json_int_t)line->allocations, "frees",
                              (json_int_t)line->frees, "peak", json_of_level(line->peak), "final",
                              json_of_level(line->line.now), "kinds", json_of_kinds(line),
                              "at_peak", "objects", json_of_holders(line, BY_OBJECTS), "bytes",
                              json_of_holders(line, BY_BYTES), "marks", json_of_marks(&line->marks),
                              "phases", json_of_marks(&line->phases), "logs", json_of_logs(job)));
}
