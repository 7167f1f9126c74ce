/* Replays one event log into the timeline, in a single pass and with constant work for each event.
 *
 * Only at the log's end is a peak known to be the highest, and copying every site's holdings at
 * each new peak would be quadratic. So peaks are numbered, and a site saves what it holds just
 * before its first change after the newest peak. */
#include "cli/timeline/timeline.h"

#include "cli/timeline/usage.h"

#include <string.h>

/* One kind in this process. */
typedef struct local_kind {
    timeline_kind *shared;
    series line;
} local_kind;

typedef struct local_source {
    local_kind *kind;
    const source_site *site;
    level now;
    uint64_t saved_peak[MEASURES];
    level saved[MEASURES];
    level highest;  /* when it had most objects */
    size_t windows; /* that have a floor so far */
    int64_t floors[HISTORY_POINTS];
} local_source;

typedef struct local_site {
    const source_site *site;
    local_source *last; /* saves a lookup, since most sites make only one kind */
} local_site;

/* Keeps every `stride`th mark, and doubles that when it is full. */
typedef struct mark_keeper {
    mark_list *list; /* NULL if an earlier log has filled it */
    uint64_t seen;
    uint64_t stride;
    char (*labels)[HAFT_LOG_LABEL_LIMIT + 1];
} mark_keeper;

typedef struct replay {
    timeline *job;
    symbolizer *symbols;
    timeline_log log;
    bool forked;
    unsigned window_shift; /* a window of growth is 2^shift allocations */
    uint64_t window_end_ns[HISTORY_POINTS];
    uint64_t peak_number[MEASURES];
    ARRAY(const char *) kind_names;
    ARRAY(local_kind *) kinds; /* NULL until used */
    ARRAY(local_site) sites;
    ARRAY(local_source *) sources;
    map sources_by_place;
    mark_keeper marks;
    mark_keeper phases;
    arena memory;
    series line;
} replay;

static void on_start(void *context, uint64_t started_ns, bool forked)
{
    replay *play = context;
    const uint64_t origin = play->job->started_ns;
    play->log.start_ns = started_ns > origin ? started_ns - origin : 0;
    play->forked = forked;
}

static void on_kind(void *context, const char *name, size_t length)
{
    replay *play = context;
    ARRAY_ADD(&play->memory, play->kind_names, arena_copy(&play->memory, name, length));
    ARRAY_ADD(&play->memory, play->kinds, NULL);
}

static const char *on_site(void *context, const void *bytes, size_t size)
{
    replay *play = context;
    const source_site *site = symbolizer_site(play->symbols, bytes, size);
    if (!site)
        return "a site is damaged";
    ARRAY_ADD(&play->memory, play->sites, (local_site){.site = site});
    return NULL;
}

/* NULL past the limit. */
static timeline_kind *shared_kind(timeline *job, const char *name)
{
    timeline_kind *kind = map_find(&job->kinds_by_name, name, strlen(name) + 1);
    if (kind || job->kinds.count == TIMELINE_KIND_LIMIT)
        return kind;
    kind = arena_new(job->memory, sizeof *kind);
    kind->name = arena_text(job->memory, name);
    *map_slot(job->memory, &job->kinds_by_name, name, strlen(name) + 1) = kind;
    ARRAY_ADD(job->memory, job->kinds, kind);
    return kind;
}

static void *find_record(arena *memory, map *in, const void *kind, const source_site *site,
                         size_t size)
{
    const uintptr_t key[] = {(uintptr_t)kind, site->place};
    return map_record(memory, in, key, sizeof key, size);
}

/* NULL past a limit. */
static local_source *find_source(replay *play, const log_event *event)
{
    local_kind **const kind = &play->kinds.items[event->kind];
    if (!*kind) {
        timeline_kind *shared = shared_kind(play->job, play->kind_names.items[event->kind]);
        if (!shared)
            return NULL;
        *kind = arena_new(&play->memory, sizeof **kind);
        (*kind)->shared = shared;
    }
    local_site *const site = &play->sites.items[event->site];
    local_source *const source =
        find_record(&play->memory, &play->sources_by_place, *kind, site->site, sizeof *source);
    if (!source->site) {
        if (play->sources.count == TIMELINE_SOURCE_LIMIT)
            return NULL;
        source->kind = *kind;
        source->site = site->site;
        ARRAY_ADD(&play->memory, play->sources, source);
    }
    return site->last = source;
}

static size_t present_window(const replay *play)
{
    const uint64_t count = play->log.allocations;
    return count == 0 ? 0 : (size_t)((count - 1) >> play->window_shift);
}

/* Since the source last changed, its floor has been what it holds now. */
static void fill_floors(local_source *source, size_t windows)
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
    FOR_EACH (source, play->sources) {
        fill_floors(source, HISTORY_POINTS);
        source->windows = HISTORY_POINTS / 2;
        for (size_t window = 0; window < source->windows; window++)
            source->floors[window] =
                MIN(source->floors[2 * window], source->floors[2 * window + 1]);
    }
}

static void save_holdings(const replay *play, local_source *source)
{
    for (measure by = 0; by < MEASURES; by++) {
        if (source->saved_peak[by] != play->peak_number[by]) {
            source->saved_peak[by] = play->peak_number[by];
            source->saved[by] = source->now;
        }
    }
}

static void apply(replay *play, local_source *source, uint64_t ns, level change)
{
    save_holdings(play, source);
    const size_t window = present_window(play);
    fill_floors(source, window + 1);
    source->now = level_sum(source->now, change);
    source->floors[window] = MIN(source->floors[window], source->now.objects);
    if (source->now.objects > source->highest.objects)
        source->highest = source->now;
    play->window_end_ns[window] = ns;
    series_change(&source->kind->line, ns, change);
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
    mark_list *const list = keeper->list;
    if (!list || keeper->seen++ % keeper->stride != 0)
        return;
    if (!keeper->labels)
        keeper->labels = arena_new(&play->memory, TIMELINE_MARK_LIMIT * sizeof *keeper->labels);
    if (list->count == TIMELINE_MARK_LIMIT) {
        keeper->stride *= 2;
        list->count /= 2;
        for (size_t index = 1; index < list->count; index++) {
            list->items[index] = list->items[2 * index];
            memcpy(keeper->labels[index], keeper->labels[2 * index], sizeof *keeper->labels);
        }
    }
    *(char *)mempcpy(keeper->labels[list->count], event->label, (size_t)event->bytes) = '\0';
    ARRAY_ADD(play->job->memory, *list, (timeline_mark){.ns = ns, .live = play->line.now});
}

static const char *on_event(void *context, const log_event *event)
{
    replay *play = context;
    const uint64_t ns = play->log.start_ns + event->ns;
    if (event->tag >= HAFT_LOG_MARK) {
        keep_mark(play, event, ns);
        return NULL;
    }

    local_source *source = play->sites.items[event->site].last;
    if (!source || source->kind != play->kinds.items[event->kind])
        source = find_source(play, event);
    if (!source)
        return play->kinds.items[event->kind]
                   ? "it has more than 1048576 pairs of a kind and a line"
                   : "the job has more than 4096 kinds";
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
    apply(play, source, ns, change);
    return NULL;
}

static void add_source(const replay *play, local_source *source, growth_list *growth, int32_t rank)
{
    timeline *const job = play->job;
    timeline_source *const into = find_record(job->memory, &job->sources_by_place,
                                              source->kind->shared, source->site, sizeof *into);
    if (!into->site) {
        into->kind = source->kind->shared;
        into->site = source->site;
        ARRAY_ADD(job->memory, job->sources, into);
    }
    save_holdings(play, source);
    for (measure by = 0; by < MEASURES; by++)
        into->at_peak[by] = level_sum(into->at_peak[by], source->saved[by]);

    history floors = {0};
    fill_floors(source, present_window(play) + 1);
    for (size_t window = 0; window < source->windows; window++)
        history_insert(&floors, play->window_end_ns[window], source->floors[window]);
    growth_judge(growth, &(growth_subject){.kind = into->kind->name,
                                           .site = source->site,
                                           .rank = rank,
                                           .by = BY_OBJECTS,
                                           .held = &floors,
                                           .peak = source->highest,
                                           .final = source->now.objects,
                                           .end_ns = play->log.end_ns});
}

static void add_to_job(replay *play, growth_list *growth, int32_t rank)
{
    timeline *const job = play->job;
    timeline_log *const log = &play->log;
    FOR_EACH (source, play->sources)
        add_source(play, source, growth, rank);
    FOR_EACH (kind, play->kinds) {
        if (!kind)
            continue;
        series_reach(&kind->line, log->end_ns);
        kind->shared->peak = level_sum(kind->shared->peak, series_peak(&kind->line));
        series_add(&kind->shared->line, &kind->line);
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

static mark_keeper start_marks(mark_list *list)
{
    return (mark_keeper){.list = list->count == 0 ? list : NULL, .stride = 1};
}

static void end_marks(timeline *job, mark_keeper *keeper)
{
    for (size_t index = 0; keeper->labels && index < keeper->list->count; index++)
        keeper->list->items[index].label = arena_text(job->memory, keeper->labels[index]);
}

log_outcome timeline_replay(report *job, size_t file, FILE *log, uint64_t size)
{
    replay play = {.job = job->timeline,
                   .symbols = job->symbols,
                   .log.file = file,
                   .marks = start_marks(&job->timeline->marks),
                   .phases = start_marks(&job->timeline->phases)};
    /* Kind 0 and site 0, which has no file, function, line or frames. */
    static const char other_kinds[] = "(further kinds)";
    static const uint8_t unknown_site[2 + sizeof(int32_t) + 1];
    on_kind(&play, other_kinds, strlen(other_kinds));
    on_site(&play, unknown_site, sizeof unknown_site);

    const log_outcome outcome =
        log_read(log, size, &(log_visitor){on_start, on_kind, on_site, on_event, &play});
    play.log.state = outcome.state;
    play.log.end_ns = play.log.start_ns + outcome.ns;
    add_to_job(&play, &usage_of(job)->growth, job->files.items[file].rank);

    end_marks(play.job, &play.marks);
    end_marks(play.job, &play.phases);
    arena_free(&play.memory);
    return outcome;
}
