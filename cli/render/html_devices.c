/* The section on GPUs: the fullest device over time, the devices side by side, and the lines that
 * held their memory. */
#include "cli/render/html_page.h"
#include "cli/timeline/devices.h"

enum {
    TIME_STEPS = 120,
    LISTED_DEVICES = 8,
};

static const char *name_of(page *to, const device_use *device)
{
    return html_format(to, "%s, device %d",
                       html_text(to, words_process(&to->memory, &device->held)),
                       (int)device->number);
}

static void put_over_time(page *to, const device_use *device)
{
    const process_usage *const held = &device->held;
    chart *const drawn = arena_new(&to->memory, sizeof *drawn);
    *drawn = (chart){.title = name_of(to, device),
                     .by = BY_BYTES,
                     .step = usage_lifetime_ns(held) / TIME_STEPS + 1,
                     .limit = device->capacity,
                     .count = 1};
    drawn->curves[0] = (curve){"held", "c1", true, TIME_STEPS, {0}, held->heap.live.bytes};
    html_add_history(drawn->curves, drawn->step, held, held->started_ns, &held->heap_history,
                     (struct history_point){held->peak_ns, held->heap.at_peak.bytes});
    html_chart(to, drawn);
}

static int highest_first(const void *left, const void *right)
{
    return ORDER((*(device_use *const *)right)->held.heap.at_peak.bytes,
                 (*(device_use *const *)left)->held.heap.at_peak.bytes);
}

static void put_table(page *to, const gpu_usage *gpu)
{
    ARRAY(const device_use *) sorted = {0};
    FOR_EACH (device, gpu->devices)
        if (device->number != HAFT_NO_DEVICE)
            ARRAY_ADD(&to->memory, sorted, device);
    ARRAY_SORT(sorted, highest_first);
    html_put(to, "<table id=\"device-peaks\"><thead><tr><th>Process</th><th class=\"n\">Peak</th>"
                 "<th class=\"n\">In use on the card, at most</th><th class=\"n\">Capacity</th>"
                 "</tr></thead><tbody>\n");
    FOR_FIRST (device, sorted, LISTED_DEVICES)
        html_put(to,
                 "<tr><td>%s</td><td class=\"n\">%s</td><td class=\"n\">%s</td>"
                 "<td class=\"n\">%s</td></tr>\n",
                 name_of(to, device), html_bytes(to, device->held.heap.at_peak.bytes),
                 device->most_used ? html_bytes(to, device->most_used) : "unknown",
                 device->capacity ? html_bytes(to, device->capacity) : "unknown");
    html_put(to, "</tbody></table>\n");
    html_left_out(to, LISTED_DEVICES, sorted.count);
}

void html_devices(page *to)
{
    const gpu_usage *const gpu = to->job->gpu;
    const device_use *const full = devices_first_full(to->job);
    html_section(to, "devices", "Devices",
                 "What is in use on a card is the driver&#39;s figure. It includes contexts, "
                 "kernels, and other processes.");
    if (gpu->highest) {
        html_put(to, "<div class=\"card\">\n");
        put_over_time(to, full && full->number != HAFT_NO_DEVICE ? full : gpu->highest);
        put_table(to, gpu);
        html_put(to, "</div>\n");
    }
    if (gpu->device_peak)
        html_lines_at_peak(to, "peak-device", "The lines that held most on the devices",
                           gpu->device_lines, gpu->device_peak);
    if (gpu->pinned_peak)
        html_lines_at_peak(to, "peak-pinned", "The lines that held most pinned memory",
                           gpu->pinned_lines, gpu->pinned_peak);
}
