/* haft top: live on a terminal, and elsewhere one frame. */
#include "cli/request.h"

#include "cli/load/load.h"
#include "cli/support/status.h"
#include "cli/support/text.h"
#include "cli/top/frame.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define PRINTED_HEIGHT 50

/* Returns only if the live view cannot be had, after saying why. */
static void show_live(const request *asked)
{
    if (top_screen) {
        top_screen(asked->job, asked->operands[0]);
        complain("TERM does not name a terminal that can show a live view, so here is one frame");
        return;
    }
    const char *const program = environment_find_helper(&asked->job->memory, "haft-top");
    if (program)
        execv(program, asked->arguments - 1);
    complain("this haft was built without ncurses, so here is one frame; try: watch haft top DIR");
}

int command_top(const request *asked)
{
    const char *const folder = asked->operands[0];
    if (!folder || asked->operands[1])
        refuse("haft top takes one folder");
    if (access(arena_format(&asked->job->memory, "%s/.", folder), R_OK) != 0) {
        complain("cannot read the folder %s: %s", folder, strerror(errno));
        return REPORT_INCOMPLETE;
    }
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        show_live(asked);
    fflush(stderr);
    load_job(asked->job, folder, true);
    top_view view = {.active = TOP_TABLES};
    top_show(&view, asked->job);
    top_frame frame = top_draw(&view, PRINTED_HEIGHT);
    FOR_EACH_AT (row, frame.rows)
        puts(row->text);
    arena_free(&frame.memory);
    arena_free(&view.memory);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : REPORT_INCOMPLETE;
}
