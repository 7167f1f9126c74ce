/* The report as JSON, whose keys docs/formats.md lists. A large job's lists would take far more
 * memory as one tree than the report itself, so they are built and written an element at a time. */
#include "cli/render/render.h"

#include "cli/render/words.h"
#include "cli/report/baseline.h"
#include "cli/support/json.h"
#include "cli/timeline/devices.h"
#include "cli/timeline/resident.h"
#include "cli/timeline/timeline.h"

#include <haft/base.h>

#include <inttypes.h>

/* Writes a member whose value is an array, with one element a line. @p element is a statement that
 * writes `item`, if that is @p wanted. */
#define WRITE_LIST_IF(out, key, list, wanted, element) \
    do {                                               \
        const char *separator = "\n  ";                \
        fprintf(out, ",\n\"%s\": [", key);             \
        FOR_EACH_AT (item, list) {                     \
            if (wanted) {                              \
                fputs(separator, out);                 \
                element;                               \
                separator = ",\n  ";                   \
            }                                          \
        }                                              \
        fputc(']', out);                               \
    } while (0)

#define WRITE_LIST(out, key, list, value) \
    WRITE_LIST_IF(out, key, list, true, json_write(out, value))

/* An array of @p value for each `item` of a short list. */
#define JSON_OF_LIST(list, value)                \
    ({                                           \
        json_t *const array = json_array();      \
        FOR_EACH_AT (item, list)                 \
            json_array_append_new(array, value); \
        array;                                   \
    })

static void write_member(FILE *out, const char *key, json_t *value)
{
    fprintf(out, ",\n\"%s\": ", key);
    json_write(out, value);
}

/* Adds the members of @p more to @p object, and frees it. */
static json_t *joined(json_t *object, json_t *more)
{
    json_object_update_new(object, more);
    return object;
}

static json_t *json_of_frame(const source_frame *frame)
{
    json_t *object = json_object();
    json_set_text(object, "file", frame->file);
    json_set_number(object, "line", frame->line);
    json_set_text(object, "function", frame->function);
    json_set_text(object, "module", frame->module);
    if (frame->offset)
        json_object_set_new(object, frame->absolute ? "address" : "offset",
                            json_sprintf("0x%" PRIx64, frame->offset));
    if (frame->inlined)
        json_object_set_new(object, "inlined", json_true());
    return object;
}

static json_t *json_of_stack(const source_site *site)
{
    json_t *const frames = JSON_OF_LIST(site->callers, json_of_frame(item));
    if (*site->at.file || *site->at.function || site->at.offset)
        json_array_insert_new(frames, 0, json_of_frame(&site->at));
    return frames;
}

static json_t *with_site(json_t *object, const source_site *site)
{
    json_object_set_new(object, "site", json_of_frame(&site->at));
    json_set_text(object, "call", site->call);
    json_object_set_new(object, "stack", json_of_stack(site));
    json_set_text(object, "label", site->label);
    if (site->via.count)
        json_object_set_new(object, "via", JSON_OF_LIST(site->via, json_of_frame(item)));
    if (site->has_other_callers)
        json_object_set_new(object, "other_callers", json_true());
    if (site->inside.count)
        json_object_set_new(object, "inside", JSON_OF_LIST(site->inside, json_of_frame(item)));
    return object;
}

static json_t *json_of_ranks(share_list shares)
{
    json_t *ranks = json_array();
    FOR_EACH_AT (share, shares)
        if (share->rank != NO_RANK)
            json_array_append_new(ranks, json_integer(share->rank));
    return ranks;
}

/* What a finding, a growing line and a line of the heap have in common. */
static json_t *json_of_line(const report_finding *line, uint64_t count, uint64_t bytes)
{
    return with_site(json_pack("{sosIsIso}", "kind", json_of_text(line->kind), "count",
                               (json_int_t)count, "bytes", (json_int_t)bytes, "ranks",
                               json_of_ranks(line->shares)),
                     line->site);
}

static json_t *json_of_clue(const report_clue *clue)
{
    json_t *object = json_pack("{so}", "role", json_of_text(clue->role));
    json_set_text(object, "kind", clue->kind);
    json_set_number(object, "count", clue->count);
    json_set_number(object, "bytes", clue->bytes);
    return with_site(object, clue->site);
}

static json_t *with_line_hash(json_t *object, uint64_t hash)
{
    if (hash)
        json_object_set_new(object, "line_hash", json_sprintf("%016" PRIx64, hash));
    return object;
}

/* By this haft diff knows a line that holds memory when it has moved. */
static uint64_t hash_of_line(const report *job, const report_finding *line)
{
    const source_frame *const at = &line->site->at;
    return report_source_changed(job, at->path) ? 0 : baseline_line_hash(job, at);
}

static void write_finding(FILE *out, const report_finding *finding)
{
    static const char *const states[] = {[BASELINE_NONE] = "",
                                         [BASELINE_NEW] = "new",
                                         [BASELINE_GROWN] = "grown",
                                         [BASELINE_KNOWN] = "known"};
    arena scratch = {0};
    json_t *object = joined(json_pack("{so}", "problem", json_of_text(finding->problem)),
                            json_of_line(finding, finding->count, finding->bytes));
    json_set_text(object, "message", words_headline(&scratch, finding));
    json_set_text(object, "tool", finding->from_memcheck ? "memcheck" : "haft");
    json_set_text(object, "runtime", finding->runtime ?: "");
    json_object_set_new(object, "clues", JSON_OF_LIST(finding->clues, json_of_clue(item)));
    with_line_hash(object, finding->line_hash);
    json_set_text(object, "baseline", states[finding->baseline]);
    json_set_number(object, "baseline_count", finding->baseline_count);
    arena_free(&scratch);
    fputc('{', out);
    json_write_members(out, object);
    fputs(", \"other_stacks\": [", out);
    for (size_t index = 1; index < finding->origins.count; index++) {
        const report_finding *origin = finding->origins.items[index];
        fputs(index > 1 ? ", " : "", out);
        json_write(out, json_pack("{sIso}", "count", (json_int_t)origin->count, "stack",
                                  json_of_stack(origin->site)));
    }
    fputs("]}", out);
}

static void write_findings(FILE *out, const char *key, finding_list list)
{
    WRITE_LIST_IF(out, key, list, true, write_finding(out, *item));
}

static json_t *json_of_growth(const growing_line *line)
{
    return joined(
        json_of_line(&line->finding, line->finding.count, line->finding.bytes),
        line->by == BY_OBJECTS
            ? json_pack("{sIsI}", "from", (json_int_t)line->from, "final", (json_int_t)line->final)
            : json_pack("{sIsIsf}", "from_bytes", (json_int_t)line->from, "final_bytes",
                        (json_int_t)line->final, "bytes_per_second", line->bytes_per_second));
}

static bool holds_anything(const holding *held)
{
    return held->at_peak.bytes || held->live.bytes || held->untouched_bytes;
}

static json_t *json_of_heap_line(const heap_line *line)
{
    const holding *const held = &line->held;
    json_t *const object = json_of_line(&line->finding, (uint64_t)held->at_peak.objects,
                                        (uint64_t)held->at_peak.bytes);
    json_object_set_new(object, "live_bytes", json_integer(held->live.bytes));
    json_set_number(object, "untouched_bytes", (uint64_t)held->untouched_bytes);
    return object;
}

static json_t *json_of_static_array(const static_array *array)
{
    json_t *const object = json_pack("{sosI}", "module", json_of_text(array->module), "bytes",
                                     (json_int_t)array->bytes);
    json_set_text(object, "name", array->name ?: "");
    return object;
}

static void add_resident(json_t *object, const process_usage *process)
{
    json_t *const parts = json_object();
    for (haft_resident_part part = 0; part < HAFT_RESIDENT_PARTS; part++)
        json_object_set_new(parts, resident_part_keys[part],
                            json_integer(process->resident_parts[part]));
    json_object_set_new(object, "resident_at_peak", parts);
    if (process->static_arrays.count)
        json_object_set_new(object, "static_arrays",
                            JSON_OF_LIST(process->static_arrays, json_of_static_array(item)));
}

static json_t *json_of_refusal(const refused_block *refused)
{
    json_t *const object = json_pack("{sIso}", "bytes", (json_int_t)refused->bytes, "kind",
                                     json_of_text(refused->kind));
    return refused->site ? with_site(object, refused->site) : object;
}

static json_t *json_of_host(const host_usage *host)
{
    return json_pack("{sosIsIsb}", "host", json_of_text(host->name), "peak_bytes",
                     (json_int_t)host->peak_bytes, "processes", (json_int_t)host->processes.count,
                     "measured", host->is_measured);
}

static json_t *json_of_process(const process_usage *process)
{
    static const char *const limits[] = {[HAFT_LIMIT_CGROUP] = "cgroup",
                                         [HAFT_LIMIT_ADDRESS_SPACE] = "ulimit -v",
                                         [HAFT_LIMIT_DATA] = "ulimit -d"};
    json_t *const object = json_pack(
        "{sososisosssIsIsf}", "rank",
        process->rank == NO_RANK ? json_null() : json_integer(process->rank), "host",
        json_of_text(process->host), "pid", process->pid, "program", json_of_text(process->program),
        "state", state_name(process->state), "resident_bytes",
        (json_int_t)history_latest(&process->resident), "peak_resident_bytes",
        (json_int_t)process->peak_resident, "bytes_per_second", usage_rate(process));
    if (process->has_heap)
        joined(object, json_pack("{sIsI}", "live_bytes", (json_int_t)process->heap.live.bytes,
                                 "peak_bytes", (json_int_t)process->heap.at_peak.bytes));
    if (process->limit != HAFT_LIMIT_HOST)
        joined(object, json_pack("{sssIsI}", "limit", limits[process->limit], "limit_bytes",
                                 (json_int_t)process->limits[process->limit], "limit_used_bytes",
                                 (json_int_t)process->used[process->limit]));
    json_set_number(object, "signal", (uint64_t)process->signal);
    if (process->has_parts)
        add_resident(object, process);
    if (process->refused.bytes)
        json_object_set_new(object, "refused", json_of_refusal(&process->refused));
    if (process->crash.site)
        json_object_set_new(object, "crash",
                            with_site(json_pack("{siso}", "signal", process->signal, "cause",
                                                json_of_text(process->crash.cause)),
                                      process->crash.site));
    if (usage_is_out_of_memory(process))
        json_object_set_new(object, "out_of_memory", json_true());
    return object;
}

static double seconds(uint64_t ns)
{
    return (double)ns / 1e9;
}

static json_t *json_of_level(level amount)
{
    return json_pack("{sIsI}", "objects", (json_int_t)amount.objects, "bytes",
                     (json_int_t)amount.bytes);
}

static json_t *json_of_holder(const timeline_source *source, measure by)
{
    return joined(json_pack("{soso}", "kind", json_of_text(source->kind->name), "site",
                            json_of_frame(&source->site->at)),
                  json_of_level(source->at_peak[by]));
}

static json_t *json_of_kind(const timeline_kind *kind)
{
    return json_pack("{sososo}", "kind", json_of_text(kind->name), "peak",
                     json_of_level(kind->peak), "final", json_of_level(kind->line.now));
}

static json_t *json_of_mark(const timeline_mark *mark)
{
    return joined(
        json_pack("{sosf}", "label", json_of_text(mark->label), "seconds", seconds(mark->ns)),
        json_of_level(mark->live));
}

static json_t *json_of_log(const report_file *file, const timeline_log *log)
{
    static const char *const states[] = {[LOG_COMPLETE] = "complete",
                                         [LOG_AT_LIMIT] = "limit",
                                         [LOG_CUT] = "cut",
                                         [LOG_UNREADABLE] = "unreadable"};
    return json_pack("{so*sisssIsIsIsosos{sfsf}}", "rank",
                     file->rank == NO_RANK ? NULL : json_integer(file->rank), "pid", file->pid,
                     "state", states[log->state], "allocations", (json_int_t)log->allocations,
                     "frees", (json_int_t)log->frees, "inherited_frees",
                     (json_int_t)log->inherited_frees, "peak", json_of_level(log->peak), "final",
                     json_of_level(log->final), "peak_seconds", "objects",
                     seconds(log->peak_ns[BY_OBJECTS]), "bytes", seconds(log->peak_ns[BY_BYTES]));
}

static json_t *json_of_timeline(const report *job)
{
    const timeline *const line = job->timeline;
    return json_pack("{sfsIsIsososos{soso}sososo}", "seconds", seconds(line->end_ns), "allocations",
                     (json_int_t)line->allocations, "frees", (json_int_t)line->frees, "peak",
                     json_of_level(line->peak), "final", json_of_level(line->line.now), "kinds",
                     JSON_OF_LIST(line->kinds, json_of_kind(*item)), "at_peak", "objects",
                     JSON_OF_LIST(line->holders[BY_OBJECTS], json_of_holder(*item, BY_OBJECTS)),
                     "bytes",
                     JSON_OF_LIST(line->holders[BY_BYTES], json_of_holder(*item, BY_BYTES)),
                     "marks", JSON_OF_LIST(line->marks, json_of_mark(item)), "phases",
                     JSON_OF_LIST(line->phases, json_of_mark(item)), "logs",
                     JSON_OF_LIST(line->logs, json_of_log(&job->files.items[item->file], item)));
}

static json_t *with_bytes(json_t *object, const char *key, int64_t bytes)
{
    json_object_set_new(object, key, json_integer(bytes));
    return object;
}

static json_t *json_of_full_card(const device_refusal *refusal)
{
    json_t *const holders = json_array();
    FOR_EACH_AT (line, refusal->holders)
        json_array_append_new(holders, with_site(with_bytes(json_pack("{ss}", "kind", line->kind),
                                                            "bytes", line->bytes),
                                                 line->site));
    json_t *const object = json_pack("{sfsbsoso}", "seconds", seconds(refusal->ns), "ended_process",
                                     refusal->ended_process, "holders", holders, "other_ranks",
                                     json_of_ranks(refusal->other_ranks));
    with_bytes(object, "bytes", refusal->bytes);
    with_bytes(object, "used_bytes", refusal->used);
    with_bytes(object, "live_bytes", refusal->own);
    with_bytes(object, "pool_unused_bytes", refusal->pool_unused);
    with_bytes(object, "other_processes_bytes", refusal->others);
    with_bytes(object, "kept_by_peers_bytes", refusal->kept_by_peers);
    with_bytes(object, "rest_bytes", refusal->rest);
    return with_site(object, refusal->site);
}

static json_t *json_of_device(const device_use *device)
{
    const process_usage *const process = &device->held;
    json_t *const object = json_pack(
        "{sososi}", "rank", process->rank == NO_RANK ? json_null() : json_integer(process->rank),
        "host", json_of_text(process->host), "pid", process->pid);
    with_bytes(object, "live_bytes", process->heap.live.bytes);
    with_bytes(object, "peak_bytes", process->heap.at_peak.bytes);
    if (device->number != HAFT_NO_DEVICE) {
        json_object_set_new(object, "device", json_integer(device->number));
        json_object_set_new(object, "card", json_sprintf("%016" PRIx64, device->card));
        with_bytes(object, "used_bytes", device->most_used);
        with_bytes(object, "capacity_bytes", device->capacity);
    }
    json_set_number(object, "pool_peak_bytes", (uint64_t)device->most_pool);
    if (device->refusal)
        json_object_set_new(object, "refused", json_of_full_card(device->refusal));
    return object;
}

static void write_lines(FILE *out, const report *job, const usage *all)
{
    WRITE_LIST_IF(out, "at_peak", all->lines, holds_anything(&(*item)->held),
                  json_write(out, with_line_hash(json_of_heap_line(*item),
                                                 hash_of_line(job, &(*item)->finding))));
}

static void write_gpu(FILE *out, const report *job, const gpu_usage *gpu)
{
    fprintf(out, ",\n\"gpu\": {\"peak_bytes\": %" PRId64, gpu->device_peak);
    WRITE_LIST_IF(out, "ranks", gpu->devices, (*item)->number != HAFT_NO_DEVICE,
                  json_write(out, json_of_device(*item)));
    WRITE_LIST_IF(out, "pinned", gpu->devices, (*item)->number == HAFT_NO_DEVICE,
                  json_write(out, json_of_device(*item)));
    write_lines(out, job, &gpu->sum);
    fputc('}', out);
}

static void write_memory(FILE *out, const report *job, const usage *all)
{
    WRITE_LIST(out, "ranks", all->processes, json_of_process(*item));
    WRITE_LIST(out, "hosts", all->hosts, json_of_host(*item));
    if (all->heaps) {
        fprintf(out, ",\n\"heap\": {\"estimated\": %s, \"lost_by_runtimes_bytes\": %" PRIu64,
                all->sampled ? "true" : "false", job->lost_by_runtimes);
        WRITE_LIST_IF(out, "ranks", all->processes, (*item)->has_heap,
                      json_write(out, json_of_process(*item)));
        write_lines(out, job, all);
        fputc('}', out);
    }
    if (job->gpu)
        write_gpu(out, job, job->gpu);
    if (all->heaps || job->gpu || job->timeline)
        WRITE_LIST(out, "growth", all->growth, json_of_growth(*item));
    if (job->timeline)
        write_member(out, "timeline", json_of_timeline(job));
}

static json_t *json_of_gap(const report_gap *gap)
{
    return json_pack("{sosososb}", "what", json_of_text(gap->what), "why", json_of_text(gap->why),
                     "ranks", json_of_ranks(gap->shares), "partial", !gap->whole);
}

static json_t *json_of_rule(const suppression_use *rule)
{
    return json_pack("{sosIsosI}", "file", json_of_text(rule->file), "line", (json_int_t)rule->line,
                     "rule", json_of_text(rule->text), "hidden", (json_int_t)rule->hidden);
}

void render_json(const report *job, FILE *out)
{
    fputs("{\"version\": 1", out);
    write_member(out, "haft", json_string(haft_version()));
    write_member(out, "command", json_of_text(job->command));
    write_member(out, "observed", json_boolean(job->observed));
    write_member(out, "processes", json_integer((json_int_t)job->processes));
    write_member(out, "cut_short", json_integer((json_int_t)job->cut_short));
    write_member(out, "running", json_integer((json_int_t)job->running));
    write_findings(out, "findings", job->findings);
    write_findings(out, "unfinished", job->unfinished);
    if (job->has_baseline) {
        write_findings(out, "known", job->known);
        write_member(out, "gone", json_integer((json_int_t)job->fixed));
    }
    if (job->lists_runtime_leaks)
        write_findings(out, "runtime_leaks", job->runtime_leaks);
    WRITE_LIST(out, "unchecked", job->unchecked, json_of_gap(*item));
    if (job->usage)
        write_memory(out, job, job->usage);
    write_member(out, "suppressed", json_integer((json_int_t)job->suppressed));
    WRITE_LIST(out, "suppressions", job->suppressions, json_of_rule(item));
    WRITE_LIST(out, "errors", job->errors, json_of_text(*item));
    WRITE_LIST(out, "notes", job->notes, json_of_text(*item));
    fputs("}\n", out);
}
