/* Reads a run for haft diff. A folder is first written as a JSON report, so the two kinds of input
 * have one reader and cannot give different answers. */
#include "cli/diff/diff.h"

#include "cli/load/load.h"
#include "cli/render/render.h"
#include "cli/report/stored.h"
#include "cli/support/text.h"
#include "cli/timeline/usage.h"

#include <sys/stat.h>

/* Where each peak is in a report: the highest or the sum of a member of a list's entries. */
static const struct {
    const char *section; /* NULL for the report itself */
    const char *list;
    const char *member;
    bool is_sum;
} sources[PEAK_KINDS] = {
    [PEAK_HEAPS] = {"heap", "ranks", "peak_bytes", true},
    [PEAK_LARGEST_HEAP] = {"heap", "ranks", "peak_bytes", false},
    [PEAK_LOGGED] = {"timeline", "peak", "bytes", true},
    [PEAK_DEVICE] = {"gpu", "ranks", "peak_bytes", false},
    [PEAK_RESIDENT] = {NULL, "ranks", "peak_resident_bytes", false},
    [PEAK_HOST] = {NULL, "hosts", "peak_bytes", false},
};

static const json_t *member_of(const json_t *root, const char *section, const char *key)
{
    return json_object_get(section ? json_object_get(root, section) : root, key);
}

/* Returns NULL, or the member that is damaged. */
static const char *read_peaks(const json_t *root, run_figures *run)
{
    for (peak_kind kind = 0; kind < PEAK_KINDS; kind++) {
        const json_t *const list = member_of(root, sources[kind].section, sources[kind].list);
        int64_t *const peak = &run->peaks[kind];
        for (size_t index = 0; index < (json_is_object(list) ? 1 : json_array_size(list));
             index++) {
            const int64_t bytes =
                stored_number(json_array_get(list, index) ?: list, sources[kind].member);
            if (bytes < 0)
                return sources[kind].member;
            *peak = sources[kind].is_sum ? (int64_t)report_sum((uint64_t)*peak, (uint64_t)bytes)
                                         : MAX(*peak, bytes);
        }
        /* Older files have 0 for the resident memory. */
        if (!list || (kind >= PEAK_RESIDENT && !*peak))
            *peak = NO_FIGURE;
    }
    return NULL;
}

static void read_parts(arena *memory, const json_t *processes, run_figures *run)
{
    for (size_t index = 0; index < json_array_size(processes) && !run->parts.count; index++) {
        const json_t *const process = json_array_get(processes, index);
        if (stored_number(process, sources[PEAK_RESIDENT].member) != run->peaks[PEAK_RESIDENT])
            continue;
        json_t *const parts = json_object_get(process, "resident_at_peak");
        for (void *at = json_object_iter(parts); at; at = json_object_iter_next(parts, at)) {
            const char *const name = arena_text(memory, json_object_iter_key(at));
            ARRAY_ADD(memory, run->parts,
                      (resident_share){name, MAX(stored_number(parts, name), 0)});
        }
    }
}

/* The entries of one line are summed, since two runs need not have split it alike. Returns as
 * read_peaks does. */
static const char *read_entries(arena *memory, const json_t *list, run_figures *run)
{
    map lines = {0};
    for (size_t index = 0; index < json_array_size(list); index++) {
        const json_t *const object = json_array_get(list, index);
        const bool is_remainder = json_is_true(json_object_get(object, "other_callers"));
        const json_t *const stack = is_remainder ? NULL : json_object_get(object, "stack");
        const json_t *const via = json_array_get(json_object_get(object, "via"), 0);
        run_entry entry = {.is_remainder = is_remainder,
                           .line = stored_line(memory, object),
                           .bytes = stored_number(object, "bytes"),
                           .label = stored_text(memory, object, "label")};
        if (entry.bytes < 0)
            return "bytes";
        for (size_t frame = 1; frame < json_array_size(stack); frame++)
            ARRAY_ADD(memory, entry.callers, stored_frame(memory, json_array_get(stack, frame)));
        const source_frame caller = stored_frame(memory, via);
        entry.via = via ? arena_copy(memory, &caller, sizeof caller) : NULL;

        const source_frame *const at = &entry.line->site->at;
        const uint64_t key[] = {text_digest(entry.line->kind),
                                text_digest(at->line ? at->file : at->module),
                                at->line ?: at->offset};
        void **const slot = map_slot(memory, &lines, key, sizeof key);
        if (!*slot)
            ARRAY_ADD(memory, run->lines, *slot = entry.line);
        entry.line = *slot;
        entry.line->count = entry.line->bytes =
            report_sum(entry.line->bytes, (uint64_t)entry.bytes);
        ARRAY_ADD(memory, run->entries, entry);
    }
    return NULL;
}

static const char *shortfall_of(const json_t *root)
{
    const json_t *const gaps = json_object_get(root, "unchecked");
    if (json_array_size(json_object_get(root, "errors")))
        return "lacks some of its files";
    if (stored_number(root, "cut_short") > 0)
        return "was cut short";
    if (stored_number(root, "running") > 0)
        return "had not ended";
    for (size_t index = 0; index < json_array_size(gaps); index++)
        if (json_is_false(json_object_get(json_array_get(gaps, index), "partial")))
            return "has a program that went unchecked";
    return NULL;
}

static bool from_json(report *job, const char *text, size_t size, run_figures *run)
{
    arena *const memory = &job->memory;
    json_t *const root = stored_parse(job, "the report", run->name, text, size);
    if (!root)
        return false;
    run->processes = json_array_size(json_object_get(root, "ranks"));
    run->hosts = json_array_size(json_object_get(root, "hosts"));
    run->is_sampled = json_is_true(member_of(root, "heap", "estimated"));
    run->is_observed = json_is_true(json_object_get(root, "observed"));
    /* Both came with one release. */
    run->names_callers = json_object_get(root, "unchecked");
    run->shortfall = shortfall_of(root);
    const json_t *const held =
        member_of(root, "heap", "at_peak")
            ?: json_object_get(member_of(root, "timeline", "at_peak"), "bytes");
    const char *const damaged = read_peaks(root, run) ?: read_entries(memory, held, run)
                                ?: read_entries(memory, member_of(root, "gpu", "at_peak"), run);
    if (damaged)
        report_error(job, "in the report %s, an entry has no whole number as its \"%s\"", run->name,
                     damaged);
    read_parts(memory, json_object_get(root, "ranks"), run);
    json_decref(root);
    return !damaged;
}

/* Returns false after adding the cause to @p job's errors. */
static bool write_folder(report *job, const char *path, FILE *out)
{
    report *const loaded = report_new(NULL);
    FOR_EACH (folder, job->symbols->folders)
        symbolizer_add_folder(loaded->symbols, folder);
    load_job(loaded, path, false);
    FOR_EACH (error, loaded->errors)
        report_error(job, "%s", error);
    FOR_EACH (note, loaded->notes)
        report_note(job, "%s: %s", path, note);
    /* Lists of ranks are most of a large job's report, and are not compared. */
    loaded->findings.count = loaded->unfinished.count = 0;
    FOR_EACH (line, usage_of(loaded)->lines)
        line->finding.shares.count = 0;
    render_json(loaded, out);
    const bool is_whole = !loaded->errors.count;
    report_free(loaded);
    return is_whole;
}

static bool from_folder(report *job, run_figures *run)
{
    char *text = NULL;
    size_t size = 0;
    FILE *const stream = open_memstream(&text, &size);
    const bool is_whole = stream && write_folder(job, run->name, stream);
    const bool is_written = stream && fclose(stream) == 0;
    if (!is_written)
        report_error(job, "there is not enough memory to read %s", run->name);
    const bool is_read = is_whole && is_written && from_json(job, text, size, run);
    free(text);
    return is_read;
}

bool figures_read(report *job, const char *path, run_figures *run)
{
    *run = (run_figures){.name = path};
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return from_folder(job, run);
    input file = {0};
    const char *const trouble = input_read_text(&file, path, STORED_REPORT_LIMIT);
    if (trouble)
        report_error(job, "cannot read %s: %s", path, trouble);
    const bool is_read = !trouble && from_json(job, file.bytes, file.size, run);
    memory_free(file.bytes);
    return is_read;
}
