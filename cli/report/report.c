/* Merging. Findings of one problem and kind at one source line become one, which remembers each
 * distinct stack and each rank's share. Nothing else of a process's findings is kept. */
#include "cli/report/report.h"

#include "finding/record/store_format.h"
#include "finding/text.h"

#include <sys/stat.h>

/* What becomes of all findings with one problem, kind and stack. */
typedef struct known_stack {
    report_finding origin;
    report_finding *finding;      /* of which it is a part; NULL if it is hidden */
    suppression_use *suppression; /* that hides it */
} known_stack;

/* A key of the report's maps, with no padding. */
typedef struct merge_key {
    const char *problem;
    const char *kind;
    uintptr_t where;
    uintptr_t flags;
    const void *owner; /* a runtime's name; for what a leak holds, the finding */
} merge_key;

report *report_new(const report *first)
{
    report *job = memory_new(1, sizeof *job);
    *job = (report){.folder = "",
                    .command = "",
                    .symbols = first ? first->symbols : symbolizer_new(),
                    .borrows_symbols = first};
    runtimes_parse(&job->memory, &job->runtimes, "the built-in rules", runtimes_built_in(),
                   &job->errors);
    return job;
}

void report_free(report *job)
{
    if (!job->borrows_symbols)
        symbolizer_free(job->symbols);
    arena_free(&job->suppressions.memory);
    arena_free(&job->memory);
    memory_free(job);
}

static const char *word(report *job, const char *text)
{
    void **slot = map_slot(&job->memory, &job->words, text, strlen(text));
    if (!*slot)
        *slot = arena_text(&job->memory, text);
    return *slot;
}

static void add_share(arena *memory, share_list *shares, int32_t rank, uint64_t count)
{
    if (!shares->count || shares->items[shares->count - 1].rank != rank)
        ARRAY_ADD(memory, *shares, (report_share){.rank = rank});
    report_share *share = &shares->items[shares->count - 1];
    share->count = report_sum(share->count, count);
}

void report_unchecked(report *job, bool whole, int32_t rank, const char *what, const char *why)
{
    const merge_key key = {word(job, what), word(job, why), .flags = whole};
    report_gap *const gap = map_record(&job->memory, &job->gaps, &key, sizeof key, sizeof *gap);
    if (!gap->what) {
        *gap = (report_gap){.what = word(job, what), .why = word(job, why), .whole = whole};
        ARRAY_ADD(&job->memory, job->unchecked, gap);
    }
    add_share(&job->memory, &gap->shares, rank, 1);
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

bool report_source_changed(const report *job, const char *path)
{
    struct stat status;
    return job->files.count > 0 && stat(path, &status) == 0 &&
           (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec >
               job->files.items[0].started_ns;
}

static void count_hidden(report *job, suppression_use *rule, uint64_t count)
{
    rule->hidden = report_sum(rule->hidden, count);
    job->suppressed = report_sum(job->suppressed, count);
}

bool report_suppresses(report *job, const report_finding *finding)
{
    suppression_use *rule = suppress_match(&job->suppressions, finding);
    if (rule)
        count_hidden(job, rule, finding->count);
    return rule;
}

void report_lost_by_runtime(report *job, const char *name, uint64_t bytes)
{
    job->lost_by_runtimes = report_sum(job->lost_by_runtimes, bytes);
    if (name && map_add(&job->memory, &job->runtimes_by_name, name))
        ARRAY_ADD(&job->memory, job->leaky_runtimes, name);
}

/* Whether a clue counts what a leak holds, or its retains. Such clues add up. */
static bool adds_up(const char *problem, const report_clue *clue)
{
    return clue->count && haft_problem_counts_objects(problem);
}

/* Only some occurrences of a bad write to the heap are caught at the store. */
static bool is_store(const report_finding *finding, const report_clue *clue)
{
    return strcmp(clue->role, HAFT_ROLE_WRITTEN) == 0 && strcmp(finding->kind, "memory") == 0 &&
           !finding->from_memcheck;
}

/* Whether such clues are gathered by line from all occurrences, and not taken from one. */
static bool is_gathered(const report_finding *finding, const report_clue *clue)
{
    return clue != finding->clues.items &&
           (adds_up(finding->problem, clue) || is_store(finding, clue));
}

static void add_held(report *job, report_finding *finding, const report_clue *part)
{
    const report_clue empty = {word(job, part->role), part->site, word(job, part->kind), 0, 0};
    const merge_key key = {empty.role, empty.kind, part->site->place, 0, finding};
    void **const number = map_slot(&job->memory, &job->held, &key, sizeof key);
    if (!*number) {
        ARRAY_ADD(&job->memory, finding->clues, empty);
        *number = (void *)finding->clues.count;
    }
    report_clue *const sum = &finding->clues.items[(uintptr_t)*number - 1];
    sum->count = report_sum(sum->count, part->count);
    sum->bytes = report_sum(sum->bytes, part->bytes);
}

/* Keeps the first finding from a stack, and makes it a part of the finding for its line. */
static void add_stack(report *job, known_stack *stack, const report_finding *found, merge_key key)
{
    report_finding *const origin = &stack->origin;
    *origin = *found;
    origin->detail = word(job, found->detail);
    origin->count = origin->bytes = 0;
    origin->clues = (clue_list){0};
    if (!found->runtime && (stack->suppression = suppress_match(&job->suppressions, found)))
        return;
    if (found->clues.count)
        key.where = found->site->place;
    stack->finding =
        map_record(&job->memory, &job->findings_by_place, &key, sizeof key, sizeof *origin);
    if (!stack->finding->problem) {
        *stack->finding = *origin;
        ARRAY_ADD(&job->memory,
                  *(found->runtime      ? &job->runtime_leaks
                    : found->unfinished ? &job->unfinished
                                        : &job->findings),
                  stack->finding);
    }
    ARRAY_ADD(&job->memory, stack->finding->origins, origin);
    FOR_EACH_AT (clue, found->clues)
        if (!is_gathered(found, clue))
            ARRAY_ADD(&job->memory, origin->clues,
                      (report_clue){word(job, clue->role), clue->site, word(job, clue->kind),
                                    report_sum(clue->count, 0), report_sum(clue->bytes, 0)});
}

void report_add(report *job, int32_t rank, report_finding found)
{
    found.problem = word(job, found.problem);
    found.kind = word(job, found.kind);
    found.site =
        found.clues.count ? found.clues.items[0].site : symbolizer_site_from(job->symbols, NULL, 0);
    /* Findings about settings have no site, and differ in their text. */
    const void *const where = found.clues.count ? (void *)found.site : word(job, found.detail);
    const merge_key key = {found.problem, found.kind, (uintptr_t)where,
                           found.unfinished + 2U * found.from_memcheck, found.runtime};
    known_stack *stack = map_record(&job->memory, &job->stacks, &key, sizeof key, sizeof *stack);
    if (!stack->origin.problem)
        add_stack(job, stack, &found, key);
    if (!stack->finding) {
        count_hidden(job, stack->suppression, found.count);
        return;
    }

    stack->origin.count = report_sum(stack->origin.count, found.count);
    report_add_share(&job->memory, stack->finding, rank, found.count, found.bytes);
    FOR_EACH_AT (clue, found.clues)
        if (is_gathered(&found, clue))
            add_held(job, stack->finding, clue);
}

void report_add_created(report *job, int32_t rank, const source_site *site, report_finding found)
{
    found.problem = found.unfinished ? "live" : "leak";
    found.detail = "";
    found.clues = (clue_list){&(report_clue){.role = "created", .site = site, .kind = ""}, 1, 1};
    report_add(job, rank, found);
}

void report_add_share(arena *memory, report_finding *finding, int32_t rank, uint64_t count,
                      uint64_t bytes)
{
    finding->count = report_sum(finding->count, count);
    finding->bytes = report_sum(finding->bytes, bytes);
    add_share(memory, &finding->shares, rank, count);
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
    const report_finding *left = *(report_finding *const *)left_slot;
    const report_finding *right = *(report_finding *const *)right_slot;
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

static bool is_first_file(arena *memory, map *seen, const report_file *file)
{
    return map_number(memory, seen, &file->process, sizeof file->process, &(size_t){0});
}

/* A process with two files counts once. */
static void count_processes(report *job)
{
    arena scratch = {0};
    map all = {0}, cut_short = {0}, running = {0};
    FOR_EACH_AT (file, job->files) {
        if (!file->audited)
            continue;
        job->processes += is_first_file(&scratch, &all, file);
        job->cut_short +=
            state_is_cut_short(file->state) && is_first_file(&scratch, &cut_short, file);
        job->running += state_may_run(file->state) && is_first_file(&scratch, &running, file);
    }
    arena_free(&scratch);
}

static void close_findings(report *job, finding_list list)
{
    FOR_EACH (finding, list) {
        report_merge_shares(&finding->shares);
        ARRAY_SORT(finding->origins, by_falling_count);
        const report_finding *commonest = finding->origins.items[0];
        finding->site = commonest->site;
        finding->detail = commonest->detail;
        const clue_list held = finding->clues;
        ARRAY_SORT(held, retains_then_largest);
        finding->clues = commonest->clues;
        FOR_EACH (clue, held)
            ARRAY_ADD(&job->memory, finding->clues, clue);
    }
    ARRAY_SORT(list, by_importance);
}

static bool has_store_at(finding_list findings, const source_site *site)
{
    FOR_EACH (finding, findings)
        FOR_EACH_AT (clue, finding->clues)
            if (is_store(finding, clue) && clue->site->place == site->place)
                return true;
    return false;
}

/* u[n] += 1 is one mistake, whether or not the compiler made a load of its own for it. */
static void drop_reads_of_updates(finding_list *findings)
{
    size_t kept = 0;
    for (size_t index = 0; index < findings->count; index++) {
        report_finding *const each = findings->items[index];
        if (strcmp(each->problem, "invalid-read") != 0 || each->from_memcheck ||
            !has_store_at(*findings, each->site))
            findings->items[kept++] = each;
    }
    findings->count = kept;
}

void report_close(report *job)
{
    close_findings(job, job->findings);
    drop_reads_of_updates(&job->findings);
    close_findings(job, job->runtime_leaks);
    close_findings(job, job->unfinished);
    FOR_EACH (gap, job->unchecked)
        report_merge_shares(&gap->shares);
    ARRAY_SORT(job->files, by_process);
    count_processes(job);
}

bool report_clue_is_held(const report_finding *finding, const report_clue *clue)
{
    return *clue->kind && adds_up(finding->problem, clue);
}
