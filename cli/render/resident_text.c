/* Parts are listed largest first, each with the names that haft knows within it. */
#include "cli/render/resident_text.h"

#include "cli/render/words.h"
#include "cli/support/text.h"
#include "cli/timeline/resident.h"

enum {
    SHOWN_CALLERS = 6,
    SHOWN_ARRAYS = 5,
    SHOWN_WINDOWS = 3,
    SMALL_SHARE = 100, /* what holds less than this part of the peak is not shown */
};

static void add_detail(arena *from, int64_t bytes, const char *what, text_list *out)
{
    TEXT_ADD(from, *out, "  %10s       %10s  %s", "", units_bytes(from, bytes), what);
}

static void add_details(arena *from, const usage *all, haft_resident_part part, text_list *out)
{
    const process_usage *const process = all->highest_resident;
    const int64_t least = process->peak_resident / SMALL_SHARE;
    if (part == HAFT_IN_STATIC) {
        FOR_FIRST (array, process->static_arrays, SHOWN_ARRAYS)
            if (array.bytes > least)
                add_detail(from, array.bytes,
                           arena_format(from, "%s in %s",
                                        array.name ?: "small or unnamed variables",
                                        text_base_name(array.module)),
                           out);
    }
    if (part == HAFT_IN_FILES && process->largest_file_bytes > process->peak_resident / 10)
        add_detail(from, process->largest_file_bytes, process->largest_file, out);
    /* A window counts for one process of its host, which need not be this one. */
    FOR_FIRST (line, all->shared_lines, SHOWN_WINDOWS) {
        const int64_t bytes = line->bytes / (int64_t)all->hosts.count;
        if (part == HAFT_IN_SHARED && bytes > least)
            add_detail(from, bytes,
                       arena_format(from, "%s, for the whole host", words_line(from, line->site)),
                       out);
    }
}

static void add_parts(arena *from, const usage *all, text_list *out)
{
    const process_usage *const process = all->highest_resident;
    int64_t parts[HAFT_RESIDENT_PARTS];
    memcpy(parts, process->resident_parts, sizeof parts);
    for (;;) {
        haft_resident_part largest = 0;
        for (haft_resident_part part = 0; part < HAFT_RESIDENT_PARTS; part++)
            largest = parts[part] > parts[largest] ? part : largest;
        if (parts[largest] <= process->peak_resident / SMALL_SHARE)
            return;
        TEXT_ADD(from, *out, "  %10s %3.0f%%  %s", units_bytes(from, parts[largest]),
                 100 * (double)parts[largest] / (double)process->peak_resident,
                 resident_part_words[largest]);
        add_details(from, all, largest, out);
        parts[largest] = 0;
    }
}

void resident_add_refused_place(arena *from, const process_usage *process, text_list *out)
{
    const source_site *const site = process->refused.site;
    if (!site)
        return;
    TEXT_ADD(from, *out, "  refused at      %s", words_line(from, site));
    FOR_FIRST (caller, site->callers, SHOWN_CALLERS)
        TEXT_ADD(from, *out, "    called from   %s", words_place(from, &caller));
}

void resident_add_lines(arena *from, const usage *all, text_list *out)
{
    if (!all->heaps || !all->highest_resident)
        return;
    TEXT_ADD(from, *out, "haft: %s", words_scheduler(from, all));
    add_parts(from, all, out);
    const process_usage *const blamed = usage_first_to_blame(all);
    if (blamed && usage_is_out_of_memory(blamed) &&
        strcmp(blamed->refused.kind ?: "", "memory") == 0 &&
        blamed->refused.bytes > blamed->peak_resident / SMALL_SHARE &&
        blamed->refused.bytes < INT64_MAX)
        TEXT_ADD(from, *out, "  and %s more for the allocation that was refused",
                 units_bytes(from, blamed->refused.bytes));
    FOR_EACH (process, all->processes) {
        if (!process->refused.bytes || usage_is_out_of_memory(process))
            continue;
        TEXT_ADD(from, *out, "haft: %s was refused %s, and went on with another block",
                 words_process(from, process), units_bytes(from, process->refused.bytes));
        resident_add_refused_place(from, process, out);
        return;
    }
}
