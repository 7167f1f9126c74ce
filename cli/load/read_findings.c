/* The reader of one process's findings file. It trusts no length or number in it. */
#include "cli/load/readers.h"

#include "cli/support/text.h"
#include "cli/timeline/crash.h"

#include <inttypes.h>

static const char cut[] = "it is cut short";

static const char *read_start(const char *bytes, size_t size, haft_store_start *start)
{
    haft_store_header *const header = &start->header;
    if (!size)
        return "it is empty, as a full disk leaves it";
    if (memcmp(bytes, HAFT_STORE_MAGIC, MIN(size, sizeof header->magic)) != 0)
        return "it is not a findings file of haft's";
    if (size < sizeof *header)
        return cut;
    memcpy(header, bytes, sizeof *header);
    if (header->version == __builtin_bswap32(HAFT_STORE_VERSION))
        return "it is from a machine of the other byte order; run haft report there";
    if (header->version != HAFT_STORE_VERSION)
        return "its format version is not 1, so it needs a later haft";
    if (header->header_size < sizeof *header || header->header_size > header->length ||
        header->phase > HAFT_STORE_FINISHED)
        return "its header is damaged";
    if (header->header_size > size)
        return cut;
    if (header->header_size >= HAFT_VITALS_END)
        memcpy(start, bytes,
               header->header_size >= sizeof *start ? sizeof *start : HAFT_VITALS_END);
    return NULL;
}

/* The state of a process that has finalized is "finished" however it ended, so this asks what the
 * state would be without that. */
static missed_check missed_check_of(haft_store_start start, process_state seen)
{
    start.header.phase = HAFT_STORE_RUNNING;
    const process_state state = vitals_state(&start, seen);
    const uint32_t flags = start.vitals.flags;
    if (flags & HAFT_VITALS_ABORTED || state == STATE_KILLED || state_may_run(state))
        return MISSED_NOTHING;
    if (flags & HAFT_VITALS_EXITING || (flags & HAFT_VITALS_STATUS && !start.vitals.wait_status))
        return MISSED_WHOLLY;
    return state == STATE_ENDED ? MISSED_UNSEEN : MISSED_NOTHING;
}

const char *findings_identify(const char *bytes, size_t size, process_state seen, findings_file *in)
{
    *in = (findings_file){.size = size};
    const char *trouble = read_start(bytes, size, &in->start);
    if (trouble)
        return trouble;
    const haft_store_header header = in->start.header;
    report_file *const file = &in->identity;
    cursor records = in->records = (cursor){.at = bytes + header.header_size,
                                            .left = MIN(header.length, size) - header.header_size};
    cursor body;
    uint32_t type;
    if (!next_record(&records, &type, &body) || type != HAFT_RECORD_PROCESS)
        return header.length > size ? cut : "it does not say which process wrote it";
    *file = (report_file){
        .process = header.process,
        .started_ns = header.started_ns,
        .pid = header.pid,
        .rank = MAX(header.rank, NO_RANK),
        .world_size = MAX(header.world_size, 0),
        .missed_at_end = missed_check_of(in->start, seen),
        .heap_only = header.phase == 0,
        .audited = header.phase != 0 || in->start.vitals.flags & HAFT_VITALS_CRASHED,
    };
    cursor other;
    while (!file->audited && next_record(&records, &type, &other))
        file->audited = type == HAFT_RECORD_HEAP || type == HAFT_RECORD_DEVICE;
    file->state = file->audited ? vitals_state(&in->start, seen) : STATE_FINISHED;
    file->host = cursor_text(&body);
    file->program = cursor_text(&body);
    file->run_id = cursor_text(&body);
    return body.failed ? "its first record is damaged" : NULL;
}

/* Set once the objects of a kind from a site have been read as a leak. */
static void **leak_mark(findings_file *file, uint64_t site, const char *kind)
{
    const uint64_t key[] = {site, text_digest(kind)};
    return map_slot(&file->scratch, &file->leaks, key, sizeof key);
}

/* A clue whose site has not been symbolised yet. */
typedef struct stored_clue {
    report_clue clue;
    uint64_t site;
} stored_clue;

static bool add_with_clues(findings_file *file, report_finding found, const stored_clue *clues,
                           size_t count)
{
    for (size_t index = 0; index < count; index++) {
        ARRAY_ADD(&file->scratch, found.clues, clues[index].clue);
        if (!(found.clues.items[index].site = findings_site(file, clues[index].site)))
            return false;
    }
    if (strcmp(found.problem, HAFT_CRASH) == 0)
        file->crash = found;
    else
        report_add(file->job, file->identity.rank, found);
    return true;
}

static bool decode_site(findings_file *file, const stored_clue *clue, stored_site *site)
{
    const cursor bytes = findings_site_bytes(file, clue->site);
    return bytes.at && stored_site_decode(bytes.at, bytes.left, site);
}

/* A lost owner is one finding with all that it holds. If the owner is a runtime's, each thing that
 * it holds is judged by itself, so that none of the program's blocks hides behind it. */
static bool add_lost(findings_file *file, report_finding found, const stored_clue *clues,
                     size_t count)
{
    report *const job = file->job;
    stored_site site;
    if (count && !decode_site(file, clues, &site))
        return false;
    const runtime *const owner = count ? judge_lost_block(&file->judge, &site) : NULL;
    if (count && !owner && found.count == 1 && judge_may_be_variable(&file->judge, &site)) {
        report_unchecked(job, false, file->identity.rank,
                         "blocks that a Fortran main program allocates once",
                         "they are taken for its variables, unless it is built with -g -O0");
        return true;
    }
    found.problem = "leak";
    file->has_lost_blocks |= !owner;
    if (!owner)
        return add_with_clues(file, found, clues, count);

    report_lost_by_runtime(job, owner->name, found.bytes);
    found.runtime = owner->name;
    bool sound = !job->lists_runtime_leaks || add_with_clues(file, found, clues, 1);
    for (const stored_clue *held = clues + 1; held < clues + count; held++) {
        const report_finding alone = {.kind = held->clue.kind,
                                      .detail = "",
                                      .count = held->clue.count,
                                      .bytes = held->clue.bytes};
        sound &= add_lost(file, alone, &(stored_clue){clues->clue, held->site}, 1);
    }
    return sound;
}

bool findings_add_device_leak(findings_file *file, uint64_t site_number, report_finding found)
{
    report *const job = file->job;
    const source_site *const source = findings_site(file, site_number);
    stored_site site;
    if (!source || !decode_site(file, &(stored_clue){.site = site_number}, &site))
        return false;
    const runtime *const owner = judge_device_block(&file->judge, &site);
    if (owner) {
        report_lost_by_runtime(job, owner->name, found.bytes);
        found.runtime = owner->name;
    } else if (judge_may_be_scripts(&file->judge, &site, file->identity.program)) {
        report_unchecked(
            job, false, file->identity.rank,
            arena_format(&job->memory, "leaks of device memory that %s took",
                         site.frame_count ? text_base_name(site.frames->module) : "a script"),
            "a script need not free its objects at exit");
        return true;
    }
    if (!owner || job->lists_runtime_leaks)
        report_add_created(job, file->identity.rank, source, found);
    return true;
}

/* Every rank may say the same. */
static void add_note(report *job, const char *sentence)
{
    if (*sentence && map_add(&job->memory, &usage_of(job)->notes, sentence))
        report_note(job, "%s", sentence);
}

static bool add_bad_read(findings_file *file, report_finding found, const stored_clue *clues,
                         size_t count)
{
    report *const job = file->job;
    stored_site load, created;
    if (count < 2 || !decode_site(file, clues, &load) ||
        !decode_site(file, &clues[count - 1], &created))
        return false;
    const bool is_freed = count > 2, is_beside = strcmp(found.problem, HAFT_READ_BESIDE) == 0;
    const runtime *const owner = judge_bad_read(&file->judge, &load, &created, is_freed);
    if (owner) {
        add_note(job, arena_format(
                          &job->memory,
                          "a read outside a block by %s is no finding; --no-runtime-rules shows it",
                          owner->name));
        return true;
    }
    /* Hand-written code in libraries loads whole words, and ignores what is not its own. */
    const source_site *const site = findings_site(file, clues->site);
    if (is_beside && site && !site->at.line) {
        report_unchecked(job, false, file->identity.rank,
                         "reads right beside a block by code without source lines",
                         "they may be harmless; build that code with -g to have them reported");
        return true;
    }
    found.problem = "invalid-read";
    return add_with_clues(file, found, clues, count);
}

static bool add_finding(findings_file *file, cursor body)
{
    haft_finding_record record;
    cursor_take(&body, &record, sizeof record);
    report_finding found = {.count = record.count, .bytes = record.bytes};
    found.problem = cursor_text(&body);
    found.kind = cursor_text(&body);
    found.detail = cursor_text(&body);
    ARRAY(stored_clue) clues = {0};
    while (clues.count < record.clue_count && !body.failed) {
        haft_clue_record numbers;
        cursor_take(&body, &numbers, sizeof numbers);
        report_clue clue = {.count = numbers.count, .bytes = numbers.bytes};
        clue.role = cursor_text(&body);
        clue.kind = cursor_text(&body);
        body.failed |= !findings_site_bytes(file, numbers.site).at;
        ARRAY_ADD(&file->scratch, clues, (stored_clue){clue, numbers.site});
    }
    if (body.failed)
        return false;
    if (strcmp(found.problem, HAFT_LOST) == 0)
        return add_lost(file, found, clues.items, clues.count);
    if (strcmp(found.problem, HAFT_READ) == 0 || strcmp(found.problem, HAFT_READ_BESIDE) == 0)
        return add_bad_read(file, found, clues.items, clues.count);
    if (clues.count && file->start.header.phase == HAFT_STORE_FINALIZING &&
        strcmp(found.problem, "leak") == 0)
        *leak_mark(file, clues.items->site, found.kind) = file;
    return add_with_clues(file, found, clues.items, clues.count);
}

static bool add_counter(findings_file *file, cursor body)
{
    haft_counter_record record;
    cursor_take(&body, &record, sizeof record);
    const char *kind = cursor_text(&body);
    if (body.failed || record.live <= 0 || file->start.header.phase == HAFT_STORE_FINISHED)
        return !body.failed;
    const source_site *site = findings_site(file, record.site);
    if (!site)
        return false;
    const bool finalizing = file->start.header.phase == HAFT_STORE_FINALIZING;
    /* The process may have died while it turned its counters into findings. */
    if (finalizing && *leak_mark(file, record.site, kind))
        return true;
    const bool leaked = finalizing && !(record.flags & HAFT_COUNTER_OUTLIVES_FINALIZE);
    report_add_created(
        file->job, file->identity.rank, site,
        (report_finding){.kind = kind, .count = (uint64_t)record.live, .unfinished = !leaked});
    return true;
}

static bool add_gap(report *job, const report_file *identity, cursor body)
{
    uint32_t gap;
    cursor_take(&body, &gap, sizeof gap);
    const char *const what = cursor_text(&body);
    const char *why = cursor_text(&body);
    const bool at_exit = gap == HAFT_GAP_WHOLE_AT_EXIT;
    if (at_exit && identity->state == STATE_RUNNING)
        why = arena_format(&job->memory, "%s still ran when the command ended",
                           text_base_name(identity->program));
    if (!body.failed && (!at_exit || identity->missed_at_end))
        report_unchecked(
            job, at_exit ? identity->missed_at_end == MISSED_WHOLLY : gap != HAFT_GAP_PARTIAL,
            identity->rank, what, why);
    return !body.failed;
}

const char *findings_read(report *job, findings_file *file)
{
    const report_file *const identity = &file->identity;
    const haft_store_header header = file->start.header;
    file->job = job;
    file->judge = (judge){.runtimes = &job->runtimes,
                          .symbols = job->symbols,
                          .memory = &file->scratch,
                          .uses_mpi = !identity->heap_only};
    if (identity->audited)
        vitals_read(file);
    cursor body;
    bool sound = true;
    for (uint32_t type; sound && next_record(&file->records, &type, &body);) {
        if (findings_take_site(file, type, body))
            continue;
        if (type == HAFT_RECORD_FINDING)
            sound = add_finding(file, body);
        else if (type == HAFT_RECORD_NOTE)
            add_note(job, cursor_text(&body));
        else if (type == HAFT_RECORD_MODULE)
            sound = judge_add_module(&file->judge, body);
        else if (type == HAFT_RECORD_UNCHECKED)
            sound = add_gap(job, identity, body);
        else if (type < COUNT_OF(file->later))
            ARRAY_ADD(&file->scratch, file->later[type], body);
    }
    if (file->crash.clues.count && identity->state == STATE_CRASHED)
        crash_add(job, usage_process(job, identity), file->crash);
    if (identity->audited)
        refusal_read(file);
    sound &= totals_read(file);
    if (identity->audited) {
        resident_read(file);
        sound &= devices_read(file);
    }
    FOR_EACH (end, file->later[HAFT_RECORD_END])
        if (identity->audited)
            cursor_take(&end, &usage_process(job, identity)->ended_ns, sizeof(uint64_t));
    if (file->has_lost_blocks && usage_of(job)->sampled)
        add_note(job, "the leaks of memory are those among the sampled blocks; --heap finds all");
    FOR_EACH (counter, file->later[HAFT_RECORD_COUNTER])
        sound &= add_counter(file, counter);
    arena_free(&file->scratch);

    if (header.lost)
        report_unchecked(job, true, identity->rank, "part of what a process found",
                         "there was no room to save it");
    if (header.length > file->size)
        return arena_format(&job->memory, "%s, at %zu of %" PRIu64 " bytes", cut, file->size,
                            header.length);
    if (!sound || file->records.failed)
        return "a record is damaged";
    if (header.lost)
        return arena_format(&job->memory,
                            "its process found no room to save %" PRIu32
                            " record%s; was the disk full?",
                            header.lost, haft_plural(header.lost));
    return NULL;
}
