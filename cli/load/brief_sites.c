/* The last lines of haft record name one line of the program, and the user waits for them. Naming
 * every frame would read the debug information of all the callers, and the symbols of every library
 * below a script's line. So these sites leave out the frames that cannot change those lines. */
#include "cli/load/readers.h"

enum {
    SMALL_SHARE = 100 /* of the heap; heap.c does not divide a smaller line by its callers */
};

static bool is_script(const haft_frame *frame)
{
    return haft_script_function(frame->build_id) != NULL;
}

/* The index of the frame that will be the site's line. That of its first @p script frame, or else
 * the number of frames, is given. */
static uint32_t line_of(symbolizer *symbols, const stored_site *site, uint32_t script)
{
    const bool has_script = script < site->frame_count;
    for (uint32_t index = 0; index < site->frame_count; index++)
        if (symbolizer_is_users(symbols, &site->frames[index], has_script))
            return index;
    return has_script ? script : 0;
}

static const source_site *brief_site(findings_file *file, uint32_t number, bool keeps_callers)
{
    const cursor bytes = findings_site_bytes(file, number);
    stored_site site;
    /* A line that the program gave is looked for in the whole stack. */
    if (!bytes.at || !stored_site_decode(bytes.at, bytes.left, &site) || *site.file ||
        !site.frame_count)
        return findings_site(file, number);
    uint32_t script = 0, kept = 0;
    while (script < site.frame_count && !is_script(&site.frames[script]))
        script++;
    const uint32_t line = line_of(file->job->symbols, &site, script);
    const bool is_in_script = is_script(&site.frames[line]);
    for (uint32_t index = 0; index < site.frame_count; index++)
        if (index < line ? !is_in_script || is_script(&site.frames[index])
                         : keeps_callers || index == line || index == script)
            site.frames[kept++] = site.frames[index];
    const haft_site brief = {.file = "",
                             .function = site.function,
                             .line = site.line,
                             .frames = site.frames,
                             .frame_count = kept};
    void *const encoded = arena_new(&file->scratch, haft_site_encode(&brief, NULL));
    return symbolizer_site(file->job->symbols, encoded, haft_site_encode(&brief, encoded));
}

static int64_t *sum_of(findings_file *file, map *lines, const source_site *site)
{
    return map_record(&file->scratch, lines, &site->place, sizeof site->place, sizeof(int64_t));
}

void brief_sites_choose(findings_file *file, sized_stack *stacks, size_t count, int64_t peak)
{
    map lines = {0};
    for (sized_stack *each = stacks; each < stacks + count; each++)
        if (each->bytes && !each->group && (each->brief = brief_site(file, each->site, false)))
            report_add_to(sum_of(file, &lines, each->brief), each->bytes);
    for (sized_stack *each = stacks; each < stacks + count; each++)
        if (each->brief && *sum_of(file, &lines, each->brief) >= peak / SMALL_SHARE)
            each->brief = brief_site(file, each->site, true);
}
