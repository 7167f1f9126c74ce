/* The stacks of a line form a tree: first by label, and then by one caller after another. The tree
 * is followed outwards while nearly all the weight takes one branch, and is divided where it forks.
 */
#include "cli/timeline/callers.h"

#include "cli/report/report.h"
#include "cli/support/text.h"

enum {
    PATH_STEPS = 10, /* the label, and the nearest callers */
    MOST_FORKS = 3,  /* or a large program's lines would crumble */
    /* A branch is large if it has this part of the weight: at the first fork, and at later ones. */
    FIRST_FORK_SHARE = 50,
    LATER_FORK_SHARE = 10,
};

/* A step past the end of a path has the key 0, like a missing label. */
typedef struct path {
    uint64_t keys[PATH_STEPS];
    const source_frame *frames[PATH_STEPS];
} path;

/* The steps that all stacks of an entry share, and which of them are shown. */
typedef struct branch {
    uint32_t depth;
    uint32_t forks; /* a bit for each step */
    uint32_t has_label;
    uint32_t is_rest;
} branch;

typedef struct division {
    caller_index *index;
    int64_t least;
    entry_visitor *visit;
    void *context;
} division;

/* Without a line, nobody can tell one call in a function from another. */
static uint64_t key_of(const source_frame *frame)
{
    if (frame->line)
        return text_hash(text_digest(frame->path) + text_digest(frame->function), &frame->line,
                         sizeof frame->line);
    return *frame->function
               ? text_digest(frame->function)
               : text_hash(text_digest(frame->module), &frame->offset, sizeof frame->offset);
}

static bool is_same_function(const source_frame *one, const source_frame *other)
{
    return *one->function && strcmp(one->function, other->function) == 0 &&
           strcmp(one->path, other->path) == 0;
}

static const path *path_of(caller_index *index, const source_site *site)
{
    void **const slot = map_slot(index->memory, &index->paths, &site, sizeof(void *));
    if (*slot)
        return *slot;
    path *const made = *slot = arena_new(index->memory, sizeof *made);
    made->keys[0] = *site->label ? text_digest(site->label) : 0;
    made->frames[0] = &site->at;
    for (size_t caller = 0, steps = 1; caller < site->callers.count && steps < PATH_STEPS;
         caller++) {
        const source_frame *const frame = &site->callers.items[caller];
        size_t earlier = 0;
        while (earlier < steps && !is_same_function(made->frames[earlier], frame))
            earlier++;
        if (earlier < steps || !frame_is_users(site->callers, caller))
            continue;
        made->keys[steps] = key_of(frame);
        made->frames[steps++] = frame;
    }
    return made;
}

uint64_t callers_digest(caller_index *index, const source_site *site)
{
    const path *const steps = path_of(index, site);
    return text_hash(TEXT_HASH_START, &steps->keys[1], sizeof steps->keys - sizeof *steps->keys);
}

uint64_t callers_identity(const source_site *site)
{
    uint64_t identity = text_hash(text_digest(site->label), &site->place, sizeof site->place);
    FOR_EACH_AT (frame, site->via)
        identity = text_hash(identity, &(uint64_t){key_of(frame)}, sizeof(uint64_t));
    return identity + site->has_other_callers;
}

/* Such a function's caller is shown even if it has only one. */
static bool is_named_as_allocator(const source_frame *frame)
{
    const char *const name = frame->function;
    return strcasestr(name, "alloc") || text_matches("*Memory::*", name);
}

static const source_site *entry_site(caller_index *index, const source_site *site, branch shared)
{
    if (!shared.forks && !shared.is_rest && shared.has_label == (*site->label != '\0') &&
        !is_named_as_allocator(&site->at))
        return site;
    const struct {
        const source_site *site;
        branch shared;
    } key = {site, shared};
    source_site *const entry =
        map_record(index->memory, &index->entries, &key, sizeof key, sizeof *entry);
    if (entry->call)
        return entry;
    const path *const steps = path_of(index, site);
    frame_list via = {0};
    for (uint32_t step = 1; step < shared.depth && steps->frames[step]; step++) {
        const bool is_fork = shared.forks >> step & 1;
        const bool calls_allocator = is_named_as_allocator(steps->frames[step - 1]);
        /* Of a chain of allocators, only the first caller outside it is of interest. */
        const bool leads_on = is_named_as_allocator(steps->frames[step]) &&
                              step + 1 < shared.depth && steps->frames[step + 1];
        if ((is_fork || calls_allocator) && !(leads_on && !is_fork))
            ARRAY_ADD(index->memory, via, *steps->frames[step]);
    }
    *entry = *site;
    entry->via = (frame_span){via.items, via.count};
    entry->label = shared.has_label ? site->label : "";
    entry->has_other_callers = shared.is_rest;
    return entry;
}

static int by_weight(const void *left, const void *right)
{
    return ORDER(((const weighed_stack *)right)->weight, ((const weighed_stack *)left)->weight);
}

static void visit_entry(const division *work, weighed_stack *stacks, size_t count, branch shared)
{
    qsort(stacks, count, sizeof *stacks, by_weight);
    work->visit(work->context, entry_site(work->index, stacks->site, shared), stacks, count);
}

static uint64_t key_at(const weighed_stack *stack, size_t step)
{
    return stack->path->keys[step];
}

static int by_step(const void *left, const void *right, void *step)
{
    return ORDER(key_at(left, *(const size_t *)step), key_at(right, *(const size_t *)step));
}

static int64_t weight_of(const weighed_stack *stacks, size_t count)
{
    int64_t sum = 0;
    for (size_t index = 0; index < count; index++)
        report_add_to(&sum, stacks[index].weight);
    return sum;
}

static double rate_of(const weighed_stack *stacks, size_t count)
{
    double sum = 0;
    for (size_t index = 0; index < count; index++)
        sum += stacks[index].rate;
    return sum;
}

/* How many of the stacks take the same @p step as the first. */
static size_t run_of(const weighed_stack *stacks, size_t count, size_t step)
{
    size_t length = 1;
    while (length < count && key_at(&stacks[length], step) == key_at(stacks, step))
        length++;
    return length;
}

static void divide(division *work, weighed_stack *stacks, size_t count, branch shared)
{
    const size_t step = shared.depth;
    if (step == PATH_STEPS) {
        visit_entry(work, stacks, count, shared);
        return;
    }
    const int64_t whole = weight_of(stacks, count);
    const int64_t large =
        MAX(work->least, whole / (shared.forks ? LATER_FORK_SHARE : FIRST_FORK_SHARE));
    const bool may_fork = __builtin_popcount(shared.forks) < MOST_FORKS;
    branch next = shared;
    next.depth++;
    if (run_of(stacks, count, step) < count)
        qsort_r(stacks, count, sizeof *stacks, by_step, &(size_t){step});

    /* A stack that was cut short may have any caller, and makes no fork. Such stacks come first. */
    const size_t cut = step && !key_at(stacks, step) ? run_of(stacks, count, step) : 0;
    const int64_t known = weight_of(&stacks[cut], count - cut);
    const double known_rate = rate_of(&stacks[cut], count - cut);
    const double large_rate = rate_of(stacks, count) / LATER_FORK_SHARE;
    const int64_t slight = MAX(MIN(large, whole / LATER_FORK_SHARE), 1);

    /* The stacks that get no entry of their own gather at the front. */
    size_t rest = 0;
    for (size_t first = 0, length; first < count; first += length) {
        length = run_of(&stacks[first], count - first, step);
        const int64_t weight = weight_of(&stacks[first], length);
        const double rate = first < cut ? 0 : rate_of(&stacks[first], length);
        const bool has_key = key_at(&stacks[first], step) != 0;
        next.has_label = step ? shared.has_label : has_key;
        if (rest == first && (first < cut ? known : known - weight) < slight &&
            known_rate - rate <= large_rate) {
            divide(work, stacks, count, next);
            return;
        }
        if (has_key && may_fork && (weight >= MAX(large, 1) || rate > large_rate)) {
            branch fork = next;
            fork.forks |= (step > 0) << step;
            divide(work, &stacks[first], length, fork);
        } else {
            memmove(&stacks[rest], &stacks[first], length * sizeof *stacks);
            rest += length;
        }
    }
    next.has_label = false;
    /* What has no label, beside others that have, is told apart by its first caller. */
    next.forks |= (step == 0 && rest < count) << 1;
    shared.is_rest = rest < count;
    if (rest && step == 0)
        divide(work, stacks, rest, next);
    else if (rest)
        visit_entry(work, stacks, rest, shared);
}

static int by_line(const void *left_slot, const void *right_slot)
{
    const weighed_stack *left = left_slot, *right = right_slot;
    return ORDER(left->site->place, right->site->place) ?: strcmp(left->kind, right->kind);
}

void callers_divide(caller_index *index, weighed_stack *stacks, size_t count, int64_t least,
                    entry_visitor *visit, void *context)
{
    division work = {index, least, visit, context};
    if (count)
        qsort(stacks, count, sizeof *stacks, by_line);
    for (size_t first = 0, next = 0; first < count; first = next) {
        bool has_label = false;
        while (next < count && by_line(&stacks[first], &stacks[next]) == 0)
            has_label |= *stacks[next++].site->label != '\0';
        /* Most lines are small, and their paths need not be worked out. */
        if (!has_label && weight_of(&stacks[first], next - first) < least) {
            visit_entry(&work, &stacks[first], next - first, (branch){0});
            continue;
        }
        for (size_t each = first; each < next; each++)
            stacks[each].path = path_of(index, stacks[each].site);
        divide(&work, &stacks[first], next - first, (branch){0});
    }
}
