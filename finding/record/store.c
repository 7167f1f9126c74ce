/* What goes into the findings file. Each site is written once and named by its number after that,
 * and a repeated misuse only raises a count, so the file grows with distinct findings and not with
 * calls. */
#include "finding/record/store.h"

#include "base/launcher.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/pages.h"
#include "base/text.h"
#include "finding/record/event_log_format.h"
#include "finding/record/store_file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

enum {
    /* A program that survives this many misuses will hardly abort on the next. */
    WATCHER_WAIT_LIMIT = 32,
    WATCHER_PATIENCE_MILLISECONDS = 10000
};

/* Where the file has a site, or with a problem a repeated finding. */
typedef struct saved {
    const haft_site *site;
    const char *problem;
    const char *kind;
    uint32_t in_file; /* the rest holds only if this equals `file_number` */
    uint32_t number;
    haft_finding_record *finding;
} saved;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_FINDING);
static uint32_t file_number = 1; /* rises in a forked child */
static uint32_t site_count, frame_count;

/* The table takes nothing from the heap, so a finding is saved even when that is corrupt. Without
 * memory, @p key itself is returned, and the record is only written again next time. */
static saved *recall(saved *key)
{
    static haft_intern_table written;
    return haft_entry_of(&written, key, offsetof(saved, in_file), sizeof *key) ?: key;
}

static void start_afresh_in_child(void)
{
    haft_store_file_disown();
    file_number++;
    site_count = frame_count = 0;
}

static haft_fork_hooks fork_hooks = {.rank = HAFT_RANK_FINDING, .in_child = start_afresh_in_child};

static int callers_errno; /* guarded by the lock */

static void leave(void)
{
    const int saved_errno = callers_errno;
    haft_lock_drop(&lock);
    errno = saved_errno;
}

/* Takes the lock and returns the file's header. If there is no file, returns NULL unlocked. */
static haft_store_header *enter(bool create)
{
    if (!*haft_option_text(HAFT_OPTION_OUT))
        return NULL;
    const int32_t rank = haft_rank();
    haft_fork_watch(&fork_hooks);
    haft_lock_take(&lock);
    callers_errno = errno;
    haft_store_header *const header = haft_store_file_header(create, rank);
    if (!header)
        leave();
    else if (!header->world_size) /* haft_set_rank may have been called since */
        header->rank = rank;
    return header;
}

static bool save_site(const haft_site *site, uint32_t *number)
{
    saved *const known = recall(&(saved){.site = site});
    if (known->in_file != file_number) {
        haft_packer record = {0};
        while (haft_store_file_pass(&record, HAFT_RECORD_SITE))
            record.size = haft_site_encode(site, record.bytes);
        if (!record.bytes)
            return false;
        known->number = site_count++;
        known->in_file = file_number;
    }
    *number = known->number;
    return true;
}

/* Writes the number of a shared frame at @p out, and returns its end; NULL if there is no room.
 * Frames are saved in the order of their numbers, so a forked child first catches up. */
static uint8_t *save_frame(const haft_return_point *point, uint8_t *out)
{
    static haft_intern_table frames;
    const uint32_t number = haft_number_of(&frames, &point, sizeof(void *));
    for (; frame_count < number; frame_count++) {
        const haft_return_point *const *const next =
            haft_numbered(&frames, frame_count + 1, sizeof(void *));
        const haft_frame frame = haft_frame_of(*next);
        haft_packer record = {0};
        while (haft_store_file_pass(&record, HAFT_RECORD_SHARED_FRAME)) {
            haft_pack(&record, &frame.offset, sizeof frame.offset);
            haft_pack_text(&record, frame.module);
            haft_pack_text(&record, frame.build_id);
        }
        if (!record.bytes)
            return NULL;
    }
    return number ? haft_log_put_number(out, number - 1) : NULL;
}

bool haft_store_site(haft_site_id site, uint32_t *number)
{
    /* Not on the caller's stack, which may be small; the lock guards them. */
    static const haft_return_point *points[HAFT_STACK_LIMIT];
    static uint8_t numbers[HAFT_STACK_LIMIT * HAFT_LOG_NUMBER_MAX];
    if (!enter(false))
        return false;
    const haft_stack stack = haft_site_stack(site, points);
    uint8_t *end = numbers;
    for (uint32_t i = 0; i < stack.count && end; i++)
        end = save_frame(stack.frames[i], end);

    const haft_site *const place = haft_site_place(site);
    haft_packer record = {0};
    while (end && haft_store_file_pass(&record, HAFT_RECORD_SHORT_SITE)) {
        haft_pack_text(&record, place->file);
        haft_pack_text(&record, place->function);
        haft_pack(&record, &place->line, sizeof place->line);
        haft_pack(&record, numbers, (size_t)(end - numbers));
    }
    if (record.bytes)
        *number = site_count++;
    leave();
    return record.bytes;
}

static void *append_with_sites(const haft_finding *finding, uint32_t *sites)
{
    for (uint32_t index = 0; index < finding->clue_count; index++)
        if (!save_site(finding->clues[index].site, &sites[index]))
            return NULL;
    const haft_finding_record head = {finding->count, finding->bytes, finding->clue_count};
    haft_packer record = {0};
    while (haft_store_file_pass(&record, HAFT_RECORD_FINDING)) {
        haft_pack(&record, &head, sizeof head);
        haft_pack_text(&record, finding->problem);
        haft_pack_text(&record, finding->kind);
        haft_pack_text(&record, finding->detail);
        for (uint32_t index = 0; index < finding->clue_count; index++) {
            const haft_clue *clue = &finding->clues[index];
            const haft_clue_record numbers = {clue->count, clue->bytes, sites[index]};
            haft_pack(&record, &numbers, sizeof numbers);
            haft_pack_text(&record, clue->role);
            haft_pack_text(&record, clue->kind);
        }
    }
    return record.bytes;
}

static haft_finding_record *append_finding(const haft_finding *finding)
{
    uint32_t few[HAFT_CLUE_LIMIT];
    const size_t size = finding->clue_count * sizeof *few;
    uint32_t *const sites = size > sizeof few ? haft_pages_map(size, 0) : few;
    haft_finding_record *const record = sites ? append_with_sites(finding, sites) : NULL;
    if (sites != few)
        haft_pages_unmap(sites, size);
    return record;
}

/* The first repeat gets a record of its own, which the later ones add to. */
static bool save_repeat(const haft_finding *finding)
{
    saved key = {.site = finding->clue_count ? finding->clues[0].site : NULL,
                 .problem = finding->problem,
                 .kind = finding->kind};
    saved *const known = recall(&key);
    if (known->finding && known->in_file == file_number) {
        known->finding->count += finding->count;
        known->finding->bytes += finding->bytes;
    } else if ((known->finding = append_finding(finding))) {
        known->in_file = file_number;
    }
    return known->in_file == file_number;
}

/* A misuse often ends in MPI_Abort, and Hydra then kills every process and drops what is printed
 * afterwards. Without --out nothing would be left to report from. So the process puts a byte in a
 * FIFO, and waits until haft run has printed the finding and taken the byte out. */
__attribute__((noinline)) static void await_watcher(void)
{
    static atomic_int waits;
    const char *list = haft_option_text(HAFT_OPTION_RUN_LIST);
    char path[PATH_MAX];
    if (!*list || waits >= WATCHER_WAIT_LIMIT ||
        snprintf(path, sizeof path, "%s" HAFT_WATCHER_SUFFIX, list) >= PATH_MAX)
        return;
    waits++;
    const int fifo = haft_open(path, O_RDWR | O_NONBLOCK);
    int unread = fifo >= 0 && haft_write(fifo, "", 1, HAFT_IN_SEQUENCE);
    for (int left = WATCHER_PATIENCE_MILLISECONDS;
         unread && left && ioctl(fifo, FIONREAD, &unread) == 0; left--)
        haft_sleep(1000000);
    if (unread)
        waits = WATCHER_WAIT_LIMIT;
    haft_close(fifo);
}

bool haft_store_finding(const haft_finding *finding, bool first)
{
    if (!enter(true))
        return !*haft_option_text(HAFT_OPTION_OUT);
    const bool stored = first ? append_finding(finding) != NULL : save_repeat(finding);
    leave();
    const int saved_errno = errno;
    if (stored && first && strncmp(finding->problem, "leak", strlen("leak")) != 0)
        await_watcher();
    errno = saved_errno;
    return stored;
}

void *haft_store_in_case_of_death(const haft_finding *finding)
{
    if (!enter(true))
        return NULL;
    void *const record = append_finding(finding);
    leave();
    return record;
}

void haft_store_withdraw(void *saved_finding)
{
    if (!saved_finding || !enter(false))
        return;
    ((haft_record_head *)saved_finding - 1)->type = HAFT_RECORD_WITHDRAWN;
    haft_store_file_flush();
    leave();
}

void haft_store_flush(void)
{
    if (!enter(false))
        return;
    haft_store_file_flush();
    leave();
}

void haft_store_set_phase(haft_store_phase phase)
{
    haft_store_header *const header = enter(phase == HAFT_STORE_RUNNING);
    if (!header)
        return;
    header->phase = phase;
    haft_store_file_flush();
    leave();
}

void haft_store_set_world(int32_t rank, int32_t size)
{
    haft_store_header *const header = enter(true);
    if (!header)
        return;
    header->rank = rank;
    header->world_size = size;
    haft_store_file_flush();
    leave();
}

const haft_store_header *haft_store_header_get(bool create)
{
    const haft_store_header *const header = enter(create);
    if (header)
        leave();
    return header;
}

void *haft_store_append(haft_record_type type, const void *bytes, uint64_t size, const char *text)
{
    if (!enter(false))
        return NULL;
    haft_packer record = {0};
    while (haft_store_file_pass(&record, type)) {
        haft_pack(&record, bytes, size);
        if (text)
            haft_pack_text(&record, text);
    }
    leave();
    return record.bytes;
}

void *haft_store_unchecked(haft_gap gap, const char *what, const char *why_format, ...)
{
    char why[512];
    va_list arguments;
    va_start(arguments, why_format);
    vsnprintf(why, sizeof why, why_format, arguments);
    va_end(arguments);
    haft_packer record = {0};
    if (enter(true)) {
        while (haft_store_file_pass(&record, HAFT_RECORD_UNCHECKED)) {
            haft_pack(&record, &(uint32_t){gap}, sizeof(uint32_t));
            haft_pack_text(&record, what);
            haft_pack_text(&record, why);
        }
        leave();
    }
    if (!record.bytes && gap != HAFT_GAP_WHOLE_AT_EXIT)
        haft_print_line("not checked: %s: %s", what, why);
    return record.bytes;
}

haft_store_counter *haft_store_counter_new(const char *kind, const haft_site *site,
                                           bool outlives_finalize)
{
    haft_counter_record counter = {.flags = outlives_finalize ? HAFT_COUNTER_OUTLIVES_FINALIZE : 0};
    if (!enter(true))
        return NULL;
    const bool has_site = save_site(site, &counter.site);
    leave();
    /* The record begins with its count. */
    return has_site ? haft_store_append(HAFT_RECORD_COUNTER, &counter, sizeof counter, kind ?: "")
                    : NULL;
}
