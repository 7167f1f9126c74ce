/* The parts of a process's peak of resident memory; finding/record/resident_format.h has what is
 * stored. No figure is trusted. */
#include "cli/load/readers.h"

#include "cli/support/text.h"

enum {
    UNSEEN_SHARE = 16,      /* a peak that is this far above the highest sample was not seen */
    LEAST_ARRAY = 256 << 10 /* that is named */
};

static int64_t bounded(uint64_t bytes)
{
    return (int64_t)MIN(bytes, (uint64_t)HEAP_MOST);
}

/* Moves up to @p most bytes between parts, and returns how many. */
static int64_t move(int64_t *parts, haft_resident_part from, haft_resident_part to, int64_t most)
{
    const int64_t moved = MAX(MIN(parts[from], most), 0);
    parts[from] -= moved;
    parts[to] += moved;
    return moved;
}

/* Brings the survey up to the peak. The kernel's sums tell how much of the difference is in files
 * and shared memory. The rest is anonymous. */
static void extend_survey(process_usage *process, const haft_store_start *start)
{
    const haft_survey *const survey = &start->resident.survey;
    int64_t *const parts = process->resident_parts;
    for (haft_resident_part part = 0; part < HAFT_RESIDENT_PARTS; part++)
        parts[part] = bounded(survey->parts[part]);
    parts[HAFT_IN_FILES] += process->peak.files - bounded(survey->sampled_files);
    parts[HAFT_IN_SHARED] += process->peak.shared - bounded(survey->sampled_shared);
    int64_t rest = process->peak_resident;
    for (haft_resident_part part = 0; part < HAFT_RESIDENT_PARTS; part++)
        rest -= parts[part] = MAX(parts[part], 0);

    /* Static data and stacks never shrink, so the survey at exit has seen all of them. */
    const bool exited = start->vitals.flags & HAFT_VITALS_EXITING;
    const bool was_filling = survey->rising == HAFT_IN_STATIC || survey->rising == HAFT_IN_STACKS;
    if (rest > 0)
        parts[was_filling && !exited ? survey->rising : HAFT_IN_OTHER] += rest;
    /* The kernel's sums are a few pages off. */
    while (rest < 0) {
        int64_t *largest = parts;
        for (haft_resident_part part = 0; part < HAFT_RESIDENT_PARTS; part++)
            largest = parts[part] > *largest ? &parts[part] : largest;
        const int64_t cut = MIN(*largest, -rest);
        *largest -= cut;
        rest += cut;
    }
}

/* A survey knows where the allocator's areas are, and the totals know how much is live. Large
 * blocks lie in mappings of their own, which a survey cannot tell from any other. */
static void take_out_heap(process_usage *process, const haft_resident *resident)
{
    int64_t *const parts = process->resident_parts;
    int64_t live = HEAP_MOST;
    if (process->has_heap)
        live = MIN(process->heap.at_peak.bytes, HEAP_MOST) + process->peak.inherited;
    const int64_t sampled =
        bounded(resident->highest_anonymous) + process->peak.files + process->peak.shared;
    if (process->has_heap && process->peak_resident - sampled < sampled / UNSEEN_SHARE)
        live = MIN(live, MAX(resident->heap_at_highest, 0));
    live -= move(parts, HAFT_IN_OTHER, HAFT_IN_HEAP, live);
    move(parts, HAFT_IN_ALLOCATOR, HAFT_IN_HEAP, live);
    if (resident->other_malloc)
        move(parts, HAFT_IN_OTHER, HAFT_IN_ALLOCATOR, HEAP_MOST);
}

/* A survey has no build ids, but the sites mostly lie in the same binaries. */
static binary *binary_at(symbolizer *symbols, const char *path)
{
    FOR_EACH (known, symbols->binaries)
        if (strcmp(known->path, path) == 0)
            return known;
    return symbolizer_binary(symbols, &(haft_frame){.module = path, .build_id = ""});
}

static void add_array(findings_file *in, process_usage *process, static_array array)
{
    FOR_EACH_AT (known, process->static_arrays) {
        if (known->name == array.name && known->module == array.module) {
            known->bytes += array.bytes;
            return;
        }
    }
    ARRAY_ADD(&in->job->memory, process->static_arrays, array);
}

/* Spreads a range's resident bytes evenly over the variables in it. */
static void name_range(findings_file *in, process_usage *process, haft_static_range range,
                       const char *path, double scale)
{
    binary *const file = binary_at(in->job->symbols, path);
    const uint64_t start = range.start * HAFT_RESIDENT_UNIT;
    const uint64_t end = start + range.size * HAFT_RESIDENT_UNIT;
    const double density = scale * MIN(range.resident, range.size) / range.size;
    uint64_t unnamed = end - start;
    const variable_list variables = binary_large_variables(file);
    FOR_EACH_AT (each, variables) {
        const uint64_t first = MAX(start, each->start), last = MIN(end, each->start + each->size);
        if (first >= last || last - first > unnamed)
            continue;
        unnamed -= last - first;
        add_array(
            in, process,
            (static_array){each->name, file->path, (int64_t)(density * (double)(last - first))});
    }
    add_array(in, process, (static_array){NULL, file->path, (int64_t)(density * (double)unnamed)});
}

static int by_falling_bytes(const void *left, const void *right)
{
    return ORDER(((const static_array *)right)->bytes, ((const static_array *)left)->bytes);
}

static void name_static_data(findings_file *in, process_usage *process, haft_survey *survey)
{
    const haft_static_range *const end = survey->statics + HAFT_STATIC_RANGES;
    double in_ranges = 0;
    for (const haft_static_range *range = survey->statics; range < end; range++)
        in_ranges += (double)(range->resident * HAFT_RESIDENT_UNIT);
    /* Pages that were only read show as present, but take no memory. And the part may have grown
     * since the survey. */
    const double in_all = (double)process->resident_parts[HAFT_IN_STATIC];
    const double scale = in_all / MAX(MAX(in_ranges, (double)survey->parts[HAFT_IN_STATIC]), 1);
    survey->paths[sizeof survey->paths - 1] = '\0';
    process->static_arrays.count = 0;
    for (const haft_static_range *range = survey->statics; range < end; range++)
        if (range->size && range->path < sizeof survey->paths && in_all >= 4 * LEAST_ARRAY)
            name_range(in, process, *range, survey->paths + range->path, scale);
    ARRAY_SORT(process->static_arrays, by_falling_bytes);
    while (process->static_arrays.count &&
           process->static_arrays.items[process->static_arrays.count - 1].bytes < LEAST_ARRAY)
        process->static_arrays.count--;
}

void resident_read(findings_file *in)
{
    haft_resident *const resident = &in->start.resident;
    process_usage *const process = usage_process(in->job, &in->identity);
    process->peak.of_host = MAX(process->peak.of_host, bounded(resident->host_peak));
    /* Of a process's two files, the other may be the one whose vitals count. */
    if (!resident->highest_anonymous || process->started_ns != in->identity.started_ns)
        return;
    process->has_parts = true;
    process->peak_resident = MIN(process->peak_resident, HEAP_MOST);
    process->peak.after_ns = (uint64_t)bounded(resident->peak_after_ns);
    process->peak.by_ns = (uint64_t)bounded(resident->peak_by_ns);
    process->peak.files = bounded(resident->highest_files);
    process->peak.shared = bounded(resident->highest_shared);
    process->peak.inherited = bounded(resident->inherited);
    extend_survey(process, &in->start);
    take_out_heap(process, resident);
    if (!in->job->usage->is_brief || usage_may_be_explained(process))
        name_static_data(in, process, &resident->survey);

    haft_survey *const survey = &resident->survey;
    process->largest_file_bytes = bounded(survey->largest_file_bytes);
    process->largest_file = arena_copy(&in->job->memory, survey->largest_file,
                                       strnlen(survey->largest_file, sizeof survey->largest_file));
}
