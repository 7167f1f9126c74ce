/* The page's charts, as SVG that stretches; their labels are HTML, so that text does not. */
#ifndef HAFT_CLI_RENDER_HTML_CHART_H
#define HAFT_CLI_RENDER_HTML_CHART_H

#include "cli/render/html_page.h"
#include "cli/timeline/timeline.h"

/* The first kinds have a line and a colour of their own. */
#define CHART_KINDS 5

/* All that is live, and its largest kinds, over the whole job. */
void html_chart(page *to, measure by);

/* One kind's objects, in a table's cell. */
void html_kind_spark(page *to, const timeline_kind *kind, size_t colour);

/* The floors of a site that grew. */
void html_growth_spark(page *to, const timeline_source *source);

#endif
