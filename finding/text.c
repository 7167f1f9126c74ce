/* Sentences about findings. */
#include "finding/text.h"

#include "base/common.h"
#include "finding/record/store.h"
#include "finding/site/site.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    PATH_SHOWN = 480,
    FUNCTION_SHOWN = 200
};

#define APPEND(text, ...) \
    snprintf((text) + strlen(text), HAFT_TEXT_LIMIT - strlen(text), __VA_ARGS__)

bool haft_problem_counts_objects(const char *problem)
{
    return strcmp(problem, "leak") == 0 || strcmp(problem, "live") == 0;
}

static void append_bytes(char *text, uint64_t bytes)
{
    if (bytes)
        APPEND(text, ", %" PRIu64 " byte%s", bytes, haft_plural(bytes));
}

const char *haft_headline(const haft_finding *finding, char text[HAFT_TEXT_LIMIT])
{
    const bool of_objects = haft_problem_counts_objects(finding->problem);
    snprintf(text, HAFT_TEXT_LIMIT, "%s%s%s", finding->problem, finding->kind[0] ? " of " : ":",
             finding->kind);
    if (of_objects) {
        APPEND(text, ": %" PRIu64 " not freed", finding->count);
        append_bytes(text, finding->bytes);
    }
    if (finding->detail[0])
        APPEND(text, " %s", finding->detail);
    if (!of_objects && finding->count > 1)
        APPEND(text, " (%" PRIu64 " times)", finding->count);
    return text;
}

const char *haft_clue_amount(const haft_clue *clue, char text[HAFT_TEXT_LIMIT])
{
    text[0] = '\0';
    if (clue->count && clue->kind && clue->kind[0]) {
        APPEND(text, " (%" PRIu64 " of %.63s", clue->count, clue->kind);
        append_bytes(text, clue->bytes);
        APPEND(text, ")");
    } else if (clue->count) {
        APPEND(text, " (%" PRIu64 " time%s)", clue->count, haft_plural(clue->count));
    }
    return text;
}

/* The end of a long path says more than its start. */
static const char *path_end(const char *path)
{
    const size_t length = strlen(path);
    return length > PATH_SHOWN ? path + length - PATH_SHOWN : path;
}

/* One less than the return address lies within the call, which is what addr2line needs. */
static const char *frame_text(const haft_frame *frame, char text[HAFT_TEXT_LIMIT])
{
    const char *const function = haft_script_function(frame->build_id);
    if (function)
        snprintf(text, HAFT_TEXT_LIMIT, "%s:%" PRIu64 " in %.*s", path_end(frame->module),
                 frame->offset, FUNCTION_SHOWN, function);
    else
        snprintf(text, HAFT_TEXT_LIMIT, "%s%s0x%" PRIx64, path_end(frame->module),
                 frame->module[0] ? "+" : "", frame->offset - 1);
    return text;
}

const char *haft_site_text(const haft_site *site, char text[HAFT_TEXT_LIMIT])
{
    if (site->file[0])
        snprintf(text, HAFT_TEXT_LIMIT, "%s:%" PRId32, path_end(site->file), site->line);
    else if (site->frame_count)
        frame_text(&site->frames[0], text);
    else
        snprintf(text, HAFT_TEXT_LIMIT, "an unknown place");
    if (site->function[0])
        APPEND(text, " in %.*s", FUNCTION_SHOWN, site->function);
    return text;
}

void haft_print_finding(const haft_finding *finding)
{
    /* Not on the caller's stack, which may be small. Messages are written one at a time. */
    static char text[HAFT_TEXT_LIMIT], amount[HAFT_TEXT_LIMIT];
    size_t role_width = 0;
    for (uint32_t i = 0; i < finding->clue_count; i++)
        role_width = haft_max(role_width, strlen(finding->clues[i].role));

    haft_message_begin();
    haft_message_line("%s", haft_headline(finding, text));
    for (uint32_t i = 0; i < finding->clue_count && i < HAFT_CLUE_LIMIT; i++) {
        const haft_clue *const clue = &finding->clues[i];
        const haft_site *const site = clue->site;
        haft_message_line("  %s at  %*s%s%s", clue->role, (int)(role_width - strlen(clue->role)),
                          "", haft_site_text(site, text), haft_clue_amount(clue, amount));
        /* Without a file, the first frame already stands in the line above. */
        for (uint32_t frame = !site->file[0]; frame < site->frame_count; frame++)
            haft_message_line("      #%" PRIu32 " %s", frame,
                              frame_text(&site->frames[frame], text));
    }
    haft_clue rest = {0};
    for (uint32_t i = HAFT_CLUE_LIMIT; i < finding->clue_count; i++) {
        rest.count += finding->clues[i].kind ? finding->clues[i].count : 0;
        rest.bytes += finding->clues[i].bytes;
    }
    if (finding->clue_count > HAFT_CLUE_LIMIT)
        haft_message_line("  and holds %" PRIu64 " more, %" PRIu64 " bytes, from other places",
                          rest.count, rest.bytes);
    haft_message_end();
}
