/* The report as one page that needs no network, and reads in full without its script. */
#ifndef HAFT_CLI_RENDER_HTML_H
#define HAFT_CLI_RENDER_HTML_H

#include "cli/report/report.h"

report_renderer render_html;

#endif
