/* Merging. Findings of one problem and kind at one source line become one, which remembers each
 * distinct stack and each rank's share. Nothing else of a process's findings is kept. */
#include "cli/report/report.h"

#include "finding/text.h"

/* What becomes of all entries with one problem, kind and stack. */
typedef struct route {
    report_finding *finding;
    report_entry *origin;
    suppression_use *suppression; /* if one hides them */
} route;

/* Keys of the maps, with no padding. Each word is stored once, so equal words have equal pointers.
 */
typedef struct merge_key {
    const char *problem;
    const char *kind;
    uintptr_t where;
    uintptr_t flags;
    const void *owner; /* a runtime's name; for what a leak holds, the finding */
} merge_key;

struct report_index {
    map words;
    map routes;   /* by site */
    map findings; /* by place */
    map held;     /* by finding, role, kind and place: the number of the clue */
    map runtimes; /* the set of `leaky_runtimes` */
    map gaps;     /* by their text */
    finding_list all;
};

static report *new_report(symbolizer *symbols, bool borrowed)
{
    report *job = memory_new(1, sizeof *job);
    *job = (report){.folder = "", .command = "", .symbols = symbols, .borrows_symbols = borrowed};
    job->index = arena_new(&job->memory, sizeof *job->index);
    runtimes_parse(&job->memory, &job->runtimes, "the built-in rules", runtimes_built_in(),
                   &job->errors);
    return job;
}

report *report_new(void)
{
    return new_report(symbolizer_new(), false);
}

report *report_new_beside(const report *first)
{
    return new_report(first->symbols, true);
}

void report_free(report *job)
{
    if (!job->borrows_symbols)
        symbolizer_free(job->symbols);
    arena_free(&job->suppressions.memory);
    arena_free(&job->memory);
    memory_free(job);
}

void report_error(report *job, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ARRAY_ADD(&job->memory, job->errors, arena_format_list(&job->memory, format, arguments));
    va_end(arguments);
}

void report_note(report *job, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ARRAY_ADD(&job->memory, job->notes, arena_format_list(&job->memory, format, arguments));
    va_end(arguments);
}

void report_unchecked(report *job, bool whole, int32_t rank, const char *what, const char *why)
{
    arena scratch = {0};
    const char *const key = arena_format(&scratch, "%d%s\n%s", whole, what, why);
    report_gap **const gap =
        (report_gap **)map_slot(&job->memory, &job->index->gaps, key, strlen(key));
    arena_free(&scratch);
    if (!*gap) {
        *gap = arena_new(&job->memory, sizeof **gap);
        **gap = (report_gap){.what = arena_text(&job->memory, what),
                             .why = arena_text(&job->memory, why),
                             .whole = whole};
        ARRAY_ADD(&job->memory, job->unchecked, *gap);
    }
    /* Gaps may also come after report_close, so the ranks are kept in order here. */
    share_list *const shares = &(*gap)->shares;
    size_t place = shares->count;
    while (place && shares->items[place - 1].rank > rank)
        place--;
    if (place && shares->items[place - 1].rank == rank)
        return;
    ARRAY_ADD(&job->memory, *shares, (report_share){0});
    memmove(&shares->items[place + 1], &shares->items[place],
            (shares->count - 1 - place) * sizeof *shares->items);
    shares->items[place] = (report_share){rank, 1};
}

bool report_is_incomplete(const report *job)
{
    FOR_EACH (gap, job->unchecked)
        if (gap->whole)
            return true;
    return job->errors.count;
}

bool report_is_final(const report *job)
{
    return !report_is_incomplete(job) && !job->cut_short && !job->running;
}

uint64_t report_sum(uint64_t left, uint64_t right)
{
    return left >= INT64_MAX || right >= INT64_MAX - left ? INT64_MAX : left + right;
}

void report_add_to(int64_t *sum, int64_t part)
{
    *sum = (int64_t)report_sum((uint64_t)*sum, (uint64_t)part);
}

static void count_hidden(report *job, suppression_use *rule, uint64_t count)
{
    rule->hidden = report_sum(rule->hidden, count);
    job->suppressed = report_sum(job->suppressed, count);
}

bool report_suppresses(report *job, const suppress_subject *subject, uint64_t count)
{
    suppression_use *rule = suppress_match(&job->suppressions, subject);
    if (rule)
        count_hidden(job, rule, count);
    return rule;
}

static const char *word(report *job, const char *text)
{
    void **slot = map_slot(&job->memory, &job->index->words, text, strlen(text));
    if (!*slot)
        *slot = arena_text(&job->memory, text);
    return *slot;
}

void report_lost_by_runtime(report *job, const char *name, uint64_t bytes)
{
    job->lost_by_runtimes = report_sum(job->lost_by_runtimes, bytes);
    if (name && map_add(&job->memory, &job->index->runtimes, name))
        ARRAY_ADD(&job->memory, job->leaky_runtimes, name);
}

static report_clue kept_clue(report *job, const report_clue *clue)
{
    return (report_clue){word(job, clue->role), clue->site, word(job, clue->kind),
                         report_sum(clue->count, 0), report_sum(clue->bytes, 0)};
}

/* Whether a clue counts what a leak holds, or its retains. Such clues add up. */
static bool adds_up(const char *problem, const report_clue *clue)
{
    return clue->count && haft_problem_counts_objects(problem);
}

static report_entry *new_origin(report *job, const report_entry *entry, const source_site *site)
{
    report_entry origin = {.site = site, .detail = word(job, entry->detail)};
    FOR_EACH_AT (clue, entry->clues)
        if (clue == entry->clues.items || !adds_up(entry->problem, clue))
            ARRAY_ADD(&job->memory, origin.clues, kept_clue(job, clue));
    return arena_copy(&job->memory, &origin, sizeof origin);
}

static void add_held(report *job, report_finding *finding, report_clue part)
{
    const merge_key key = {part.role, part.kind, part.site->place, 0, finding};
    void **const number = map_slot(&job->memory, &job->index->held, &key, sizeof key);
    if (!*number) {
        ARRAY_ADD(&job->memory, finding->clues,
                  (report_clue){part.role, part.site, part.kind, 0, 0});
        *number = (void *)finding->clues.count;
    }
    report_clue *const sum = &finding->clues.items[(uintptr_t)*number - 1];
    sum->count = report_sum(sum->count, part.count);
    sum->bytes = report_sum(sum->bytes, part.bytes);
}

static route *new_route(report *job, const report_entry *entry, const source_site *site,
                        merge_key key)
{
    route *path = arena_new(&job->memory, sizeof *path);
    const suppress_subject subject = {entry->problem, entry->kind, site, entry->unfinished};
    path->suppression = entry->runtime ? NULL : suppress_match(&job->suppressions, &subject);
    if (path->suppression)
        return path;
    if (entry->clues.count)
        key.where = site->place;
    void **slot = map_slot(&job->memory, &job->index->findings, &key, sizeof key);
    if (!*slot) {
        const report_finding fresh = {.problem = key.problem,
                                      .kind = key.kind,
                                      .runtime = entry->runtime ?: "",
                                      .tool = entry->from_memcheck ? "memcheck" : "haft"};
        *slot = arena_copy(&job->memory, &fresh, sizeof fresh);
        ARRAY_ADD(&job->memory, job->index->all, *slot);
        ARRAY_ADD(&job->memory,
                  *(entry->runtime      ? &job->runtime_leaks
                    : entry->unfinished ? &job->unfinished
                                        : &job->findings),
                  *slot);
    }
    path->finding = *slot;
    path->origin = new_origin(job, entry, site);
    ARRAY_ADD(&job->memory, path->finding->origins, path->origin);
    return path;
}

void report_add(report *job, const report_entry *entry)
{
    const source_site *site = entry->clues.count ? entry->clues.items[0].site
                                                 : symbolizer_site_from(job->symbols, NULL, 0);
    /* Findings about settings have no site, and differ in their text. */
    const merge_key key = {word(job, entry->problem), word(job, entry->kind),
                           entry->clues.count ? (uintptr_t)site
                                              : (uintptr_t)word(job, entry->detail),
                           entry->unfinished + 2U * entry->from_memcheck, entry->runtime};
    void **slot = map_slot(&job->memory, &job->index->routes, &key, sizeof key);
    if (!*slot)
        *slot = new_route(job, entry, site, key);
    const route *path = *slot;
    if (path->suppression) {
        count_hidden(job, path->suppression, entry->count);
        return;
    }

    path->origin->count = report_sum(path->origin->count, entry->count);
    report_add_share(&job->memory, path->finding, entry->rank, entry->count, entry->bytes);
    FOR_EACH_AT (clue, entry->clues)
        if (clue != entry->clues.items && adds_up(entry->problem, clue))
            add_held(job, path->finding, kept_clue(job, clue));
}

void report_add_created(report *job, const source_site *site, report_entry entry)
{
    entry.detail = "";
    entry.clues = (clue_list){&(report_clue){.role = "created", .site = site, .kind = ""}, 1, 1};
    report_add(job, &entry);
}

void report_add_share(arena *memory, report_finding *finding, int32_t rank, uint64_t count,
                      uint64_t bytes)
{
    finding->count = report_sum(finding->count, count);
    finding->bytes = report_sum(finding->bytes, bytes);
    if (!finding->shares.count || finding->shares.items[finding->shares.count - 1].rank != rank)
        ARRAY_ADD(memory, finding->shares, (report_share){.rank = rank});
    report_share *share = &finding->shares.items[finding->shares.count - 1];
    share->count = report_sum(share->count, count);
}

static int by_rank(const void *left, const void *right)
{
    return ORDER(((const report_share *)left)->rank, ((const report_share *)right)->rank);
}

void report_merge_shares(share_list *list)
{
    report_share *shares = list->items;
    size_t rising = 1;
    while (rising < list->count && shares[rising - 1].rank < shares[rising].rank)
        rising++;
    if (rising >= list->count)
        return;
    ARRAY_SORT(*list, by_rank);
    size_t last = 0;
    for (size_t index = 1; index < list->count; index++) {
        if (shares[index].rank == shares[last].rank)
            shares[last].count = report_sum(shares[last].count, shares[index].count);
        else
            shares[++last] = shares[index];
    }
    list->count = last + 1;
}

int report_compare_frames(const source_frame *left, const source_frame *right)
{
    int order = strcmp(left->file, right->file);
    order = order ? order : ORDER(left->line, right->line);
    order = order ? order : strcmp(left->module, right->module);
    return order ? order : ORDER(left->offset, right->offset);
}

static int by_falling_count(const void *left_slot, const void *right_slot)
{
    const report_entry *left = *(report_entry *const *)left_slot;
    const report_entry *right = *(report_entry *const *)right_slot;
    int order = ORDER(right->count, left->count);
    for (size_t index = 0;
         !order && index < MIN(left->site->frames.count, right->site->frames.count); index++)
        order = report_compare_frames(&left->site->frames.items[index],
                                      &right->site->frames.items[index]);
    return order;
}

static int retains_then_largest(const void *left_slot, const void *right_slot)
{
    const report_clue *left = left_slot;
    const report_clue *right = right_slot;
    int order = ORDER(*left->kind != '\0', *right->kind != '\0');
    order = order ? order : ORDER(right->bytes, left->bytes);
    order = order ? order : ORDER(right->count, left->count);
    return order ? order : report_compare_frames(&left->site->at, &right->site->at);
}

static int by_importance(const void *left_slot, const void *right_slot)
{
    const report_finding *left = *(report_finding *const *)left_slot;
    const report_finding *right = *(report_finding *const *)right_slot;
    int order = ORDER(haft_problem_counts_objects(left->problem),
                      haft_problem_counts_objects(right->problem));
    order = order ? order : ORDER(right->count, left->count);
    order = order ? order : report_compare_frames(&left->site->at, &right->site->at);
    order = order ? order : strcmp(left->problem, right->problem);
    order = order ? order : strcmp(left->kind, right->kind);
    return order ? order : strcmp(left->detail, right->detail);
}

static int by_process(const void *left_slot, const void *right_slot)
{
    const report_file *left = left_slot;
    const report_file *right = right_slot;
    int order = ORDER(left->rank, right->rank);
    return order ? order : ORDER(left->started_ns, right->started_ns);
}

/* A process with two files counts once. */
static void count_processes(report *job)
{
    arena scratch = {0};
    map seen = {0};
    FOR_EACH_AT (file, job->files) {
        if (!file->audited)
            continue;
        size_t *const counts[] = {&job->processes, &job->cut_short, &job->running};
        const bool applies[] = {true, state_is_cut_short(file->state), state_may_run(file->state)};
        void **counted =
            map_slot(&scratch, &seen, &file->process, sizeof file->process); /* a bit for each */
        for (size_t bit = 0; bit < COUNT_OF(counts); bit++) {
            *counts[bit] += applies[bit] && !((uintptr_t)*counted >> bit & 1);
            *counted = (void *)((uintptr_t)*counted | (uintptr_t)applies[bit] << bit);
        }
    }
    arena_free(&scratch);
}

void report_close(report *job)
{
    FOR_EACH (finding, job->index->all) {
        report_merge_shares(&finding->shares);
        ARRAY_SORT(finding->origins, by_falling_count);
        const report_entry *commonest = finding->origins.items[0];
        finding->site = commonest->site;
        finding->detail = commonest->detail;
        const clue_list held = finding->clues;
        ARRAY_SORT(held, retains_then_largest);
        finding->clues = commonest->clues;
        FOR_EACH (clue, held)
            ARRAY_ADD(&job->memory, finding->clues, clue);
    }
    ARRAY_SORT(job->findings, by_importance);
    ARRAY_SORT(job->runtime_leaks, by_importance);
    ARRAY_SORT(job->unfinished, by_importance);
    ARRAY_SORT(job->files, by_process);
    count_processes(job);
}

bool report_clue_is_held(const report_finding *finding, const report_clue *clue)
{
    return *clue->kind && adds_up(finding->problem, clue);
}
