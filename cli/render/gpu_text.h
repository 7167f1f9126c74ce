/* The lines of the text report on GPUs. */
#ifndef HAFT_CLI_RENDER_GPU_TEXT_H
#define HAFT_CLI_RENDER_GPU_TEXT_H

#include "cli/report/report.h"

/* Explains the first refusal of a device's that ended a process. Returns whether there was one. */
bool gpu_add_full_card(arena *from, const report *job, text_list *out);

/* The peaks of device and pinned memory, by line. */
void gpu_add_peaks(arena *from, const report *job, text_list *out);

#endif
