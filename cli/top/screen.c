/* haft top on a terminal. A second thread reads the folder, so that keys are answered at once
 * however large the job is. It shares only the symbolizer with this one, whose sites never change
 * once they are made. */
#include "base/io.h"
#include "cli/load/load.h"
#include "cli/support/text.h"
#include "cli/top/frame.h"

#include <curses.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum {
    KEY_WAIT_MILLISECONDS = 100,
    ESCAPE_WAIT_MILLISECONDS = 50,
    /* The pause after a reading is a second, and this many times what the reading took. So a large
     * job's file system is mostly left to the job. */
    PAUSE_FACTOR = 3,
    ESCAPE = 27,
};

typedef struct source {
    const report *first;
    const char *folder;
    report *_Atomic latest; /* NULL once it has been taken */
} source;

static void *keep_reading(void *context)
{
    source *const from = context;
    /* Signals are for ncurses, in the other thread. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    for (;;) {
        const uint64_t began_ns = haft_nanoseconds(CLOCK_MONOTONIC);
        report *const job = report_new(from->first);
        load_job(job, from->folder, true);
        report *const unseen = atomic_exchange(&from->latest, job);
        if (unseen)
            report_free(unseen);
        sleep(1 + (unsigned)(PAUSE_FACTOR * (haft_nanoseconds(CLOCK_MONOTONIC) - began_ns) /
                             SECOND_NS));
    }
    return NULL;
}

/* Inserted text is cut at the edge, where added text would wrap. */
static void draw_row(int row, const char *text, attr_t attributes, short colour)
{
    mvinsstr(row, 0, text);
    mvchgat(row, 0, -1, attributes, colour, NULL);
}

static void draw(const top_view *view)
{
    static const attr_t looks[] = {[ROW_PLAIN] = A_NORMAL,
                                   [ROW_TITLE] = A_BOLD,
                                   [ROW_ALERT] = A_BOLD,
                                   [ROW_HEADING] = A_BOLD | A_UNDERLINE,
                                   [ROW_CHOSEN] = A_REVERSE};
    erase();
    top_frame frame = view->job && LINES > 1 ? top_draw(view, (size_t)LINES - 1) : (top_frame){0};
    for (size_t row = 0; row < frame.rows.count; row++)
        draw_row((int)row, frame.rows.items[row].text, looks[frame.rows.items[row].style],
                 (short)(frame.rows.items[row].style == ROW_ALERT));
    arena_free(&frame.memory);
    draw_row(LINES - 1,
             !view->job            ? "q quit   reading the folder..."
             : view->shows_details ? "q quit   Enter back"
             : view->by_rate       ? "q quit   Tab ranks/lines   Enter details   m sort by memory"
                                   : "q quit   Tab ranks/lines   Enter details   g sort by growth",
             A_DIM, 0);
    refresh();
}

static void move_choice(top_view *view, long rows)
{
    const long last = (long)top_row_count(view, view->active) - 1;
    const long wanted = (long)view->chosen[view->active] + rows;
    view->chosen[view->active] = (size_t)MAX(0, MIN(wanted, last));
}

static void obey(top_view *view, int key)
{
    const struct {
        int keys[2];
        long rows;
    } moves[] = {{{KEY_UP, 'k'}, -1},
                 {{KEY_DOWN, 'j'}, 1},
                 {{KEY_PPAGE, 'b'}, -LINES / 3},
                 {{KEY_NPAGE, ' '}, LINES / 3},
                 {{KEY_HOME, '<'}, -INT32_MAX},
                 {{KEY_END, '>'}, INT32_MAX}};
    for (size_t row = 0; row < COUNT_OF(moves); row++)
        if (key == moves[row].keys[0] || key == moves[row].keys[1])
            move_choice(view, moves[row].rows);
    if (key == '\t')
        view->active = view->active == TOP_RANKS ? TOP_LINES : TOP_RANKS;
    if (key == '\n' || key == KEY_ENTER || key == ESCAPE)
        view->shows_details = key != ESCAPE && !view->shows_details;
    if (key == 'g' || key == 'm') {
        view->by_rate = key == 'g';
        top_show(view, view->job);
    }
}

void top_screen(const report *first, const char *folder)
{
    setlocale(LC_CTYPE, "");
    if (!newterm(NULL, stdout, stdin))
        return;
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    timeout(KEY_WAIT_MILLISECONDS);
    set_escdelay(ESCAPE_WAIT_MILLISECONDS);
    if (start_color() == OK && use_default_colors() == OK)
        init_pair(1, COLOR_RED, -1);

    source from = {.first = first, .folder = folder};
    pthread_t reader;
    if (pthread_create(&reader, NULL, keep_reading, &from) != 0) {
        endwin();
        refuse("cannot start a thread");
    }
    top_view view = {.active = TOP_LINES};
    report *shown = NULL;
    for (int key = KEY_RESIZE; key != 'q' && isatty(STDIN_FILENO); key = getch()) {
        report *const fresh = atomic_exchange(&from.latest, NULL);
        if (fresh) {
            top_show(&view, fresh);
            if (shown)
                report_free(shown);
            shown = fresh;
        }
        if (shown)
            obey(&view, key);
        if (shown && !top_row_count(&view, view.active) && top_row_count(&view, TOP_RANKS))
            view.active = TOP_RANKS;
        if (fresh || key != ERR)
            draw(&view);
    }
    endwin();
    fflush(stdout);
    /* The reader may be in the middle of a slow file system. */
    _exit(EXIT_SUCCESS);
}
