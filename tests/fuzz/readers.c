/* Each reader of the command behind one signature. No binary or source that the bytes name is
 * opened. */
#include "tests/fuzz/readers.h"

#include "cli/load/load.h"
#include "cli/load/readers.h"
#include "cli/load/run_record.h"
#include "cli/render/render.h"
#include "cli/report/baseline.h"
#include "cli/support/json.h"
#include "cli/support/text.h"
#include "cli/timeline/devices.h"
#include "cli/timeline/usage.h"

static void require(bool holds)
{
    if (!holds)
        abort();
}

/* Something for rules and baselines to work on. */
static void add_sample(report *job)
{
    const source_frame frame = {.file = "solver.c",
                                .path = "/src/solver.c",
                                .function = "setup",
                                .module = "/lib/libsolver.so.1",
                                .line = 41};
    report_add_created(job, 0, symbolizer_site_from(job->symbols, &frame, 1),
                       (report_finding){.kind = "comm", .count = 1});
}

static reading close_and_count(report *job, bool complained)
{
    report_close(job);
    usage_close(job);
    devices_close(job);
    reading result = {.complained = complained};
    for (size_t index = 0; index < job->findings.count; index++)
        result.count = report_sum(result.count, job->findings.items[index]->count);
    return result;
}

static reading read_findings(report *job, const char *bytes, size_t size)
{
    findings_file file;
    return close_and_count(job, findings_identify(bytes, size, STATE_ENDED, &file) ||
                                    findings_read(job, &file));
}

static reading read_memcheck(report *job, const char *bytes, size_t size)
{
    run_set any = {0};
    runs_choose(&any);
    memcheck_file file = {.runs = &any};
    const bool complained =
        memcheck_read(job, arena_copy(&any.memory, bytes, size), size, &file) || file.cut_short;
    arena_free(&any.memory);
    return close_and_count(job, complained);
}

static reading read_record(report *job, const char *bytes, size_t size)
{
    run_record record = {0};
    const bool complained = record_parse(&job->memory, bytes, size, &record) || !record.ended;
    /* A rerun removes these. */
    FOR_EACH (name, record.files)
        require(!strchr(name, '/'));
    return (reading){complained, record.files.count};
}

static reading read_suppressions(report *job, const char *bytes, size_t size)
{
    suppress_parse(&job->suppressions, "rules", arena_copy(&job->memory, bytes, size),
                   &job->errors);
    add_sample(job);
    report_close(job);
    return (reading){job->errors.count > 0, job->suppressions.count};
}

static reading read_baseline(report *job, const char *bytes, size_t size)
{
    baseline *earlier = baseline_parse(job, "baseline", bytes, size);
    add_sample(job);
    report_close(job);
    baseline_compare(earlier, job);
    return (reading){!earlier, job->known.count + job->fixed};
}

static void check_json(const char *text)
{
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    require(root != NULL);
    json_decref(root);
}

static void check_rules(const char *text)
{
    report *scratch = report_new(NULL);
    suppress_parse(&scratch->suppressions, "written", text, &scratch->errors);
    require(!scratch->errors.count);
    report_free(scratch);
}

static void render_all(const report *job)
{
    static const struct {
        report_renderer *render;
        void (*check)(const char *text);
    } formats[] = {{render_text, NULL},
                   {render_json, check_json},
                   {render_sarif, check_json},
                   {render_suppressions, check_rules}};
    for (size_t row = 0; row < COUNT_OF(formats); row++) {
        char *text;
        size_t size;
        FILE *out = open_memstream(&text, &size);
        formats[row].render(job, out);
        fclose(out);
        for (const char *at = text; at < text + size;) {
            const size_t length = *at == '\n' ? 1 : haft_text_plain_length(at);
            require(length > 0);
            at += length;
        }
        if (formats[row].check)
            formats[row].check(text);
        free(text);
    }
}

reading read_and_render(const char *format, const void *bytes, size_t size)
{
    static const struct {
        const char *format;
        reading (*read)(report *job, const char *bytes, size_t size);
    } readers[] = {{"findings", read_findings},
                   {"memcheck", read_memcheck},
                   {"record", read_record},
                   {"suppressions", read_suppressions},
                   {"baseline", read_baseline}};
    size_t row = 0;
    while (strcmp(readers[row].format, format) != 0)
        require(++row < COUNT_OF(readers));
    json_use_command_memory();
    report *job = report_new(NULL);
    job->symbols->keeps_raw = true;
    const reading result = readers[row].read(job, bytes, size);
    render_all(job);
    report_free(job);
    return result;
}
