/* Growth and the peak, in a few lines of the text report. */
#include "cli/render/timeline_report.h"

#include "cli/support/text.h"
#include "cli/support/units.h"
#include "cli/timeline/timeline.h"

#include <string.h>

enum {
    SHOWN_GROWTH = 20,
    SHOWN_HOLDERS = 3,
    RANKS_WIDTH = 60,
};

static void print_line(FILE *out, const char *text)
{
    text_print(out, text);
    fputc('\n', out);
}

static const char *place_of(arena *from, const source_frame *frame)
{
    const char *const text = report_frame_text(from, frame);
    return *text ? text : "an unknown place";
}

static const char *level_text(arena *from, level amount)
{
    return arena_format(from, "%s object%s%s%s", units_count(from, amount.objects),
                        haft_plural((uint64_t)amount.objects), amount.bytes ? ", " : "",
                        amount.bytes ? units_bytes(from, amount.bytes) : "");
}

static void print_growth(arena *from, const timeline_source *source, FILE *out)
{
    const report_finding *const growth = &source->growth;
    const char *ranks = report_ranks_text(from, growth);
    if (strlen(ranks) > RANKS_WIDTH)
        ranks = arena_format(from, "[%zu ranks]", growth->shares.count);
    else if (*ranks)
        ranks = arena_format(from, "[rank%s %s]", strpbrk(ranks, ",-") ? "s" : "", ranks);
    print_line(
        out, arena_format(from, "haft%s: growth of %s from %s to %s; %s live at the end", ranks,
                          growth->kind, units_count(from, (int64_t)source->grew_from),
                          level_text(from, (level){(int64_t)growth->count, (int64_t)growth->bytes}),
                          units_count(from, (int64_t)source->grew_final)));
    const source_site *const site = growth->site;
    print_line(out, arena_format(from, "  created at      %s", place_of(from, &site->at)));
    for (size_t index = site->first_caller; index < report_stack_end(site); index++)
        print_line(
            out, arena_format(from, "    called from   %s", place_of(from, &site->frames[index])));
}

void timeline_print(const report *job, FILE *out)
{
    const timeline *const line = job->timeline;
    if (!line || line->allocations == 0)
        return;
    arena from = {0};
    for (size_t index = 0; index < line->growth.count && index < SHOWN_GROWTH; index++)
        print_growth(&from, line->growth.items[index], out);
    if (line->growth.count > SHOWN_GROWTH)
        fprintf(out, "haft: and growth at %zu more lines; --format json lists all\n",
                line->growth.count - SHOWN_GROWTH);

    fprintf(out, "haft: a peak of %s%s; %s at the end\n", level_text(&from, line->peak),
            line->logs.count > 1 ? arena_format(&from, ", summed over %zu logs", line->logs.count)
                                 : "",
            level_text(&from, line->line.now));
    /* MPI's objects have no size, so a job's bytes may all be in one or two sites. */
    const measure by = line->holders[BY_BYTES].count >= SHOWN_HOLDERS ? BY_BYTES : BY_OBJECTS;
    for (size_t index = 0; index < line->holders[by].count && index < SHOWN_HOLDERS; index++) {
        const timeline_source *const source = line->holders[by].items[index];
        print_line(out, arena_format(&from, "  %s: %s, from %s", source->kind->name,
                                     level_text(&from, source->at_peak[by]),
                                     place_of(&from, &source->site->at)));
    }
    arena_free(&from);
}
