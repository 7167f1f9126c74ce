/* The page's charts, as SVG that stretches; their labels are HTML, so that text does not. */
#ifndef HAFT_CLI_RENDER_HTML_CHART_H
#define HAFT_CLI_RENDER_HTML_CHART_H

#include "cli/render/html_page.h"
#include "cli/timeline/timeline.h"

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

/* A curve with no axes, to fit in a table's cell. */
void html_spark(page *to, const curve *drawn);

#endif
