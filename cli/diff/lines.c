/* The lines that rose and fell between two runs. Lines are paired as a baseline's findings are, so
 * they may have moved. Under a line that allocates for several callers or labels, those follow. */
#include "cli/diff/diff.h"

#include "cli/render/words.h"
#include "cli/report/baseline.h"
#include "cli/support/text.h"

#include <inttypes.h>

enum {
    SHOWN_LINES = 15, /* of those that rose, and of those that fell */
    SHOWN_CALLERS = 5,
    SMALL_SHARE = 100, /* a change of less than this part of the largest is only summed */
};

enum {
    OLD,
    NEW,
    SIDES
};

typedef struct change {
    int64_t bytes[SIDES];
    const report_finding *lines[SIDES]; /* NULL in a run that lacks it */
    const report_finding *shown;        /* the new one, unless it is gone */
    const run_entry *entry;             /* for a part of a line, the entry that names it */
} change;

typedef ARRAY(change) change_list;

const char *change_text(arena *memory, int64_t bytes)
{
    return arena_format(memory, "%s%s", bytes > 0 ? "+" : "", units_bytes(memory, bytes));
}

static int64_t rise_of(const change *each)
{
    return each->bytes[NEW] - each->bytes[OLD];
}

static int largest_first(const void *left, const void *right)
{
    return ORDER(imaxabs(rise_of(right)), imaxabs(rise_of(left)))
               ?: ORDER(((const change *)right)->bytes[NEW], ((const change *)left)->bytes[NEW]);
}

static void add_row(arena *memory, text_list *rows, const change *each, const char *what)
{
    TEXT_ADD(memory, *rows, "  %10s %10s %10s  %s", units_bytes(memory, each->bytes[OLD]),
             units_bytes(memory, each->bytes[NEW]), change_text(memory, rise_of(each)), what);
}

/* A part is known by its label and its caller's function, which stay the same when lines move. */
static change *part_of(arena *memory, map *parts, const char *label, const source_frame *caller)
{
    const uint64_t key[] = {text_digest(label), !caller             ? 0
                                                : *caller->function ? text_digest(caller->function)
                                                                    : caller->offset};
    return map_record(memory, parts, key, sizeof key, sizeof(change));
}

/* A caller or a label that either run names is a part. An entry that names no caller has nearly
 * all its bytes from one stack, and goes to a caller in that. */
static change_list parts_of(arena *memory, run_figures *const runs[SIDES], const change *line)
{
    map by_name = {0};
    ARRAY(change *) named = {0};
    for (int side = NEW; side >= OLD; side--) {
        FOR_EACH_AT (entry, runs[side]->entries) {
            if (entry->line != line->lines[side] || !(entry->via || *entry->label))
                continue;
            change *const part = part_of(memory, &by_name, entry->label, entry->via);
            if (!part->entry)
                ARRAY_ADD(memory, named, part);
            part->entry = part->entry ?: entry;
        }
    }
    for (int side = OLD; side <= NEW; side++) {
        FOR_EACH_AT (entry, runs[side]->entries) {
            if (entry->line != line->lines[side])
                continue;
            change *part = part_of(memory, &by_name, entry->label, entry->via);
            FOR_EACH_AT (caller, entry->callers)
                part = part->entry ? part : part_of(memory, &by_name, entry->label, caller);
            report_add_to(&part->bytes[side], entry->bytes);
        }
    }
    change_list parts = {0};
    FOR_EACH (part, named)
        ARRAY_ADD(memory, parts, *part);
    ARRAY_SORT(parts, largest_first);
    return parts;
}

/* A caller that a run does not name may still have a part in what that run sums as other callers.
 */
static bool may_be_unnamed(const run_figures *run, const report_finding *line)
{
    FOR_EACH_AT (entry, run->entries)
        if (entry->line == line && entry->is_remainder && !entry->via)
            return true;
    return false;
}

static void add_parts(arena *memory, text_list *rows, run_figures *const runs[SIDES],
                      const change *line)
{
    const change_list parts = parts_of(memory, runs, line);
    FOR_FIRST (part, parts, SHOWN_CALLERS) {
        if (imaxabs(rise_of(&part)) <= imaxabs(rise_of(line)) / SMALL_SHARE)
            break;
        const char *text =
            *part.entry->label ? arena_format(memory, " \"%s\"", part.entry->label) : "";
        if (part.entry->via)
            text = arena_format(memory, "%s from %s", text, words_place(memory, part.entry->via));
        for (int side = OLD; side <= NEW; side++)
            if (!part.bytes[side] && may_be_unnamed(runs[side], line->lines[side]))
                text = arena_format(memory, "%s (or a little, among other callers)", text);
        add_row(memory, rows, &part, arena_format(memory, " %s", text));
    }
}

static const char *line_text(arena *memory, const change *line)
{
    const report_finding *const old = line->lines[OLD];
    const report_finding *const new = line->lines[NEW];
    const report_finding *const shown = line->shown;
    const uint32_t former =
        old && new && old->site->at.line != new->site->at.line ? old->site->at.line : 0;
    const bool is_plain = strcmp(shown->kind, "memory") == 0;
    return arena_format(memory, "%s%s%s%s", is_plain ? "" : shown->kind, is_plain ? "" : ": ",
                        words_line(memory, shown->site),
                        !old     ? " (new)"
                        : !new   ? " (gone)"
                        : former ? arena_format(memory, " (was line %" PRIu32 ")", former)
                                 : "");
}

/* The lines whose change has this @p sign. */
static void add_lines(arena *memory, text_list *rows, run_figures *const runs[SIDES],
                      change_list lines, int sign)
{
    change rest = {0};
    size_t count = 0;
    size_t shown = 0;
    FOR_EACH_AT (line, lines) {
        if (ORDER(rise_of(line), 0) != sign)
            continue;
        if (count++ == 0)
            TEXT_ADD(memory, *rows, "Lines that %s:", sign > 0 ? "rose" : "fell");
        if (shown < SHOWN_LINES &&
            imaxabs(rise_of(line)) >= imaxabs(rise_of(lines.items)) / SMALL_SHARE) {
            shown++;
            add_row(memory, rows, line, line_text(memory, line));
            if (runs[OLD]->names_callers && runs[NEW]->names_callers)
                add_parts(memory, rows, runs, line);
        } else {
            report_add_to(&rest.bytes[OLD], line->bytes[OLD]);
            report_add_to(&rest.bytes[NEW], line->bytes[NEW]);
        }
    }
    if (count > shown)
        add_row(memory, rows, &rest,
                arena_format(memory, "%zu line%s with less change", count - shown,
                             count - shown == 1 ? "" : "s"));
}

/* Frames of a program that is stripped or was rebuilt have no names to go by. There a line that
 * holds just as much as one in the other run is taken to be that one. */
static void pair_nameless(arena *memory, finding_list nameless, finding_list others)
{
    map by_bytes = {0};
    FOR_EACH (line, nameless)
        if (!line->partner && !line->site->at.line) {
            finding_list *const alike =
                map_record(memory, &by_bytes, &line->bytes, sizeof line->bytes, sizeof *alike);
            ARRAY_ADD(memory, *alike, line);
        }
    FOR_EACH (line, others) {
        finding_list *const alike = map_find(&by_bytes, &line->bytes, sizeof line->bytes);
        if (!line->partner && alike && alike->count) {
            line->partner = alike->items[--alike->count];
            line->partner->partner = line;
        }
    }
}

void lines_compare(arena *memory, run_figures *old, run_figures *new, text_list *rows)
{
    baseline_pair(old->lines, new->lines);
    pair_nameless(memory, old->lines, new->lines);
    pair_nameless(memory, new->lines, old->lines);
    change_list lines = {0};
    FOR_EACH (line, new->lines)
        ARRAY_ADD(memory, lines,
                  (change){.bytes = {line->partner ? (int64_t)line->partner->bytes : 0,
                                     (int64_t)line->bytes},
                           .lines = {line->partner, line},
                           .shown = line});
    FOR_EACH (line, old->lines)
        if (!line->partner)
            ARRAY_ADD(
                memory, lines,
                (change){.bytes = {(int64_t)line->bytes, 0}, .lines = {line, NULL}, .shown = line});
    ARRAY_SORT(lines, largest_first);
    run_figures *const runs[SIDES] = {old, new};
    if (lines.count && rise_of(lines.items) == 0)
        TEXT_ADD(memory, *rows, "No line changed.");
    add_lines(memory, rows, runs, lines, 1);
    add_lines(memory, rows, runs, lines, -1);
}
