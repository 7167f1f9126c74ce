/* What haft top shows, as rows of text. A terminal gets them live, and anything else once. */
#ifndef HAFT_CLI_TOP_FRAME_H
#define HAFT_CLI_TOP_FRAME_H

#include "cli/timeline/usage.h"

typedef enum top_table {
    TOP_RANKS,
    TOP_LINES,
    TOP_TABLES
} top_table;

typedef enum row_style {
    ROW_PLAIN,
    ROW_TITLE,
    ROW_ALERT,
    ROW_HEADING,
    ROW_CHOSEN,
} row_style;

typedef struct top_row {
    row_style style;
    const char *text; /* safe for a terminal, but of any length */
} top_row;

/* One reading of the folder, in the order in which it is shown. */
typedef struct top_view {
    const report *job;
    arena memory;
    bool by_rate; /* and not by memory */
    ARRAY(const process_usage *) ranks;
    ARRAY(struct top_line) lines;
    size_t chosen[TOP_TABLES];
    top_table active;   /* TOP_TABLES for none */
    bool shows_details; /* of the chosen row, in place of the tables */
} top_view;

typedef struct top_frame {
    ARRAY(top_row) rows;
    arena memory;
} top_frame;

/* Shows @p job from now on, or sorts it anew. The chosen line and rank stay chosen, so the report
 * that was shown before must still be there. */
void top_show(top_view *view, const report *job);

size_t top_row_count(const top_view *view, top_table table);

/* At most @p height rows. The work follows the height, and not the size of the job. */
top_frame top_draw(const top_view *view, size_t height);

/* Shows @p folder live until the user leaves, and exits. Returns only if the terminal is of an
 * unknown type. The sites are named by the symbolizer of @p first. This is NULL except in haft-top,
 * which is the command linked with ncurses, so that haft run need not load that library. */
__attribute__((weak)) void top_screen(const report *first, const char *folder);

#endif
