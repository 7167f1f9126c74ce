/* A full card, and what filled the devices at their peaks, in a few lines of the text report. */
#include "cli/render/gpu_text.h"

#include "cli/render/words.h"
#include "cli/support/text.h"
#include "cli/timeline/devices.h"

enum {
    SHOWN_LINES = 5,
    SMALL_SHARE = 100, /* a line that holds less than this part of the whole is not shown */
};

/* Managed memory is listed among a device's, though some of it may lie on the host. */
static const char *kind_note(const char *kind)
{
    static const char *const kinds[] = HAFT_DEVICE_KIND_NAMES;
    return strcmp(kind, kinds[HAFT_MANAGED_MEMORY]) == 0 ? " (managed)" : "";
}

static void add_part(arena *from, text_list *out, int64_t bytes, const char *what)
{
    if (bytes)
        TEXT_ADD(from, *out, "  %10s  %s", units_bytes(from, bytes), what);
}

static void add_parts(arena *from, const device_refusal *refusal, text_list *out)
{
    add_part(from, out, refusal->own, "held by this process, most of it by");
    FOR_FIRST (line, refusal->holders, SHOWN_LINES)
        if (line.bytes >= refusal->own / SMALL_SHARE)
            TEXT_ADD(from, *out, "      %10s  %s%s", units_bytes(from, line.bytes),
                     words_line(from, line.site), kind_note(line.kind));
    add_part(from, out, refusal->pool_unused, "held unused by its pools");
    add_part(from, out, refusal->others,
             arena_format(from, "held by other processes of the job%s",
                          words_ranks(from, ": ", refusal->other_ranks, "")));
    add_part(from, out, refusal->kept_by_peers,
             "freed, but kept by a peer's mapping; the largest block was");
    if (refusal->largest_kept) {
        TEXT_ADD(from, *out, "      created at  %s, by %s",
                 words_line(from, refusal->largest_kept->site),
                 words_process(from, refusal->largest_kept->process));
        TEXT_ADD(from, *out, "      mapped at   %s, by %s",
                 words_line(from, refusal->its_mapping->site),
                 words_process(from, refusal->its_mapping->process));
    }
    add_part(from, out, refusal->rest,
             "the rest: contexts, kernels, graphs, the driver's rounding, and other programs");
}

bool gpu_add_full_card(arena *from, const report *job, text_list *out)
{
    const device_use *const device = devices_first_full(job);
    if (!device)
        return false;
    const device_refusal *const refusal = device->refusal;
    const bool is_pinned = device->number == HAFT_NO_DEVICE;
    TEXT_ADD(from, *out, "haft: %s ran out of %s: %s was refused at %s",
             words_process(from, &device->held),
             is_pinned ? "pinned memory"
                       : arena_format(from, "memory on device %d", (int)device->number),
             units_bytes(from, refusal->bytes), words_line(from, refusal->site));
    FOR_FIRST (caller, refusal->site->callers, SHOWN_LINES)
        TEXT_ADD(from, *out, "    called from   %s", words_place(from, &caller));
    if (refusal->used)
        TEXT_ADD(from, *out, "  the driver then counted %s in use, of the card's %s:",
                 units_bytes(from, refusal->used), units_bytes(from, device->capacity));
    add_parts(from, refusal, out);
    return true;
}

/* A process asks the driver only when it allocates, so another may have seen the card fuller. */
static int64_t most_used_of_card(const gpu_usage *gpu, const device_use *device)
{
    int64_t most = device->most_used;
    FOR_EACH (other, gpu->devices)
        if (devices_share_card(device, other))
            most = MAX(most, other->most_used);
    return most;
}

static void add_devices(arena *from, const gpu_usage *gpu, text_list *out)
{
    const device_use *const highest = gpu->highest;
    TEXT_ADD(from, *out, "haft: device memory peaked at %s%s", units_bytes(from, gpu->device_peak),
             gpu->device_count > 1
                 ? arena_format(from, ", summed over processes and devices; %s on device %d of %s",
                                units_bytes(from, highest->held.heap.at_peak.bytes),
                                (int)highest->number, words_process(from, &highest->held))
                 : "");
    if (highest->most_used)
        TEXT_ADD(from, *out, "  the driver counted up to %s in use, of that card's %s%s",
                 units_bytes(from, most_used_of_card(gpu, highest)),
                 units_bytes(from, highest->capacity),
                 highest->most_pool ? arena_format(from, "; PyTorch's pool took %s",
                                                   units_bytes(from, highest->most_pool))
                                    : "");
}

static void add_lines(arena *from, heap_lines lines, int64_t peak, text_list *out)
{
    FOR_FIRST (line, lines, SHOWN_LINES) {
        const int64_t bytes = line->held.at_peak.bytes;
        if (bytes > peak / SMALL_SHARE)
            TEXT_ADD(from, *out, "  %10s %3.0f%%  %s%s%s", units_bytes(from, bytes),
                     100 * (double)bytes / (double)peak, words_line(from, line->finding.site),
                     kind_note(line->finding.kind),
                     words_ranks(from, " [", line->finding.shares, "]"));
    }
}

void gpu_add_peaks(arena *from, const report *job, text_list *out)
{
    const gpu_usage *const gpu = job->gpu;
    if (gpu && gpu->device_peak) {
        add_devices(from, gpu, out);
        add_lines(from, gpu->device_lines, gpu->device_peak, out);
    }
    if (gpu && gpu->pinned_peak) {
        TEXT_ADD(from, *out, "haft: pinned memory peaked at %s",
                 units_bytes(from, gpu->pinned_peak));
        add_lines(from, gpu->pinned_lines, gpu->pinned_peak, out);
    }
}
