/* From totals, pending changes and histories to what each stack holds. No figure is trusted. */
#include "cli/load/readers.h"

#include "cli/timeline/resident.h"

typedef struct stored_total {
    haft_total_record record;
    level live; /* with what is pending */
    const char *kind;
    const char *history;    /* HAFT_HISTORY_STEPS figures, or NULL */
    int64_t seen_untouched; /* by haft run, at its latest look */
    bool was_filling, is_settled;
} stored_total;

enum {
    LEAST_FILLED = 2 << 20, /* its header alone may bring a huge page into a block */
    FILLED_TOTALS = 256,    /* how many can get a part of what was touched unseen */
};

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
    in->totals.items =
        arena_new(&in->scratch, in->later[HAFT_RECORD_TOTAL].count * sizeof(stored_total));
    FOR_EACH (body, in->later[HAFT_RECORD_TOTAL]) {
        stored_total total = {0};
        cursor_take(&body, &total.record, sizeof total.record);
        total.live = level_of(total.record.live);
        total.kind = cursor_text(&body);
        in->totals.items[in->totals.count++] = total;
        failed |= body.failed;
    }
    FOR_EACH (body, in->later[HAFT_RECORD_HISTORY]) {
        uint64_t number;
        cursor_take(&body, &number, sizeof number);
        stored_total *const total = total_number(in, number);
        if (!total || body.left < HAFT_HISTORY_STEPS * sizeof(int64_t))
            return false;
        total->history = body.at;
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

/* Counts up to @p most of the total's untouched bytes as live, and returns how many. */
static int64_t count_touched(stored_total *total, int64_t most)
{
    const int64_t bytes = MAX(MIN(most, total->record.untouched_bytes), 0);
    total->record.untouched_bytes -= bytes;
    total->live.bytes = bounded(total->live.bytes + bytes);
    return bytes;
}

/* Counts what haft run has seen in the largest blocks, and returns its sum. */
static int64_t count_watched(findings_file *in)
{
    const haft_resident *const resident = &in->start.resident;
    int64_t sum = 0;
    for (size_t row = 0; resident->watched_at && row < HAFT_WATCHED_BLOCKS; row++) {
        const haft_watched_block *const block = &resident->watched[row];
        const int64_t unit = (int64_t)HAFT_RESIDENT_UNIT, seen = unit * block->seen;
        const int64_t more = seen - unit * block->counted, rest = unit * block->size - seen;
        FOR_EACH_AT (total, in->totals) {
            if (!block->address || total->record.site + 1 != block->site)
                continue;
            total->was_filling |= more > LEAST_FILLED && rest > LEAST_FILLED;
            total->seen_untouched += rest;
            sum += count_touched(total, more);
        }
    }
    return sum;
}

/* How well it fits that @p gained bytes went to a total; less is better. A block that was seen
 * being filled comes first, then one of just that size, and vast reservations last. */
static int64_t misfit(const stored_total *total, int64_t gained)
{
    const int64_t untouched = total->record.untouched_bytes;
    return total->was_filling ? 0 : llabs(untouched - gained) < gained / 8 ? 1 : 2 + untouched;
}

/* The writer measures which pages are in use only when the program allocates. What has become
 * resident since, and is not new heap, must be in blocks that were untouched then. */
static void count_touched_since(findings_file *in, const haft_heap_record *heap,
                                const process_usage *process, int64_t live)
{
    const history *const steps = &process->heap_history;
    const int64_t latest = history_latest(&process->resident);
    int64_t gained = latest - bounded((int64_t)heap->resident_bytes) -
                     MAX(live - steps->points[steps->count - 2].amount, 0) - count_watched(in);
    const int64_t since_look = MAX(latest - bounded((int64_t)in->start.resident.watched_at), 0);
    const uint64_t rising = in->start.resident.survey.rising;
    const bool went_elsewhere = rising == HAFT_IN_STATIC || rising == HAFT_IN_STACKS;
    for (size_t round = 0; gained > 0 && round < FILLED_TOTALS; round++) {
        stored_total *best = NULL;
        FOR_EACH_AT (total, in->totals)
            if (total->record.untouched_bytes && !total->is_settled &&
                (!best || misfit(total, gained) < misfit(best, gained)))
                best = total;
        if (!best || (went_elsewhere && misfit(best, gained) > 1))
            return;
        const int64_t unseen = MAX(best->record.untouched_bytes - best->seen_untouched, 0);
        gained -= count_touched(best, MIN(gained, unseen + since_look));
        best->is_settled = true;
    }
}

static int64_t live_bytes_of(const findings_file *in, uint16_t account)
{
    int64_t live = 0;
    FOR_EACH_AT (total, in->totals)
        if (total->record.account == account)
            report_add_to(&live, total->live.bytes);
    return live;
}

/* Sets what each total holds now, and returns whether that is the peak. */
static bool settle(findings_file *in, uint16_t account, const haft_heap_record *heap,
                   const process_usage *process)
{
    FOR_EACH_AT (total, in->totals) {
        total->record.untouched_bytes = bounded(total->record.untouched_bytes);
        total->live = bounded_level(total->live);
    }
    if (!account && process->state != STATE_FINISHED && process->heap_history.count >= 2)
        count_touched_since(in, heap, process, live_bytes_of(in, account));
    return live_bytes_of(in, account) >= heap->peak_bytes;
}

static holding held_by(const stored_total *total, const haft_heap_record *heap, bool is_at_peak)
{
    const level peak = level_of(haft_total_at_peak(&total->record, heap->peak_number));
    return (holding){total->live, is_at_peak ? total->live : bounded_level(peak),
                     total->record.untouched_bytes, 0};
}

static int64_t held_at(const stored_total *total, size_t place)
{
    int64_t bytes;
    memcpy(&bytes, total->history + place * sizeof bytes, sizeof bytes);
    return bounded(bytes);
}

static sized_stack size_up(const stored_total *total, holding held)
{
    int64_t most = MAX(MAX(held.live.bytes, held.at_peak.bytes), held.untouched_bytes);
    for (size_t place = 0; total->history && place < HAFT_HISTORY_STEPS; place++)
        most = MAX(most, held_at(total, place));
    return (sized_stack){total->kind, most, total->record.site, 0, NULL};
}

bool totals_add_account(findings_file *in, uint16_t account, const haft_heap_record *heap,
                        usage *all, process_usage *process)
{
    size_t places[HAFT_HISTORY_STEPS];
    read_steps(heap, process, places);
    const bool is_at_peak = settle(in, account, heap, process);
    process->peak_ns =
        is_at_peak ? history_end_ns(&process->heap_history) : heap->peak_ns & INT64_MAX;

    const size_t count = in->totals.count, steps = process->heap_history.count - 1;
    sized_stack *const sized = arena_new(&in->scratch, count * sizeof *sized);
    for (size_t index = 0; index < count; index++) {
        const stored_total *const total = &in->totals.items[index];
        if (total->record.account == account)
            sized[index] = size_up(total, held_by(total, heap, is_at_peak));
    }
    const small_groups groups =
        account || all->keeps_shares ? (small_groups){0} : small_stacks_group(in, sized, count);
    if (all->is_brief && !account && !usage_may_be_explained(process))
        brief_sites_choose(in, sized, count, heap->peak_bytes);
    ARRAY(heap_reading) stacks = {0};
    ARRAY(int64_t) levels = {0}; /* of each reading: what its stacks without a history hold */
    FOR_EACH (site, groups) {
        ARRAY_ADD(&in->scratch, stacks, (heap_reading){.stack.site = site, .is_group = true});
        ARRAY_ADD(&in->scratch, levels, 0);
    }

    bool sound = true;
    for (size_t index = 0; index < count; index++) {
        const stored_total *const total = &in->totals.items[index];
        /* A site is symbolised only if it is needed. */
        if (!sized[index].bytes)
            continue;
        if (!sized[index].group) {
            const source_site *const site =
                sized[index].brief ?: findings_site(in, total->record.site);
            sound &= site != NULL;
            if (!site)
                continue;
            ARRAY_ADD(&in->scratch, stacks, (heap_reading){.stack.site = site});
            ARRAY_ADD(&in->scratch, levels, 0);
        }
        const size_t number = (sized[index].group ?: stacks.count) - 1;
        heap_reading *const read = &stacks.items[number];
        const holding held = held_by(total, heap, is_at_peak);
        read->kind = total->kind;
        holding_add(&read->stack.held, &held);
        for (size_t step = 0; total->history && step < steps; step++)
            report_add_to(&read->history[step], held_at(total, places[step]));
        /* A stack without a history has always been small, and is taken as level. */
        if (!total->history && held.live.bytes < HAFT_HISTORY_LEAST_BYTES)
            levels.items[number] += held.live.bytes;
        if (total->record.flags & HAFT_TOTAL_SHARED)
            resident_add_shared(all, read->stack.site, held.at_peak.bytes);
    }
    for (size_t number = 0; number < stacks.count; number++)
        for (size_t step = 0; step < steps; step++)
            report_add_to(&stacks.items[number].history[step], levels.items[number]);
    heap_add(all, process, stacks.items, stacks.count);
    return sound;
}

static bool add_heap(findings_file *in, cursor body)
{
    report *const job = in->job;
    process_usage *const process = usage_process(job, &in->identity);
    haft_heap_record heap;
    cursor_take(&body, &heap, sizeof heap);
    job->usage->sampled |= heap.sample_interval != 0;
    report_lost_by_runtime(job, NULL, (uint64_t)bounded(heap.lost_by_runtimes.bytes));
    return totals_add_account(in, 0, &heap, job->usage, process) && !body.failed;
}

bool totals_add_device_leaks(findings_file *in)
{
    bool sound = true;
    FOR_EACH_AT (total, in->totals)
        if (total->record.account && total->live.objects > 0 &&
            !(total->record.flags & HAFT_TOTAL_POOLED))
            sound &=
                findings_add_device_leak(in, total->record.site,
                                         (report_finding){.kind = total->kind,
                                                          .count = (uint64_t)total->live.objects,
                                                          .bytes = (uint64_t)total->live.bytes});
    return sound;
}

bool totals_read(findings_file *in)
{
    const bool sound = read_records(in);
    if (in->later[HAFT_RECORD_HEAP].count)
        return add_heap(in, in->later[HAFT_RECORD_HEAP].items[0]) && sound;
    return (in->start.header.phase != HAFT_STORE_RUNNING || add_unfinished(in)) && sound;
}
