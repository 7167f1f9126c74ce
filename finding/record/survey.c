/* Reads /proc/PID/smaps a line at a time, and puts each mapping into a part by its name, its flags
 * and what lies before it. The kernel does not name these, so they are recognised:
 *
 *   static data     a module's writable mapping, and what follows up to the end of its segments
 *   a thread stack  anonymous, just above a small guard, or with the flags of MAP_STACK
 *   glibc's arenas  anonymous, unreserved, and aligned to 64 MiB
 *   haft's own      anonymous, unreserved, and with advice on huge pages; see base/pages.c
 *
 * Reading smaps walks the page tables, and meanwhile holds up the process's calls of mmap. */
#include "finding/record/survey.h"

#include "base/budget.h"
#include "base/pages.h"
#include "finding/record/store_format.h"

#include <link.h>
#include <stdlib.h>

enum {
    /* A survey is due once the peak has risen by the first share, and is then made if the budget
     * allows. It is made anyway at the second share, if touching the new pages took several times
     * as long as a survey does. While memory only rises, each survey is soon replaced by the next,
     * so routine ones also leave a pause. */
    DUE_SHARE = 64,
    OVERDUE_SHARE = 4,
    OVERDUE_BYTES_PER_NS = 16,
    AT_ONCE_NS = 1000000,
    ROUTINE_PAUSE_NS = 1000000000,
    LEAST_NAMED = 256 << 10, /* smaller static data is not looked into */
    LARGEST_GUARD = 64 << 10,
    ARENA_ALIGNMENT = 64 << 20,
    SEGMENT_LIMIT = 32,
    LAST_SCAN_FACTOR = 32,
    PATIENCE_MILLISECONDS = 100,
    LEAST_GAIN = 2 << 20, /* that is worth a look */
};

typedef struct mapping {
    uintptr_t start, end;
    char permissions[4];
    uint64_t offset;
    uint64_t resident;
    char name[PATH_MAX];
} mapping;

/* The file whose mappings came last. */
typedef struct mapped_file {
    char path[PATH_MAX];
    uintptr_t start;
    uint64_t bytes; /* that count as a file's */
    bool has_code;
    uintptr_t bias, end; /* as its segments give them; the end is 0 until they have been read */
} mapped_file;

/* Too large for the stack of whichever thread calls free. */
static struct {
    atomic_bool taken;
    haft_budget budget;
    uint64_t cost_ns; /* of the latest survey */
    uint64_t routine_due_ns;
    int process;
    uint64_t scan_limit;
    haft_survey survey;
    size_t range_count;
    mapping present;
    uintptr_t previous_end;
    bool follows_guard;
    mapped_file file;
    ElfW(Phdr) segments[SEGMENT_LIMIT];
    char text[2 * PATH_MAX];
} work;

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(strchr(text, '\0') - strlen(end), end) == 0;
}

static void copy_text(char *into, size_t size, const char *text)
{
    *(char *)mempcpy(into, text, strnlen(text, size - 1)) = '\0';
}

/* Asking about each page of a huge range would cost more than touching the resident ones did. */
static uint64_t scan_limit(uint64_t resident_bytes)
{
    return 8 * resident_bytes + (UINT64_C(2) << 30);
}

static void read_segments(mapped_file *file)
{
    ElfW(Ehdr) header = {0};
    const int descriptor = haft_open(file->path, O_RDONLY | O_NONBLOCK);
    haft_read(descriptor, &header, sizeof header, 0);
    const size_t size = haft_min(header.e_phnum, SEGMENT_LIMIT) * sizeof *work.segments;
    const bool is_read =
        haft_read(descriptor, work.segments, size, (off_t)header.e_phoff) == (ssize_t)size;
    haft_close(descriptor);
    file->end = file->start;
    for (size_t index = 0; is_read && index < size / sizeof *work.segments; index++) {
        const ElfW(Phdr) *const segment = &work.segments[index];
        if (segment->p_type != PT_LOAD)
            continue;
        if (file->end == file->start)
            file->bias = file->start - (segment->p_vaddr & -haft_page_size());
        file->end =
            haft_round_up(file->bias + segment->p_vaddr + segment->p_memsz, haft_page_size());
    }
}

/* Where `paths` has the present file's, which is added if it is new. Past its end without room. */
static uint32_t place_of_path(void)
{
    char *const paths = work.survey.paths;
    uint32_t at = 0;
    while (paths[at] && strcmp(paths + at, work.file.path) != 0)
        at += (uint32_t)strlen(paths + at) + 1;
    if (at + strlen(work.file.path) + 2 > sizeof work.survey.paths)
        return UINT32_MAX;
    stpcpy(paths + at, work.file.path);
    return at;
}

/* Joins the two neighbouring ranges with the smallest gap; or, if it is less, drops the smallest.
 */
static void make_room_for_range(void)
{
    haft_static_range *const ranges = work.survey.statics;
    size_t gone = 0;
    uint32_t least = UINT32_MAX;
    bool joins = false;
    for (size_t index = 0; index < HAFT_STATIC_RANGES; index++) {
        const haft_static_range *const before = index ? &ranges[index - 1] : NULL;
        const bool has_neighbour = before && before->path == ranges[index].path;
        const uint32_t loss = has_neighbour ? ranges[index].start - before->start - before->size
                                            : ranges[index].resident;
        if (loss < least)
            gone = index, least = loss, joins = has_neighbour;
    }
    if (joins) {
        ranges[gone - 1].size += least + ranges[gone].size;
        ranges[gone - 1].resident += ranges[gone].resident;
    }
    memmove(&ranges[gone], &ranges[gone + 1], (--work.range_count - gone) * sizeof *ranges);
}

static bool is_in_auditor(void)
{
    return starts_with(basename(work.file.path), "libhaft-");
}

static void add_range(const void *start, size_t size, void *sum)
{
    *(uint64_t *)sum += size;
    if (is_in_auditor())
        return;
    const uint32_t path = place_of_path(), units = (uint32_t)(size / HAFT_RESIDENT_UNIT);
    if (path == UINT32_MAX)
        return;
    if (work.range_count == HAFT_STATIC_RANGES)
        make_room_for_range();
    work.survey.statics[work.range_count++] = (haft_static_range){
        (uint32_t)(((uintptr_t)start - work.file.bias) / HAFT_RESIDENT_UNIT), units, units, path};
}

/* The bytes of a writable mapping that are the present module's static data. The kernel may have
 * joined its zeroed data and the heap, or whatever else lies above, into one mapping. */
static uint64_t static_bytes(const mapping *each)
{
    mapped_file *const file = &work.file;
    const bool is_named = *each->name == '/';
    if (each->resident >= LEAST_NAMED && !file->end)
        read_segments(file);
    if (each->resident < LEAST_NAMED || file->end == file->start)
        return is_named || (!*each->name && each->start == work.previous_end &&
                            !work.follows_guard && file->end != each->start)
                   ? each->resident
                   : 0;
    if (each->start >= file->end)
        return 0;
    const size_t size = haft_min(each->end, file->end) - each->start;
    uint64_t found = 0;
    if (each->resident == each->end - each->start)
        add_range((const void *)each->start, size, &found);
    else if (size > work.scan_limit ||
             !haft_pages_each_of_process(work.process, each->start, size, add_range, &found))
        found = size;
    return each->end <= file->end ? each->resident : haft_min(found, each->resident);
}

static haft_resident_part part_of_anonymous(const mapping *each, const char *flags)
{
    const bool unreserved = strstr(flags, " nr"), no_huge_pages = strstr(flags, " nh");
    if (starts_with(each->name, "[stack"))
        return HAFT_IN_STACKS;
    if (unreserved && (no_huge_pages || strstr(flags, " hg")))
        return HAFT_IN_HAFT;
    if (strcmp(each->name, "[heap]") == 0 || (unreserved && each->start % ARENA_ALIGNMENT == 0))
        return HAFT_IN_ALLOCATOR;
    /* The gap before one of haft's guarded blocks is at least as long as the block. */
    if (no_huge_pages || (work.follows_guard && each->start == work.previous_end &&
                          each->end - each->start > LARGEST_GUARD))
        return HAFT_IN_STACKS;
    return starts_with(each->name, "[v") ? HAFT_IN_FILES : HAFT_IN_OTHER;
}

static haft_resident_part part_of_named(const mapping *each)
{
    const char *const name = each->name;
    if (ends_with(name, HAFT_STORE_SUFFIX) || starts_with(name, "/memfd:haft"))
        return HAFT_IN_HAFT;
    if (starts_with(name, "/dev/zero"))
        return each->permissions[3] == 's' ? HAFT_IN_SHARED : HAFT_IN_OTHER;
    if (starts_with(name, "/dev/") && !starts_with(name, "/dev/shm/"))
        return HAFT_IN_OTHER;
    /* Only its mappings keep a file without a name, as System V's segments and MPI's are. */
    const bool is_memory = starts_with(name, "/dev/shm/") || ends_with(name, " (deleted)");
    return each->permissions[3] == 's' && is_memory ? HAFT_IN_SHARED : HAFT_IN_FILES;
}

static void count_file(const mapping *each)
{
    work.file.bytes += each->resident;
    if (work.file.bytes <= work.survey.largest_file_bytes)
        return;
    work.survey.largest_file_bytes = work.file.bytes;
    copy_text(work.survey.largest_file, sizeof work.survey.largest_file, basename(each->name));
}

static void count_mapping(const mapping *each, const char *flags)
{
    mapped_file *const file = &work.file;
    const bool is_named = *each->name == '/', is_private = each->permissions[3] == 'p';
    if (is_named && strcmp(each->name, file->path) != 0) {
        memset(&file->start, 0, sizeof *file - offsetof(mapped_file, start));
        stpcpy(file->path, each->name);
        file->start = each->start - each->offset;
    }
    file->has_code |= is_named && each->permissions[2] == 'x';
    const haft_resident_part part = is_named     ? part_of_named(each)
                                    : is_private ? part_of_anonymous(each, flags)
                                                 : HAFT_IN_SHARED;
    const bool in_auditor = is_in_auditor();
    const bool may_be_static =
        file->has_code && is_private && each->permissions[1] == 'w' && part != HAFT_IN_HAFT;
    const uint64_t in_static = may_be_static ? static_bytes(each) : 0;
    work.survey.parts[in_auditor ? HAFT_IN_HAFT : HAFT_IN_STATIC] += in_static;
    work.survey.parts[in_auditor && is_named ? HAFT_IN_HAFT : part] += each->resident - in_static;
    if (is_named && part == HAFT_IN_FILES && !in_static && !in_auditor)
        count_file(each);

    work.follows_guard =
        !*each->name && each->permissions[0] == '-' && each->end - each->start <= LARGEST_GUARD;
    work.previous_end = is_named || work.follows_guard ? each->end : 0;
}

/* A mapping's first line reads "START-END PERMISSIONS OFFSET DEVICE INODE NAME". */
static void take_line(char *line)
{
    mapping *const each = &work.present;
    if (starts_with(line, "Rss:")) {
        each->resident = 1024 * strtoull(line + strlen("Rss:"), NULL, 10);
    } else if (starts_with(line, "VmFlags:")) {
        count_mapping(each, line);
    } else if ((*line >= '0' && *line <= '9') || (*line >= 'a' && *line <= 'f')) {
        each->start = strtoull(line, &line, 16);
        each->end = strtoull(line + 1, &line, 16);
        memcpy(each->permissions, line + 1, sizeof each->permissions);
        each->offset = strtoull(line + 1 + sizeof each->permissions, &line, 16);
        for (int field = 0; field < 2; field++) {
            line += strspn(line, " ");
            line += strcspn(line, " ");
        }
        copy_text(each->name, sizeof each->name, line + strspn(line, " "));
    }
}

/* Returns false unless the whole list was read. */
static bool read_mappings(void)
{
    const int descriptor = haft_open_at(work.process, "smaps", O_RDONLY);
    size_t kept = 0;
    ssize_t got;
    while ((got = haft_read(descriptor, work.text + kept, sizeof work.text - kept,
                            HAFT_IN_SEQUENCE)) > 0) {
        char *line = work.text;
        const char *const end = work.text + kept + got;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
             line = newline + 1) {
            *newline = '\0';
            take_line(line);
        }
        kept = (size_t)(end - line);
        memmove(work.text, line, kept);
    }
    haft_close(descriptor);
    return got == 0 && kept == 0;
}

static void move(haft_resident_part from, haft_resident_part to, uint64_t most)
{
    const uint64_t moved = haft_min(most, work.survey.parts[from]);
    work.survey.parts[from] -= moved;
    work.survey.parts[to] += moved;
}

static void publish(haft_resident *resident)
{
    haft_survey *const survey = &work.survey;
    move(HAFT_IN_HAFT, HAFT_IN_ALLOCATOR, resident->in_slabs * HAFT_RESIDENT_UNIT);
    move(HAFT_IN_OTHER, HAFT_IN_HAFT, resident->in_guarded);
    memset(&survey->statics[work.range_count], 0,
           (HAFT_STATIC_RANGES - work.range_count) * sizeof *survey->statics);
    if (atomic_exchange(&resident->being_written, 1))
        return;
    uint64_t sum = 0;
    int64_t most_gained = 0;
    for (haft_resident_part part = 0; part < HAFT_RESIDENT_PARTS; part++) {
        const int64_t gained = (int64_t)(survey->parts[part] - resident->survey.parts[part]);
        if (gained > most_gained)
            survey->rising = part, most_gained = gained;
        sum += survey->parts[part];
    }
    /* From outside, the process may have given memory back since the sample. */
    if (sum > resident->surveyed) {
        resident->survey = *survey;
        resident->surveyed = sum;
    }
    resident->being_written = 0;
}

void haft_survey_if_due(haft_resident *resident, int process, haft_resident_sample now,
                        haft_survey_reason reason)
{
    const bool last = reason == HAFT_SURVEY_LAST;
    const uint64_t bytes = haft_resident_bytes(now), surveyed = resident->surveyed;
    const uint64_t gain = bytes - haft_min(bytes, surveyed);
    if (gain <= surveyed / DUE_SHARE || (gain < LEAST_GAIN && !last) ||
        atomic_exchange(&work.taken, true))
        return;
    const bool is_overdue =
        gain > haft_max(surveyed / OVERDUE_SHARE, work.cost_ns * OVERDUE_BYTES_PER_NS);
    work.budget.at_once_ns = AT_ONCE_NS;
    const uint64_t ns = haft_nanoseconds(CLOCK_MONOTONIC);
    if ((reason != HAFT_SURVEY_ROUTINE || is_overdue || ns >= work.routine_due_ns) &&
        haft_budget_begin(&work.budget, last || is_overdue)) {
        work.routine_due_ns = ns + ROUTINE_PAUSE_NS;
        work.process = process;
        work.scan_limit = (last ? LAST_SCAN_FACTOR : 1) * scan_limit(bytes);
        work.survey = (haft_survey){.sampled_files = now.files, .sampled_shared = now.shared};
        work.range_count = work.previous_end = 0;
        work.file.has_code = work.follows_guard = false;
        *work.file.path = '\0';
        if (read_mappings())
            publish(resident);
        work.cost_ns = haft_budget_end(&work.budget);
    }
    work.taken = false;
}

void haft_survey_blocks(haft_resident *resident, int process, haft_resident_sample now)
{
    static haft_budget budget = {.at_once_ns = AT_ONCE_NS};
    const uint64_t bytes = haft_resident_bytes(now), before = resident->watched_at;
    if (bytes < before)
        resident->watched_at = bytes;
    if (bytes < before + before / DUE_SHARE + LEAST_GAIN ||
        !haft_budget_begin(&budget, bytes > 2 * before))
        return;
    bool complete = true;
    for (haft_watched_block *row = resident->watched; row < resident->watched + HAFT_WATCHED_BLOCKS;
         row++) {
        const uint64_t address = row->address;
        const uint64_t size = haft_min(row->size * HAFT_RESIDENT_UNIT, scan_limit(bytes));
        uint64_t found = 0;
        if (address)
            complete &= haft_pages_each_of_process(process, address, size, haft_pages_sum, &found);
        if (address && address == row->address)
            row->seen = (uint32_t)(found / HAFT_RESIDENT_UNIT);
    }
    if (complete)
        resident->watched_at = bytes;
    haft_budget_end(&budget);
}

bool haft_survey_is_under_way(void)
{
    return work.taken;
}

void haft_survey_await(void)
{
    for (int left = PATIENCE_MILLISECONDS; work.taken && left; left--)
        haft_sleep(1000000);
}

void haft_survey_reset(void)
{
    work.taken = false;
}
