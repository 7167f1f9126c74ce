/* Importing PyTorch leaves 300,000 stacks that hold a few hundred bytes each, and naming all their
 * frames takes seconds and a gigabyte. So where a process has very many stacks, the small ones keep
 * only the user's line and the frames nearest to it, and those that are then alike form a group.
 * Every byte stays on its line. */
#include "cli/load/readers.h"

#include "cli/support/text.h"

enum {
    MOST_STACKS = 2000, /* half of them whole, and half groups */
    MOST_DRAWN_STACKS = 30000,
    ALWAYS_WHOLE = 256 << 10, /* so that a stack which may have grown is judged by itself */
    MOST_CALLERS = 8,
    PROBE_STRIDE = 16,
};

/* What is known of one shared frame. A native frame is the user's or not depending on whether a
 * script has called it. */
typedef struct frame_facts {
    bool is_script : 1;
    bool is_module_body : 1;
    unsigned asked : 2; /* bit 1 is for a stack with a script, and bit 0 for one without */
    unsigned is_users : 2;
} frame_facts;

typedef struct cutter {
    findings_file *file;
    frame_facts *facts;
    uint32_t callers; /* how many are kept */
} cutter;

static frame_facts *facts_of_frames(findings_file *file)
{
    frame_facts *const facts = arena_new(&file->scratch, file->shared_frames.count * sizeof *facts);
    for (size_t number = 0; number < file->shared_frames.count; number++) {
        const char *const function =
            haft_script_function(file->shared_frames.items[number].build_id);
        facts[number].is_script = function;
        facts[number].is_module_body = function && strcmp(function, "<module>") == 0;
    }
    return facts;
}

static inline bool is_users(const cutter *work, uint32_t number, bool has_script)
{
    frame_facts *const facts = &work->facts[number];
    if (!(facts->asked >> has_script & 1)) {
        const bool found = symbolizer_is_users(
            work->file->job->symbols, &work->file->shared_frames.items[number], has_script);
        facts->asked |= 1U << has_script;
        facts->is_users |= (unsigned)found << has_script;
    }
    return facts->is_users >> has_script & 1;
}

/* Inside a script's line lie whole libraries. Of those only the innermost frames stay, and the body
 * of one module, which shows that this was an import. */
static void cut(const cutter *work, short_site *site)
{
    uint32_t *const frames = site->frames;
    bool has_script = false;
    for (uint32_t index = site->frame_count; index-- > 0 && !has_script;)
        has_script = work->facts[frames[index]].is_script;
    uint32_t line = 0;
    while (line < site->frame_count && !is_users(work, frames[line], has_script))
        line++;
    /* If no frame is the user's, the innermost one is shown, or the script's innermost. */
    if (line == site->frame_count)
        for (line = 0; has_script && !work->facts[frames[line]].is_script;)
            line++;

    const uint32_t end = MIN(site->frame_count, line + work->callers + 1);
    uint32_t kept = has_script ? MIN(work->callers / 2, line) : line, body = 0;
    while (has_script && body < line && !work->facts[frames[body]].is_module_body)
        body++;
    if (body >= kept && body < line)
        frames[kept++] = frames[body];
    memmove(&frames[kept], &frames[line], (end - line) * sizeof *frames);
    site->frame_count = kept + end - line;
}

static bool cut_site(const cutter *work, const sized_stack *stack, short_site *site)
{
    /* A line that the program gave is looked for in the whole stack. */
    if (!findings_short_site(work->file, stack->site, site) || *site->file)
        return false;
    cut(work, site);
    return true;
}

/* Gives every @p stride-th small stack its group. Gives up once there are over @p most groups. */
static bool form_groups(const cutter *work, sized_stack *stacks, size_t count, int64_t least_whole,
                        size_t stride, size_t most)
{
    arena scratch = {0};
    map groups = {0};
    size_t number = 0;
    for (size_t index = 0; index < count && number < most; index += stride) {
        sized_stack *const stack = &stacks[index];
        short_site site;
        if (!stack->bytes || stack->bytes >= least_whole || !cut_site(work, stack, &site))
            continue;
        const uint64_t key[] = {
            haft_hash_bytes((uint32_t)site.line, site.frames, site.frame_count * sizeof(uint32_t)),
            text_digest(site.function), text_digest(stack->kind)};
        map_number(&scratch, &groups, key, sizeof key, &number);
        stack->group = (uint32_t)number + 1;
    }
    arena_free(&scratch);
    return number < most;
}

/* A power of two that at most @p most stacks reach; or 0 if all can stay whole. */
static int64_t least_whole_of(const sized_stack *stacks, size_t count, size_t most)
{
    size_t by_bits[64] = {0}, used = 0;
    for (size_t index = 0; index < count; index++) {
        used += stacks[index].bytes > 0;
        by_bits[63 - __builtin_clzll((uint64_t)stacks[index].bytes | 1)]++;
    }
    if (used <= 2 * most)
        return 0;
    int bits = 62;
    for (size_t whole = 0; bits > 0 && (whole += by_bits[bits - 1]) <= most;)
        bits--;
    return MIN(INT64_C(1) << bits, ALWAYS_WHOLE);
}

small_groups small_stacks_group(findings_file *file, sized_stack *stacks, size_t count)
{
    const size_t most = (file->job->usage->draws_stacks ? MOST_DRAWN_STACKS : MOST_STACKS) / 2;
    const int64_t least_whole = least_whole_of(stacks, count, most);
    small_groups groups = {0};
    if (!least_whole)
        return groups;
    cutter work = {file, facts_of_frames(file), MOST_CALLERS};
    /* A few of the stacks are enough to rule most depths out. */
    while (work.callers && !(form_groups(&work, stacks, count, least_whole, PROBE_STRIDE, most) &&
                             form_groups(&work, stacks, count, least_whole, 1, 2 * most)))
        work.callers = work.callers * 2 / 3;
    if (!work.callers)
        form_groups(&work, stacks, count, least_whole, 1, SIZE_MAX);
    short_site site;
    for (size_t index = 0; index < count; index++)
        if (stacks[index].group > groups.count && cut_site(&work, &stacks[index], &site))
            ARRAY_ADD(&file->scratch, groups, findings_symbolise(file, &site));
    return groups;
}
