/* From totals, pending changes and histories to what each stack holds. No figure is trusted. */
#include "cli/load/readers.h"

typedef struct stored_total {
    haft_total_record record;
    level live; /* with what is pending */
    const char *kind;
    cursor history;
} stored_total;

_Static_assert(HAFT_HISTORY_STEPS < HISTORY_POINTS, "a trace also holds the present");

static int64_t bounded(int64_t figure)
{
    return figure < 0 ? 0 : figure < HEAP_MOST ? figure : HEAP_MOST;
}

static level level_of(haft_amount amount)
{
    return (level){amount.blocks, amount.bytes};
}

static level bounded_level(level amount)
{
    return (level){bounded(amount.objects), bounded(amount.bytes)};
}

static stored_total *total_number(const findings_file *in, uint64_t number)
{
    return number - 1 < in->totals.count ? &in->totals.items[number - 1] : NULL;
}

static bool read_records(findings_file *in)
{
    bool failed = false;
    FOR_EACH (body, in->later[HAFT_RECORD_TOTAL]) {
        stored_total total = {0};
        cursor_take(&body, &total.record, sizeof total.record);
        total.live = level_of(total.record.live);
        total.kind = cursor_text(&body);
        ARRAY_ADD(&in->scratch, in->totals, total);
        failed |= body.failed;
    }
    FOR_EACH (body, in->later[HAFT_RECORD_HISTORY]) {
        uint64_t number;
        cursor_take(&body, &number, sizeof number);
        stored_total *const total = total_number(in, number);
        if (!total || body.left < HAFT_HISTORY_STEPS * sizeof(int64_t))
            return false;
        total->history = body;
    }
    FOR_EACH (body, in->later[HAFT_RECORD_PENDING]) {
        haft_pending_record record;
        cursor_take(&body, &record, sizeof record);
        failed |= body.failed;
        /* An entry may name a total that was added after the file's length was read. */
        for (size_t place = 0; place < HAFT_PENDING_PLACES; place++) {
            stored_total *const total = total_number(in, record.entries[place].total);
            if (total)
                total->live = level_sum(total->live, level_of(record.entries[place].change));
        }
    }
    return !failed;
}

static bool add_unfinished(findings_file *in)
{
    FOR_EACH_AT (total, in->totals) {
        const level live = bounded_level(total->live);
        if (!live.objects || total->record.account)
            continue;
        const source_site *site = findings_site(in, total->record.site);
        if (!site)
            return false;
        report_add_created(in->job, in->identity.rank, site,
                           (report_finding){.kind = total->kind,
                                            .count = (uint64_t)live.objects,
                                            .bytes = (uint64_t)live.bytes,
                                            .unfinished = true});
    }
    return true;
}

/* Fills the process's trace with the steps by rising time, and @p places with where each lies. */
static void read_steps(const haft_heap_record *heap, process_usage *process, size_t *places)
{
    history *const steps = &process->heap_history;
    steps->count = 0;
    for (size_t place = 0; place < HAFT_HISTORY_STEPS; place++) {
        const uint64_t ns = heap->steps[place].time_ns & INT64_MAX;
        if (!ns)
            continue;
        const size_t at = history_insert(steps, ns, bounded(heap->steps[place].live_bytes));
        memmove(&places[at + 1], &places[at], (steps->count - 1 - at) * sizeof *places);
        places[at] = place;
    }
    /* While a process waits, its rate falls. For a dead one, the rate of its last steps stands. */
    uint64_t now_ns = history_end_ns(steps);
    if (state_may_run(process->state))
        now_ns = MAX(now_ns, history_end_ns(&process->resident));
    steps->points[steps->count++].ns = now_ns;
}

/* The writer measures which pages are in use only when the program allocates. Memory that has
 * become resident since, and is not new heap, must be in blocks that were untouched then. Returns
 * the share of the untouched bytes that this makes up, from 0 to 1. */
static double part_touched_since(const findings_file *in, const haft_heap_record *heap,
                                 const process_usage *process)
{
    double untouched = 0;
    double live = 0;
    FOR_EACH_AT (total, in->totals) {
        untouched += (double)bounded(total->record.untouched_bytes);
        live += (double)bounded(total->live.bytes);
    }
    const history *const steps = &process->heap_history;
    if (process->state == STATE_FINISHED || untouched <= 0 || steps->count < 2)
        return 0;
    const double new_heap = live - (double)steps->points[steps->count - 2].amount;
    const double gained = (double)history_latest(&process->resident) -
                          (double)heap->resident_bytes - (new_heap > 0 ? new_heap : 0);
    return gained <= 0 ? 0 : gained < untouched ? gained / untouched : 1;
}

/* Sets what each total holds now, and returns whether that is the peak. */
static bool settle(findings_file *in, const haft_heap_record *heap, const process_usage *process)
{
    const double part = part_touched_since(in, heap, process);
    uint64_t live = 0;
    FOR_EACH_AT (total, in->totals) {
        const int64_t untouched = bounded(total->record.untouched_bytes);
        const int64_t touched = (int64_t)(part * (double)untouched);
        total->record.untouched_bytes = bounded(untouched - touched);
        total->live = bounded_level(level_sum(total->live, (level){0, touched}));
        live = report_sum(live, (uint64_t)total->live.bytes);
    }
    return (int64_t)live >= heap->peak_bytes;
}

static bool add_heap(findings_file *in, cursor body)
{
    report *const job = in->job;
    process_usage *const process = usage_process(job, &in->identity);
    haft_heap_record heap;
    cursor_take(&body, &heap, sizeof heap);
    job->usage->sampled |= heap.sample_interval != 0;
    report_lost_by_runtime(job, NULL, (uint64_t)bounded(heap.lost_by_runtimes.bytes));
    size_t places[HAFT_HISTORY_STEPS];
    read_steps(&heap, process, places);
    const bool at_peak = settle(in, &heap, process);
    process->peak_ns = at_peak ? history_end_ns(&process->heap_history) : heap.peak_ns & INT64_MAX;

    ARRAY(heap_reading) stacks = {0};
    bool sound = !body.failed;
    FOR_EACH_AT (total, in->totals) {
        const level peak = level_of(haft_total_at_peak(&total->record, heap.peak_number));
        heap_reading read = {.kind = total->kind,
                             .stack.held = {total->live,
                                            at_peak ? total->live : bounded_level(peak),
                                            total->record.untouched_bytes, 0}};
        const holding *const held = &read.stack.held;
        /* A site is symbolised only if it is needed. */
        if (!held->live.bytes && !held->at_peak.bytes && !held->untouched_bytes &&
            !total->history.at)
            continue;
        for (size_t step = 0; step + 1 < process->heap_history.count; step++) {
            /* A stack without a history has always been small, and is taken as level. */
            int64_t bytes = held->live.bytes < HAFT_HISTORY_LEAST_BYTES ? held->live.bytes : 0;
            if (total->history.at)
                memcpy(&bytes, total->history.at + places[step] * sizeof bytes, sizeof bytes);
            read.history[step] = bounded(bytes);
        }
        if ((read.stack.site = findings_site(in, total->record.site)))
            ARRAY_ADD(&in->scratch, stacks, read);
        else
            sound = false;
    }
    heap_add(job->usage, process, stacks.items, stacks.count);
    return sound;
}

bool totals_read(findings_file *in)
{
    const bool sound = read_records(in);
    if (in->later[HAFT_RECORD_HEAP].count)
        return add_heap(in, in->later[HAFT_RECORD_HEAP].items[0]) && sound;
    return (in->start.header.phase != HAFT_STORE_RUNNING || add_unfinished(in)) && sound;
}
