/* The heap in pprof's format. */
#ifndef HAFT_CLI_RENDER_PPROF_H
#define HAFT_CLI_RENDER_PPROF_H

#include "cli/report/report.h"

/* The report must have been loaded with its usage's `keeps_shares` set. */
report_renderer render_pprof;

#endif
