/* A findings file grows with every stack that was ever sampled, and the ranks of a host have mostly
 * the same stacks. So each site is stored once for the host, and each process keeps only its
 * largest stacks. The others are summed: by their innermost frames where many small ones make a
 * large line, and else all together. So every total stays right. What threads have pending is added
 * in. Other records, known or not, are copied as they are. */
#include "cli/load/condense.h"

#include "cli/load/readers.h"
#include "cli/support/text.h"

enum {
    LEAST_STACKS = 6,
    MOST_STACKS = 256,
    HOST_STACKS = 4096,  /* keeps the file small, and its renewal cheap */
    JOB_STACKS = 600000, /* keeps the report of a large job within a few seconds */
    NOTABLE_FACTOR = 8,
    GROUP_SHARE = 32, /* of a process's heap, from which on small stacks keep their common frames */
};

typedef struct total {
    haft_total_record record;
    cursor kind; /* and whatever a later release has put after it */
    haft_history_record history;
    int64_t weight;
    bool is_summed;
} total;

typedef ARRAY(total *) total_list;

/* Small stacks that begin alike. */
typedef struct group {
    total_list members;
    int64_t weight;
    cursor site;
} group;

typedef struct condenser {
    host_draft *draft;
    findings_file file;
    input rest; /* the records that come after the sites */
    ARRAY(total) totals, sums;
    ARRAY(cursor) sum_sites;    /* numbered on from the file's own */
    ARRAY(uint32_t) idle_sites; /* of counters and totals that were left out */
    ARRAY(cursor) pending;
    uint64_t peak_number;
    bool keeps_all_sites; /* since a copied record may name any */
} condenser;

size_t condense_allowance(size_t processes, size_t ranks, bool is_notable)
{
    const size_t share = MIN(HOST_STACKS / MAX(processes, 1), JOB_STACKS / MAX(ranks, 1));
    return MIN(MAX(share, LEAST_STACKS) * (is_notable ? NOTABLE_FACTOR : 1), MOST_STACKS);
}

static void put(input *records, uint32_t type, const void *bytes, size_t size)
{
    char *const body = host_record_add(records, type, size);
    if (size)
        memcpy(body, bytes, size);
}

static bool may_name_sites(uint32_t type)
{
    return type != HAFT_RECORD_PROCESS && type != HAFT_RECORD_HEAP && type != HAFT_RECORD_NOTE &&
           type != HAFT_RECORD_UNCHECKED && type != HAFT_RECORD_MODULE &&
           type != HAFT_RECORD_WITHDRAWN;
}

/* Returns false for a record that is to be copied. */
static bool take(condenser *work, uint32_t type, cursor body)
{
    if (type == HAFT_RECORD_PENDING) {
        ARRAY_ADD(&work->file.scratch, work->pending, body);
        return true;
    }
    if (type == HAFT_RECORD_HEAP) {
        haft_heap_record heap;
        cursor_take(&body, &heap, sizeof heap);
        work->peak_number = heap.peak_number;
        return false;
    }
    if (type == HAFT_RECORD_COUNTER) {
        haft_counter_record counter;
        cursor_take(&body, &counter, sizeof counter);
        if (counter.live > 0 && work->file.start.header.phase != HAFT_STORE_FINISHED)
            return false;
        ARRAY_ADD(&work->file.scratch, work->idle_sites, counter.site);
        return true;
    }
    if (type == HAFT_RECORD_TOTAL) {
        total added = {0};
        cursor_take(&body, &added.record, sizeof added.record);
        added.kind = body;
        ARRAY_ADD(&work->file.scratch, work->totals, added);
        return true;
    }
    if (type == HAFT_RECORD_HISTORY) {
        haft_history_record steps;
        cursor_take(&body, &steps, sizeof steps);
        if (steps.total - 1 < work->totals.count)
            work->totals.items[steps.total - 1].history = steps;
        return true;
    }
    if (findings_take_site(&work->file, type, body))
        return true;
    work->keeps_all_sites |= may_name_sites(type);
    return false;
}

static void add_pending(condenser *work)
{
    FOR_EACH (body, work->pending) {
        haft_pending_record record;
        cursor_take(&body, &record, sizeof record);
        for (size_t place = 0; place < HAFT_PENDING_PLACES; place++) {
            const haft_pending_entry entry = record.entries[place];
            if (!entry.total || entry.total > work->totals.count)
                continue;
            /* What it held at the peak must not change with it. */
            haft_total_record *const changed = &work->totals.items[entry.total - 1].record;
            changed->at_peak = haft_total_at_peak(changed, work->peak_number);
            changed->peak_number = work->peak_number;
            const level live = level_sum((level){changed->live.blocks, changed->live.bytes},
                                         (level){entry.change.blocks, entry.change.bytes});
            changed->live = (haft_amount){.bytes = live.bytes, .blocks = live.objects};
        }
    }
}

static int by_weight(const void *left, const void *right)
{
    return ORDER((*(total *const *)right)->weight, (*(total *const *)left)->weight);
}

static void add_amount(haft_amount *sum, haft_amount part)
{
    report_add_to(&sum->bytes, MAX(part.bytes, 0));
    report_add_to(&sum->blocks, MAX(part.blocks, 0));
}

static void add_to_sum(condenser *work, total *sum, total *small)
{
    add_amount(&sum->record.live, small->record.live);
    add_amount(&sum->record.at_peak, haft_total_at_peak(&small->record, work->peak_number));
    report_add_to(&sum->record.untouched_bytes, MAX(small->record.untouched_bytes, 0));
    for (size_t step = 0; step < HAFT_HISTORY_STEPS; step++)
        report_add_to(&sum->history.live_bytes[step], MAX(small->history.live_bytes[step], 0));
    sum->history.total |= small->history.total;
    small->is_summed = true;
    ARRAY_ADD(&work->file.scratch, work->idle_sites, small->record.site);
}

static bool is_watched(const condenser *work, uint32_t site)
{
    const haft_watched_block *const blocks = work->file.start.resident.watched;
    for (size_t row = 0; row < HAFT_WATCHED_BLOCKS; row++)
        if (blocks[row].address && blocks[row].site == site + 1)
            return true;
    return false;
}

static cursor encoded(arena *scratch, const haft_site *site)
{
    void *const bytes = arena_new(scratch, haft_site_encode(site, NULL));
    return (cursor){.at = bytes, .left = haft_site_encode(site, bytes)};
}

/* Sums those of @p stacks that are not summed yet at @p site, with one total for each kind. */
static void sum_at(condenser *work, total_list stacks, cursor site)
{
    arena *const scratch = &work->file.scratch;
    const size_t first = work->sums.count;
    haft_total_record none = {.peak_number = work->peak_number,
                              .site = (uint32_t)(work->file.sites.count + work->sum_sites.count)};
    map kinds = {0};
    FOR_EACH (small, stacks) {
        if (small->is_summed)
            continue;
        cursor kind = small->kind;
        none.flags = small->record.flags;
        const uint64_t key[] = {text_digest(cursor_text(&kind)), none.flags};
        size_t number;
        if (map_number(scratch, &kinds, key, sizeof key, &number))
            ARRAY_ADD(scratch, work->sums, (total){.record = none, .kind = small->kind});
        add_to_sum(work, &work->sums.items[first + number], small);
    }
    if (work->sums.count > first)
        ARRAY_ADD(scratch, work->sum_sites, site);
}

/* Keeps the innermost @p depth frames of machine code, and as many of a script. Returns a digest.
 */
static uint64_t cut_site(stored_site *site, uint32_t depth)
{
    uint32_t kept = 0, seen[2] = {0};
    uint64_t digest = text_digest(site->function) + text_digest(site->file) + (uint32_t)site->line;
    for (uint32_t index = 0; index < site->frame_count; index++) {
        const haft_frame frame = site->frames[index];
        if (seen[haft_script_function(frame.build_id) != NULL]++ >= depth)
            continue;
        site->frames[kept++] = frame;
        digest = haft_hash_word(digest + text_digest(frame.build_id), frame.offset);
    }
    site->frame_count = (uint8_t)kept;
    return digest;
}

/* Sums the stacks that share @p depth frames, wherever several together reach @p least_weight. */
static void sum_alike(condenser *work, total_list stacks, uint32_t depth, int64_t least_weight)
{
    arena *const scratch = &work->file.scratch;
    ARRAY(group) groups = {0};
    map numbers = {0};
    FOR_EACH (small, stacks) {
        const cursor bytes = small->is_summed || small->weight <= 0
                                 ? (cursor){0}
                                 : findings_site_bytes(&work->file, small->record.site);
        stored_site site;
        if (!bytes.at || !stored_site_decode(bytes.at, bytes.left, &site))
            continue;
        size_t number;
        if (map_number(scratch, &numbers, &(uint64_t){cut_site(&site, depth)}, sizeof(uint64_t),
                       &number))
            ARRAY_ADD(scratch, groups, (group){0});
        group *const alike = &groups.items[number];
        ARRAY_ADD(scratch, alike->members, small);
        report_add_to(&alike->weight, small->weight);
        if (!alike->site.at && alike->members.count > 1 && alike->weight >= least_weight)
            alike->site = encoded(scratch, &(haft_site){.file = site.file,
                                                        .function = site.function,
                                                        .line = site.line,
                                                        .frames = site.frames,
                                                        .frame_count = site.frame_count});
    }
    FOR_EACH_AT (alike, groups)
        if (alike->site.at)
            sum_at(work, alike->members, alike->site);
}

/* A device's stacks all stay. So do those of large blocks that may be filling just now. */
static void sum_small_stacks(condenser *work, size_t allowance)
{
    static const uint32_t depths[] = {12, 6, 3, 1};
    static const haft_site remainder = {
        .file = "", .function = "smaller stacks together", .line = HAFT_LABEL_LINE};
    arena *const scratch = &work->file.scratch;
    total_list order = {0}, small = {0};
    int64_t held = 0;
    FOR_EACH_AT (each, work->totals) {
        if (each->record.account)
            continue;
        const int64_t at_peak = haft_total_at_peak(&each->record, work->peak_number).bytes;
        report_add_to(&held, MAX(at_peak, 0));
        each->weight = MAX(MAX(each->record.live.bytes, each->record.untouched_bytes), at_peak);
        if (!is_watched(work, each->record.site))
            ARRAY_ADD(scratch, order, each);
    }
    ARRAY_SORT(order, by_weight);
    for (size_t index = allowance; index < order.count; index++)
        ARRAY_ADD(scratch, small, order.items[index]);
    for (size_t row = 0; row < COUNT_OF(depths); row++)
        sum_alike(work, small, depths[row], held / GROUP_SHARE);
    sum_at(work, small, encoded(scratch, &remainder));
    FOR_EACH_AT (sum, work->sums)
        ARRAY_ADD(scratch, work->totals, *sum);
}

static void put_totals(condenser *work)
{
    uint64_t number = 0;
    FOR_EACH_AT (each, work->totals) {
        if (each->is_summed)
            continue;
        char *const body =
            host_record_add(&work->rest, HAFT_RECORD_TOTAL, sizeof each->record + each->kind.left);
        memcpy(mempcpy(body, &each->record, sizeof each->record), each->kind.at, each->kind.left);
        number++;
        if (each->history.total) {
            each->history.total = number;
            put(&work->rest, HAFT_RECORD_HISTORY, &each->history, sizeof each->history);
        }
    }
}

/* Adds the sites that are still needed to the host's, and writes which those are to @p out. */
static void put_sites(condenser *work, input *out)
{
    arena *const scratch = &work->file.scratch;
    host_draft *const draft = work->draft;
    const uint32_t count = (uint32_t)work->file.sites.count;
    bool *const is_idle = arena_new(scratch, count + 1);
    FOR_EACH (site, work->idle_sites)
        is_idle[MIN(site, count)] = site < count && !work->keeps_all_sites;
    /* A site may serve several totals and counters, and a refusal. */
    FOR_EACH_AT (each, work->totals)
        is_idle[MIN(each->record.site, count)] &= each->is_summed;
    is_idle[MIN(work->file.start.refusal.site - 1, count)] = false;
    cursor body, records = {.at = work->rest.bytes, .left = work->rest.size};
    for (uint32_t type; next_record(&records, &type, &body);) {
        haft_counter_record counter;
        cursor_take(&body, &counter, sizeof counter);
        if (type == HAFT_RECORD_COUNTER)
            is_idle[MIN(counter.site, count)] = false;
    }
    ARRAY(host_site_number) numbers = {0};
    for (uint32_t own = 0; own < count + work->sum_sites.count; own++) {
        const cursor site = own >= count   ? work->sum_sites.items[own - count]
                            : is_idle[own] ? (cursor){0}
                                           : findings_site_bytes(&work->file, own);
        size_t shared;
        if (!site.at)
            continue;
        if (map_number(&draft->memory, &draft->sites, site.at, site.left, &shared))
            put(&draft->records, HOST_RECORD_SITE, site.at, site.left);
        ARRAY_ADD(scratch, numbers, (host_site_number){own, (uint32_t)shared});
    }
    put(out, HAFT_RECORD_HOST_SITES, numbers.items, numbers.count * sizeof *numbers.items);
}

void condense_add(host_draft *draft, const input *file, size_t allowance, uint64_t ended_ns)
{
    condenser work = {.draft = draft};
    if (findings_identify(file->bytes, file->size, STATE_ENDED, &work.file))
        return;
    input first = {0};
    cursor body;
    for (uint32_t type; next_record(&work.file.records, &type, &body);)
        if (!take(&work, type, body))
            put(type == HAFT_RECORD_PROCESS ? &first : &work.rest, type, body.at, body.left);
    if (ended_ns)
        put(&work.rest, HAFT_RECORD_END, &ended_ns, sizeof ended_ns);
    add_pending(&work);
    sum_small_stacks(&work, allowance);
    put_sites(&work, &first);
    put_totals(&work);

    haft_store_header header = work.file.start.header;
    header.length = header.header_size + first.size + work.rest.size;
    char *const start = host_record_add(
        &draft->records, ended_ns ? HOST_RECORD_ENDED : HOST_RECORD_RUNNING, header.length);
    char *const end =
        mempcpy(mempcpy(start, file->bytes, header.header_size), first.bytes, first.size);
    if (work.rest.size)
        memcpy(end, work.rest.bytes, work.rest.size);
    memcpy(start, &header, sizeof header);
    memory_free(first.bytes);
    memory_free(work.rest.bytes);
    arena_free(&work.file.scratch);
}

void condense_free(host_draft *draft)
{
    memory_free(draft->records.bytes);
    arena_free(&draft->memory);
}
