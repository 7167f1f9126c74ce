/* The sites of one findings file, by their numbers. A site is only symbolised when something needs
 * it, so a clean run opens no binary. In a host's file the processes share their sites. */
#include "cli/load/readers.h"

#include "cli/load/host_file.h"
#include "finding/record/event_log_format.h"

/* Frames of one module get the same pointers, which haft_site_encode goes by. */
static void add_shared_frame(findings_file *file, cursor body)
{
    haft_frame frame;
    cursor_take(&body, &frame.offset, sizeof frame.offset);
    void **const module = map_slot(&file->scratch, &file->modules, body.at, body.left);
    if (*module)
        body.at = *module;
    *module = (void *)body.at;
    frame.module = cursor_text(&body);
    frame.build_id = cursor_text(&body);
    ARRAY_ADD(&file->scratch, file->shared_frames, frame);
    file->records.failed |= body.failed;
}

bool findings_take_site(findings_file *file, uint32_t type, cursor body)
{
    if (type == HAFT_RECORD_SITE || type == HAFT_RECORD_SHORT_SITE)
        ARRAY_ADD(&file->scratch, file->sites,
                  (site_record){body, type == HAFT_RECORD_SHORT_SITE, NULL});
    else if (type == HAFT_RECORD_SHARED_FRAME)
        add_shared_frame(file, body);
    else if (type == HAFT_RECORD_HOST_SITES)
        file->host_numbers = body;
    else
        return false;
    return true;
}

static bool decode(const findings_file *file, cursor body, short_site *site)
{
    site->file = cursor_text(&body);
    site->function = cursor_text(&body);
    cursor_take(&body, &site->line, sizeof site->line);
    uint32_t count = 0;
    for (const uint8_t *at = (const uint8_t *)body.at, *end = at + body.left; at < end;) {
        uint64_t number;
        if (!haft_log_take_number(&at, end, &number) || number >= file->shared_frames.count ||
            count == UINT8_MAX)
            return false;
        site->frames[count++] = (uint32_t)number;
    }
    site->frame_count = count;
    return !body.failed;
}

/* Gives a short site the form that refers to nothing outside itself. */
static cursor expand(findings_file *file, const short_site *given)
{
    haft_frame frames[UINT8_MAX];
    haft_site site = {
        .file = given->file, .function = given->function, .line = given->line, .frames = frames};
    for (; site.frame_count < given->frame_count; site.frame_count++)
        frames[site.frame_count] = file->shared_frames.items[given->frames[site.frame_count]];
    /* A large program has a million sites, so only the latest is kept in this form. */
    file->expanded = arena_resize(&file->scratch, file->expanded, haft_site_encode(&site, NULL));
    return (cursor){.at = file->expanded, .left = haft_site_encode(&site, file->expanded)};
}

static int by_own_number(const void *wanted, const void *pair)
{
    host_site_number numbers;
    memcpy(&numbers, pair, sizeof numbers);
    return ORDER(*(const uint64_t *)wanted, numbers.own);
}

static site_record *record_of(const findings_file *file, uint64_t number)
{
    if (!file->host_numbers.at)
        return number < file->sites.count ? &file->sites.items[number] : NULL;
    host_site_number numbers;
    const void *const pair =
        bsearch(&number, file->host_numbers.at, file->host_numbers.left / sizeof numbers,
                sizeof numbers, by_own_number);
    if (!pair)
        return NULL;
    memcpy(&numbers, pair, sizeof numbers);
    return numbers.shared < file->host_sites.count ? &file->host_sites.items[numbers.shared] : NULL;
}

bool findings_short_site(const findings_file *file, uint64_t number, short_site *site)
{
    const site_record *const stored = record_of(file, number);
    return stored && stored->is_short && decode(file, stored->bytes, site);
}

const source_site *findings_symbolise(findings_file *file, const short_site *site)
{
    const cursor bytes = expand(file, site);
    return symbolizer_site(file->job->symbols, bytes.at, bytes.left);
}

cursor findings_site_bytes(findings_file *file, uint64_t number)
{
    const site_record *const stored = record_of(file, number);
    if (stored && !stored->is_short)
        return stored->bytes;
    short_site site;
    return findings_short_site(file, number, &site) ? expand(file, &site) : (cursor){0};
}

const source_site *findings_site(findings_file *file, uint64_t number)
{
    site_record *const stored = record_of(file, number);
    if (!stored || stored->site)
        return stored ? stored->site : NULL;
    const cursor bytes = findings_site_bytes(file, number);
    return stored->site =
               bytes.at ? symbolizer_site(file->job->symbols, bytes.at, bytes.left) : NULL;
}
