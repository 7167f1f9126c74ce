/* The heap at its peak: the lines that held it, and a flame graph with main at the top.
 *
 * The graph is written twice. Its wide frames are nested boxes, which need no script. And all of it
 * is data, from which page/flame.js draws any part and sums what a search finds. */
#include "cli/render/html_page.h"

#include <inttypes.h>

enum {
    SHOWN_LINES = 12,
    LEAST_LISTED_SHARE = 1000,
    LEAST_SHARE = 300,    /* a frame with less than this part of the heap is not drawn at first */
    LABELLED_WIDTHS = 8,  /* and one needs this many times as much to show its name */
    DEEPEST = 200,        /* browsers refuse much deeper nesting of markup */
    WHOLE_STACKS = 30000, /* the largest; of the rest only the allocating line is kept */
};

/* A function and a place in it, or one of the graph's own remarks. */
typedef struct label {
    const char *style;
    const char *markup;
    size_t number;
} label;

typedef struct flame {
    const label *label;
    uint64_t bytes;
    uint64_t own_bytes; /* of the stacks that end here */
    ARRAY(struct flame *) callees;
} flame;

typedef struct graph {
    page *to;
    flame root;
    uint64_t cut_bytes;
    ARRAY(label *) labels;
    map labels_by_text;
    map flames; /* by caller and label */
} graph;

static const label *label_of(graph *all, const char *style, const char *name, const char *place)
{
    page *const to = all->to;
    const uint64_t key[] = {text_digest(name), text_digest(place)};
    label *const found =
        map_record(&to->memory, &all->labels_by_text, key, sizeof key, sizeof *found);
    if (!found->style) {
        *found = (label){style,
                         html_format(to, "<b>%s</b> %s", html_text(to, name), html_text(to, place)),
                         all->labels.count};
        ARRAY_ADD(&to->memory, all->labels, found);
    }
    return found;
}

/* Frames of one function have one colour. */
static const label *label_of_frame(graph *all, const source_frame *frame)
{
    static const char *const colours[] = {"c1", "c3", "c4"};
    char place[256];
    if (*frame->file)
        snprintf(place, sizeof place, "%s:%" PRIu32, text_base_name(frame->file), frame->line);
    else
        snprintf(place, sizeof place, "%s+0x%" PRIx64, text_base_name(frame->module),
                 frame->offset);
    return label_of(all, colours[text_digest(frame->function) % COUNT_OF(colours)], frame->function,
                    *frame->file || frame->offset ? place : "an unknown place");
}

static flame *descend(graph *all, flame *caller, const label *name, uint64_t bytes)
{
    const void *const key[] = {caller, name};
    flame *const callee =
        map_record(&all->to->memory, &all->flames, key, sizeof key, sizeof *callee);
    if (!callee->label)
        ARRAY_ADD(&all->to->memory, caller->callees, callee);
    callee->label = name;
    callee->bytes = report_sum(callee->bytes, bytes);
    return callee;
}

static void add_stack(graph *all, const heap_stack *stack, bool is_small)
{
    const source_site *const site = stack->site;
    const uint64_t bytes = (uint64_t)stack->held.at_peak.bytes;
    flame *at = &all->root;
    at->bytes = report_sum(at->bytes, bytes);
    if (is_small) {
        at = descend(all, at, label_of(all, "cut", "small stacks,", "callers left out"), bytes);
    } else if (site->frames.count && !frames_are_whole(site->frames)) {
        at = descend(all, at, label_of(all, "cut", "cut stacks,", "outer callers not recorded"),
                     bytes);
        all->cut_bytes = at->bytes;
    }
    for (size_t index = is_small ? 0 : site->callers.count; index > 0; index--)
        at = descend(all, at, label_of_frame(all, &site->callers.items[index - 1]), bytes);
    if (site->frames.count || !*site->label)
        at = descend(all, at, label_of_frame(all, &site->at), bytes);
    if (*site->label)
        at = descend(all, at, label_of(all, "c2", site->label, ""), bytes);
    if (usage_is_in_call(site))
        at = descend(all, at, label_of(all, "c2", site->call, ""), bytes);
    at->own_bytes = report_sum(at->own_bytes, bytes);
}

static int largest_first(const void *left, const void *right)
{
    return ORDER((*(heap_stack *const *)right)->held.at_peak.bytes,
                 (*(heap_stack *const *)left)->held.at_peak.bytes);
}

static int widest_first(const void *left_slot, const void *right_slot)
{
    const flame *left = *(flame *const *)left_slot;
    const flame *right = *(flame *const *)right_slot;
    return ORDER(right->bytes, left->bytes) ?: strcmp(left->label->markup, right->label->markup);
}

/* Three numbers for a frame, and then the same for each of its callees, which this sorts. */
static void put_data(page *to, flame *frame)
{
    html_put(to, "%zu %" PRIu64 " %zu ", frame->label->number, frame->own_bytes,
             frame->callees.count);
    ARRAY_SORT(frame->callees, widest_first);
    FOR_EACH (callee, frame->callees)
        put_data(to, callee);
}

static void put_boxes(page *to, const flame *frame, uint64_t of_caller, uint64_t least, int depth)
{
    html_put(to, "<div%s style=\"width:%.2f%%\"><span class=\"%s\" title=\"%s\">%s</span>",
             frame->bytes / LABELLED_WIDTHS < least ? " class=\"thin\"" : "",
             (double)(int)(1e4 * (double)frame->bytes / (double)of_caller) / 100,
             frame->label->style, html_bytes(to, frame->bytes), frame->label->markup);
    flame narrow = {.label = &(label){.style = "total", .markup = "narrow frames"}};
    FOR_EACH (callee, frame->callees) {
        if (callee->bytes >= least && depth < DEEPEST)
            put_boxes(to, callee, frame->bytes, least, depth + 1);
        else
            narrow.bytes = report_sum(narrow.bytes, callee->bytes);
    }
    if (narrow.bytes)
        put_boxes(to, &narrow, frame->bytes, least, depth + 1);
    html_put(to, "</div>");
}

static void put_graph(page *to, const usage *heap)
{
    graph all = {.to = to};
    all.root.label = label_of(&all, "total", "all", "");
    ARRAY(heap_stack *) stacks = {0};
    FOR_EACH (stack, heap->stacks)
        if (stack->held.at_peak.bytes > 0)
            ARRAY_ADD(&to->memory, stacks, stack);
    ARRAY_SORT(stacks, largest_first);
    for (size_t index = 0; index < stacks.count; index++)
        add_stack(&all, stacks.items[index], index >= WHOLE_STACKS);

    html_put(to, "<div class=\"card\" id=\"flame-card\"><template data-tree=\"");
    put_data(to, &all.root);
    html_put(to, "\">\n");
    FOR_EACH (each, all.labels)
        html_put(to, "<span class=\"%s\">%s</span>\n", each->style, each->markup);
    html_put(to,
             "</template><div id=\"flame-bar\"><div id=\"flame-tools\" hidden>"
             "<input type=\"search\" placeholder=\"Search functions and files\" "
             "aria-label=\"Search the flame graph\">"
             "<button name=\"previous\">Previous</button><button name=\"next\">Next match</button>"
             "<button name=\"back\">Back</button><button name=\"whole\">Whole graph</button>"
             "<button name=\"invert\">Allocations on top</button>"
             "<output aria-live=\"polite\"></output></div>\n"
             "<p class=\"aside\" id=\"flame-status\">Width is bytes.</p></div><div id=\"flame\">");
    put_boxes(to, &all.root, all.root.bytes, all.root.bytes / LEAST_SHARE, 0);
    html_put(to, "</div>\n");
    if (all.cut_bytes)
        html_put(
            to,
            "<p class=\"aside\" id=\"flame-cuts\">The stacks of %s are cut, so their outer callers "
            "seem to hold less "
            "than they do. A run with <code>HAFT_STACK_DEPTH=64</code> records more frames.</p>\n",
            html_bytes(to, all.cut_bytes));
    html_put(to, "</div>\n");
}

void html_lines_at_peak(page *to, const char *id, const char *title, heap_lines lines, int64_t peak)
{
    html_put(to, "<div class=\"card\" id=\"%s\"><h3>%s</h3><ol class=\"holders\">\n", id, title);
    int64_t rest = peak;
    FOR_FIRST (line, lines, SHOWN_LINES) {
        const int64_t bytes = line->held.at_peak.bytes;
        if (bytes <= peak / LEAST_LISTED_SHARE)
            break;
        html_holder(to,
                    html_format(to, "%s &ensp;<small>%s</small>", html_line(to, line->finding.site),
                                html_ranks(to, line->finding.shares)),
                    BY_BYTES, bytes, peak);
        rest -= MIN(bytes, rest);
    }
    if (rest > 0)
        html_holder(to, "<small>all other lines</small>", BY_BYTES, rest, peak);
    html_put(to, "</ol></div>\n");
}

void html_heap(page *to)
{
    const usage *const all = to->job->usage;
    const int64_t peak = all->heap.at_peak.bytes;
    html_section(to, "heap", "The heap at its peak",
                 html_format(to, "%s%s%s.", all->sampled ? "About " : "", html_bytes(to, peak),
                             all->heaps > 1 ? ", with each process at its own peak" : ""));
    html_lines_at_peak(to, "peak-heap", "The lines that held most", all->lines, peak);
    put_graph(to, all);
}
