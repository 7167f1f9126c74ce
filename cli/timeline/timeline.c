/* Replays a job's event logs one by one, each in one pass and with constant work for each event.
 *
 * Only at the log's end is a peak known to be the highest, and copying every site's holdings at
 * each new peak would be quadratic. So peaks are numbered, and a site saves what it holds just
 * before its first change after the newest peak. */
#include "cli/timeline/timeline.h"

#include "cli/support/input.h"
#include "cli/timeline/growth.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* Further logs with the same fault are only counted: a job may have 10,000. */
#define NAMED_LOGS 3

static const char *const faults[] = {
    [LOG_AT_LIMIT] = "stopped at HAFT_LOG_LIMIT",
    [LOG_CUT] = "cut short, by a crash or a full disk",
    [LOG_UNREADABLE] = "unreadable",
};

typedef struct source_in_log {
    const source_site *rising; /* of its stacks, the last to hold more than it ever had */
    level now;
    uint64_t saved_peak[MEASURES];
    level saved[MEASURES];
    level highest;  /* when it had most objects */
    size_t windows; /* that have a floor so far */
    int64_t floors[HISTORY_POINTS];
} source_in_log;

typedef struct local_site {
    const source_site *site;
    timeline_source *last; /* saves a lookup, since most sites make only one kind */
    uint32_t last_kind;
    int64_t below_highest; /* objects */
} local_site;

/* Keeps one mark in 2^shift, and doubles that when it is full. */
typedef struct mark_keeper {
    uint64_t seen; /* stays 0 if an earlier log has filled the list */
    unsigned shift;
} mark_keeper;

typedef struct replay {
    timeline *job;
    symbolizer *symbols;
    timeline_log log;
    bool forked;
    unsigned window_shift; /* a window of growth is 2^shift allocations */
    uint64_t window_end_ns[HISTORY_POINTS];
    uint64_t peak_number[MEASURES];
    text_list kinds;
    ARRAY(local_site) sites;
    source_list sources;
    mark_keeper marks;
    mark_keeper phases;
    arena memory;
    series line;
} replay;

/* Sets the site's `last`. Returns NULL, or a sentence on a limit. */
static const char *find_source(replay *play, local_site *site, uint32_t kind_number)
{
    timeline *const job = play->job;
    const char *const name = play->kinds.items[kind_number];
    timeline_kind *const kind =
        map_record(job->memory, &job->kinds_by_name, name, strlen(name) + 1, sizeof *kind);
    if (!kind->name) {
        if (job->kinds.count == TIMELINE_KIND_LIMIT)
            return "the job has more than 4096 kinds";
        kind->name = arena_text(job->memory, name);
        ARRAY_ADD(job->memory, job->kinds, kind);
    }
    const uintptr_t key[] = {(uintptr_t)kind, site->site->place};
    timeline_source *const source =
        map_record(job->memory, &job->sources_by_place, key, sizeof key, sizeof *source);
    if (!source->in_log && play->sources.count == TIMELINE_SOURCE_LIMIT)
        return "it has more than 1048576 pairs of a kind and a line";
    if (!source->site) {
        *source = (timeline_source){.kind = kind, .site = site->site};
        ARRAY_ADD(job->memory, job->sources, source);
    }
    if (!source->in_log) {
        source->in_log = arena_new(&play->memory, sizeof *source->in_log);
        ARRAY_ADD(&play->memory, play->sources, source);
    }
    site->last = source;
    site->last_kind = kind_number;
    return NULL;
}

static size_t present_window(const replay *play)
{
    const uint64_t count = play->log.allocations;
    return count == 0 ? 0 : (size_t)((count - 1) >> play->window_shift);
}

/* Since the source last changed, its floor has been what it holds now. */
static void fill_floors(source_in_log *source, size_t windows)
{
    while (source->windows < windows)
        source->floors[source->windows++] = source->now.objects;
}

/* When the windows run out, they are joined in pairs. */
static void count_allocation(replay *play)
{
    play->log.allocations++;
    if (present_window(play) < HISTORY_POINTS)
        return;
    play->window_shift++;
    for (size_t window = 0; window < HISTORY_POINTS / 2; window++)
        play->window_end_ns[window] = play->window_end_ns[2 * window + 1];
    FOR_EACH (each, play->sources) {
        source_in_log *const source = each->in_log;
        fill_floors(source, HISTORY_POINTS);
        source->windows = HISTORY_POINTS / 2;
        for (size_t window = 0; window < source->windows; window++)
            source->floors[window] =
                MIN(source->floors[2 * window], source->floors[2 * window + 1]);
    }
}

static void save_holdings(const replay *play, source_in_log *source)
{
    for (measure by = 0; by < MEASURES; by++) {
        if (source->saved_peak[by] != play->peak_number[by]) {
            source->saved_peak[by] = play->peak_number[by];
            source->saved[by] = source->now;
        }
    }
}

static void apply(replay *play, source_in_log *source, uint64_t ns, level change)
{
    save_holdings(play, source);
    const size_t window = present_window(play);
    fill_floors(source, window + 1);
    source->now = level_sum(source->now, change);
    source->floors[window] = MIN(source->floors[window], source->now.objects);
    if (source->now.objects > source->highest.objects)
        source->highest = source->now;
    play->window_end_ns[window] = ns;
    series_change(&play->line, ns, change);

    for (measure by = 0; by < MEASURES; by++) {
        if (level_by(play->line.now, by) > level_by(play->log.peak, by)) {
            play->peak_number[by]++;
            play->log.peak_ns[by] = ns;
        }
    }
    play->log.peak = level_max(play->log.peak, play->line.now);
}

static void keep_mark(replay *play, const log_event *event, uint64_t ns)
{
    mark_keeper *const keeper = event->tag == HAFT_LOG_MARK ? &play->marks : &play->phases;
    mark_list *const list = event->tag == HAFT_LOG_MARK ? &play->job->marks : &play->job->phases;
    if ((list->count && !keeper->seen) || keeper->seen++ % (UINT64_C(1) << keeper->shift) != 0)
        return;
    if (list->count == TIMELINE_MARK_LIMIT) {
        keeper->shift++;
        list->count /= 2;
        for (size_t index = 1; index < list->count; index++)
            list->items[index] = list->items[2 * index];
    }
    timeline_mark mark = {.ns = ns, .live = play->line.now};
    memcpy(mark.label, event->label, (size_t)event->bytes);
    ARRAY_ADD(play->job->memory, *list, mark);
}

static const char *replay_change(replay *play, const log_event *event, uint64_t ns)
{
    local_site *const site = &play->sites.items[event->site];
    const char *const refusal =
        site->last && site->last_kind == event->kind ? NULL : find_source(play, site, event->kind);
    if (refusal)
        return refusal;
    source_in_log *const source = site->last->in_log;
    level change = {1, (int64_t)event->bytes};
    if (event->tag == HAFT_LOG_ALLOC) {
        count_allocation(play);
    } else if (play->forked && source->now.objects == 0) {
        play->log.inherited_frees++;
        return NULL;
    } else {
        /* After fork the block may still be the parent's, and of another size than the child's. */
        const uint64_t held = (uint64_t)source->now.bytes;
        const bool all = play->forked && (source->now.objects == 1 || event->bytes > held);
        change = (level){-1, (int64_t)(0 - (all ? held : event->bytes))};
        play->log.frees++;
    }
    site->below_highest -= change.objects;
    if (site->below_highest < 0 || !source->rising) {
        site->below_highest = 0;
        source->rising = site->site;
    }
    series_change(&site->last->kind->in_log, ns, change);
    apply(play, source, ns, change);
    return NULL;
}

static const char *on_event(void *context, const log_event *event)
{
    replay *const play = context;
    const uint64_t ns = play->log.start_ns + event->ns;
    if (event->tag == HAFT_LOG_ALLOC || event->tag == HAFT_LOG_FREE)
        return replay_change(play, event, ns);
    if (event->tag == HAFT_LOG_START) {
        play->log.start_ns = ns - MIN(ns, play->job->started_ns);
        play->forked = event->kind & HAFT_LOG_FORKED;
    } else if (event->tag == HAFT_LOG_KIND) {
        ARRAY_ADD(&play->memory, play->kinds,
                  arena_copy(&play->memory, event->label, event->bytes));
    } else if (event->tag == HAFT_LOG_SITE) {
        const source_site *const site = symbolizer_site(play->symbols, event->label, event->bytes);
        if (!site)
            return "a site is damaged";
        ARRAY_ADD(&play->memory, play->sites, (local_site){.site = site});
    } else {
        keep_mark(play, event, ns);
    }
    return NULL;
}

static void add_source(const replay *play, timeline_source *into, usage *all, int32_t rank)
{
    source_in_log *const source = into->in_log;
    into->in_log = NULL;
    save_holdings(play, source);
    for (measure by = 0; by < MEASURES; by++)
        into->at_peak[by] = level_sum(into->at_peak[by], source->saved[by]);

    logged_line line = {.kind = into->kind->name,
                        .site = source->rising,
                        .rank = rank,
                        .peak = source->highest,
                        .final = source->now.objects,
                        .end_ns = play->log.end_ns};
    fill_floors(source, present_window(play) + 1);
    for (size_t window = 0; window < source->windows; window++)
        history_insert(&line.floors, play->window_end_ns[window], source->floors[window]);
    growth_judge_objects(all, &line);
}

static void add_to_job(replay *play, usage *all, int32_t rank)
{
    timeline *const job = play->job;
    timeline_log *const log = &play->log;
    FOR_EACH (source, play->sources) {
        add_source(play, source, all, rank);
        timeline_kind *const kind = source->kind;
        if (!kind->in_log.count)
            continue;
        series_reach(&kind->in_log, log->end_ns);
        kind->peak = level_sum(kind->peak, series_peak(&kind->in_log));
        series_add(&kind->line, &kind->in_log);
        kind->in_log = (series){0};
    }
    log->final = play->line.now;
    series_reach(&play->line, log->end_ns);
    series_add(&job->line, &play->line);
    job->peak = level_sum(job->peak, log->peak);
    job->allocations += log->allocations;
    job->frees += log->frees;
    job->end_ns = MAX(log->end_ns, job->end_ns);
    ARRAY_ADD(job->memory, job->logs, *log);
}

static log_outcome read_log(report *job, size_t file)
{
    const int descriptor = input_open(job->files.items[file].log_path);
    struct stat status;
    FILE *const log =
        descriptor < 0 || fstat(descriptor, &status) ? NULL : fdopen(descriptor, "rb");
    if (!log) {
        const char *const reason = input_trouble(errno);
        close(descriptor);
        return (log_outcome){.state = LOG_UNREADABLE, .reason = reason};
    }
    replay play = {.job = job->timeline, .symbols = job->symbols, .log.file = file};
    /* Kind 0 and site 0. */
    ARRAY_ADD(&play.memory, play.kinds, "(further kinds)");
    ARRAY_ADD(&play.memory, play.sites,
              (local_site){.site = symbolizer_site_from(job->symbols, NULL, 0)});

    const log_outcome outcome = log_read(log, (uint64_t)status.st_size, on_event, &play);
    play.log.state = outcome.state;
    play.log.end_ns = play.log.start_ns + outcome.ns;
    add_to_job(&play, usage_of(job), job->files.items[file].rank);
    fclose(log);
    arena_free(&play.memory);
    return outcome;
}

static void read_logs(report *job)
{
    size_t counts[LOG_UNREADABLE + 1] = {0};
    for (size_t index = 0; index < job->files.count; index++) {
        const char *const path = job->files.items[index].log_path;
        if (!path)
            continue;
        const log_outcome outcome = read_log(job, index);
        if (outcome.state == LOG_COMPLETE || ++counts[outcome.state] > NAMED_LOGS)
            continue;
        if (outcome.state == LOG_UNREADABLE)
            report_error(job, "the event log %s is unreadable from byte %" PRIu64 " on: %s", path,
                         outcome.offset, outcome.reason);
        else
            report_note(job,
                        "the event log %s was %s; it is read up to its last whole record, "
                        "%.3f s after its start",
                        path, faults[outcome.state], (double)outcome.ns / 1e9);
    }
    for (log_state state = LOG_AT_LIMIT; state <= LOG_UNREADABLE; state++)
        if (counts[state] > NAMED_LOGS)
            TEXT_ADD(&job->memory, *(state == LOG_UNREADABLE ? &job->errors : &job->notes),
                     "%zu event logs in all were %s", counts[state], faults[state]);
}

static int by_holdings(const void *left, const void *right, void *context)
{
    const timeline_source *one = *(timeline_source *const *)left;
    const timeline_source *other = *(timeline_source *const *)right;
    const measure by = *(const measure *)context;
    int order = ORDER(level_by(other->at_peak[by], by), level_by(one->at_peak[by], by));
    order = order ? order : report_compare_frames(&one->site->at, &other->site->at);
    return order ? order : strcmp(one->kind->name, other->kind->name);
}

static int by_peak(const void *left, const void *right)
{
    const timeline_kind *one = *(timeline_kind *const *)left;
    const timeline_kind *other = *(timeline_kind *const *)right;
    const int order = ORDER(other->peak.objects, one->peak.objects);
    return order ? order : strcmp(one->name, other->name);
}

static void rank_results(timeline *line)
{
    ARRAY_SORT(line->kinds, by_peak);
    FOR_EACH (kind, line->kinds)
        series_widen(&kind->line, line->line.shift);

    for (measure by = 0; by < MEASURES && line->sources.count; by++) {
        qsort_r(line->sources.items, line->sources.count, sizeof(timeline_source *), by_holdings,
                &by);
        for (size_t index = 0; index < line->sources.count && index < TIMELINE_TOP_SITES; index++)
            if (level_by(line->sources.items[index]->at_peak[by], by) > 0)
                ARRAY_ADD(line->memory, line->holders[by], line->sources.items[index]);
    }
}

void timeline_load(report *job)
{
    timeline empty = {.memory = &job->memory, .started_ns = UINT64_MAX};
    bool has_logs = false;
    FOR_EACH_AT (file, job->files) {
        has_logs |= file->log_path != NULL;
        if (file->log_path)
            empty.started_ns = MIN(empty.started_ns, file->started_ns);
    }
    if (!has_logs)
        return;
    job->timeline = arena_copy(&job->memory, &empty, sizeof empty);
    read_logs(job);
    rank_results(job->timeline);
}
