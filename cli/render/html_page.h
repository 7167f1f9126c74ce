/* What the parts of the page share. Every string that a user can influence goes through
 * html_text, and numbers need no escaping, so nothing else reaches the page. */
#ifndef HAFT_CLI_RENDER_HTML_PAGE_H
#define HAFT_CLI_RENDER_HTML_PAGE_H

#include "cli/render/words.h"
#include "cli/support/text.h"
#include "cli/timeline/timeline.h"

/* Of each list of findings, this many come with source lines and stacks, and the rest up to the
 * second figure with their sites only. */
#define HTML_FULL_FINDINGS 200
#define HTML_LISTED_FINDINGS 2000

/* Rows of any other list. */
#define HTML_ROWS 50

typedef struct page {
    const report *job;
    FILE *out;
    arena memory;
    ARRAY(int32_t) ranks; /* those that left a file, rising */
} page;

#define html_put(to, ...) fprintf((to)->out, __VA_ARGS__)
#define html_format(to, ...) arena_format(&(to)->memory, __VA_ARGS__)
#define html_count(to, count) units_count(&(to)->memory, (int64_t)(count))
#define html_bytes(to, bytes) units_bytes(&(to)->memory, (int64_t)(bytes))
#define html_amount(to, by, amount) words_amount(&(to)->memory, by, (int64_t)(amount))

/* @p text made safe between tags and in a quoted attribute. */
const char *html_text(page *to, const char *text);

/* "1 rank", "10,000 ranks" */
const char *html_counted(page *to, uint64_t count, const char *noun);

/* "3", or "3 to 7" */
const char *html_range(page *to, measure by, uint64_t least, uint64_t most);

/* A frame as markup: its line, then its function. */
const char *html_frame(page *to, const source_frame *frame);

/* As words_line: a line that holds memory, with its call of MPI, its label and its callers. */
const char *html_line(page *to, const source_site *site);

/* "rank 3", "all 8 ranks", "ranks 0-3, 7"; short however many there are; "" for none. */
const char *html_ranks(page *to, share_list list);

/* At most @p most runs of them: "0-9998 in steps of 2, 17 and 5 more". The filter reads this. */
const char *html_rank_runs(page *to, share_list list, size_t most);

/* Closes a section, and opens the next. */
void html_section(page *to, const char *id, const char *title, const char *lead);

/* Says that @p total less @p shown rows were left out, if any were. */
void html_left_out(page *to, size_t shown, size_t total);

/* A site's stack, if it has callers. */
void html_stack(page *to, const source_site *site, bool open);

/* A row of a list of holders: @p who is markup, and holds @p part of @p whole. */
void html_holder(page *to, const char *who, measure by, int64_t part, int64_t whole);

/* A card with the largest of @p lines, as parts of @p peak. */
void html_lines_at_peak(page *to, const char *id, const char *title, heap_lines lines,
                        int64_t peak);

/* What a finding or a growing line says of one place; with its source and stack if @p full. */
void html_clue(page *to, const report_clue *clue, bool full, bool open);

enum {
    CHART_CURVES = 6
};

typedef struct curve {
    const char *name;
    const char *style; /* a colour's class */
    bool filled;
    size_t count;
    int64_t values[SERIES_STEPS];
    int64_t last; /* where it ends, which the last step's highest value would hide */
} curve;

/* Curves that are 0 throughout are left out. */
typedef struct chart {
    const char *title; /* markup */
    measure by;
    bool over_ranks;       /* and not over time */
    uint64_t step;         /* nanoseconds or ranks */
    int64_t limit;         /* drawn as a line if it is near; 0 for none */
    const timeline *marks; /* or NULL */
    size_t count;
    curve curves[CHART_CURVES];
} chart;

void html_chart(page *to, const chart *drawn);

/* Adds a history of @p process to a curve that starts at @p origin_ns. A step has the value at its
 * end, or the peak if that falls in it. */
void html_add_history(curve *sum, uint64_t step_ns, const process_usage *process,
                      uint64_t origin_ns, const history *line, struct history_point peak);

/* A curve with no axes, to fit in a table's cell. */
void html_spark(page *to, const curve *drawn);

/* The sections. html.c calls only those that have something to show. */
void html_findings(page *to);
void html_growth(page *to);
void html_timeline(page *to);
void html_memory(page *to);
void html_devices(page *to);
void html_heap(page *to);
void html_rank_section(page *to);

#endif
