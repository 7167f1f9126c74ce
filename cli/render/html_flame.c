/* The heap at its peak: the lines that held it, and a flame graph with main at the top. The graph
 * is nested boxes, each as wide as its share of the one around it, so it needs no script to be
 * read, and zooming is only widening some boxes and hiding others. */
#include "cli/render/html_page.h"

#include <inttypes.h>

enum {
    SHOWN_LINES = 8,
    LEAST_SHARE = 1000, /* a frame with less than this part of the heap is left out */
    DEEPEST = 100,      /* frames next to the allocation; browsers refuse much deeper nesting */
    COLOURS = 3,
};

typedef struct flame {
    const char *name;
    const char *place; /* "" for the root and for MPI's calls */
    uint64_t bytes;
    ARRAY(struct flame *) callees;
} flame;

static flame *descend(page *to, flame *caller, const char *name, const char *place, uint64_t bytes)
{
    const uint64_t key[] = {(uintptr_t)caller, text_digest(name), text_digest(place)};
    flame *const callee = map_record(&to->memory, &to->flames, key, sizeof key, sizeof *callee);
    if (!callee->name) {
        *callee = (flame){.name = name, .place = arena_text(&to->memory, place)};
        ARRAY_ADD(&to->memory, caller->callees, callee);
    }
    callee->bytes = report_sum(callee->bytes, bytes);
    return callee;
}

static flame *descend_to_frame(page *to, flame *caller, const source_frame *frame, uint64_t bytes)
{
    char place[256];
    if (*frame->file)
        snprintf(place, sizeof place, "%s:%" PRIu32, text_base_name(frame->file), frame->line);
    else
        snprintf(place, sizeof place, "%s+0x%" PRIx64, text_base_name(frame->module),
                 frame->offset);
    return descend(to, caller, frame->function, place, bytes);
}

static void add_stack(page *to, flame *root, const source_site *site, uint64_t bytes)
{
    flame *at = root;
    at->bytes = report_sum(at->bytes, bytes);
    for (size_t index = MIN(site->callers.count, DEEPEST); index > 0; index--)
        at = descend_to_frame(to, at, &site->callers.items[index - 1], bytes);
    at = descend_to_frame(to, at, &site->at, bytes);
    if (usage_is_in_mpi(site))
        descend(to, at, site->call, "", bytes);
}

static int widest_first(const void *left_slot, const void *right_slot)
{
    const flame *left = *(flame *const *)left_slot;
    const flame *right = *(flame *const *)right_slot;
    const int order = ORDER(right->bytes, left->bytes);
    return order ? order : strcmp(left->place, right->place);
}

/* Frames of one function have one colour. */
static void put_frame(page *to, flame *frame, uint64_t of_caller, uint64_t least)
{
    if (frame->bytes < least)
        return;
    const uint64_t hash = text_digest(frame->name);
    static const char *const colours[COLOURS] = {"c1", "c3", "c4"};
    html_put(to,
             "<div style=\"width:%.2f%%\"><span class=\"%s\" data-bytes=\"%" PRIu64
             "\" title=\"%s\"><b>%s</b> %s</span>",
             (double)(int)(1e4 * (double)frame->bytes / (double)of_caller) / 100,
             *frame->place              ? colours[hash % COLOURS]
             : frame->callees.count > 0 ? "total"
                                        : "c2",
             frame->bytes, html_bytes(to, frame->bytes), html_text(to, frame->name),
             html_text(to, frame->place));
    ARRAY_SORT(frame->callees, widest_first);
    FOR_EACH (callee, frame->callees)
        put_frame(to, callee, frame->bytes, least);
    html_put(to, "</div>");
}

static void put_graph(page *to, const usage *all)
{
    flame root = {.name = "all", .place = ""};
    FOR_EACH (stack, all->stacks)
        if (stack->held.at_peak.bytes > 0)
            add_stack(to, &root, stack->site, (uint64_t)stack->held.at_peak.bytes);
    html_put(to,
             "<div class=\"card\"><div id=\"flame-tools\" hidden>"
             "<input type=\"search\" placeholder=\"Search functions and files\" "
             "aria-label=\"Search the flame graph\"><output></output></div>\n<div id=\"flame\">");
    put_frame(to, &root, root.bytes, root.bytes / LEAST_SHARE + 1);
    html_put(to, "</div>\n<p class=\"aside\" id=\"flame-status\">Callers are above what they call, "
                 "and width is bytes.</p></div>\n");
}

void html_heap(page *to)
{
    const usage *const all = to->job->usage;
    const int64_t peak = all->heap.at_peak.bytes;
    html_section(to, "heap", "The heap at its peak",
                 html_format(to, "%s%s%s.", all->sampled ? "About " : "", html_bytes(to, peak),
                             all->heaps > 1 ? ", with each process at its own peak" : ""));
    put_graph(to, all);
    html_put(to, "<div class=\"card\" id=\"peak-heap\"><h3>The lines that held most</h3>"
                 "<ol class=\"holders\">\n");
    FOR_FIRST (line, all->lines, SHOWN_LINES) {
        const source_site *const site = line->finding.site;
        const char *const who =
            html_format(to, "%s%s%s &ensp;<small>%s</small>", html_frame(to, &site->at),
                        usage_is_in_mpi(site) ? ", inside " : "",
                        usage_is_in_mpi(site) ? html_text(to, site->call) : "",
                        html_ranks(to, line->finding.shares));
        if (line->held.at_peak.bytes > 0)
            html_holder(to, who, BY_BYTES, line->held.at_peak.bytes, peak);
    }
    html_put(to, "</ol></div>\n");
}
