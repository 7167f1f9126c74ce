/* The kernel divides each resident page among the processes that map it, and the sum of those
 * shares (Pss) is what they hold together. But to tell a process's share it walks the page tables,
 * so that is rationed. In between, each process's share is moved by what it has gained or lost in
 * anonymous memory, which costs microseconds to ask. That is exact until the processes or their
 * shared pages change, so most jobs need no walk after their start. */
#include "cli/run/host_meter.h"

#include "cli/support/input.h"
#include "cli/support/text.h"
#include "finding/record/vitals.h"

#include <stdio.h>

enum {
    CHANGE_SHARE = 400, /* of the peak; a smaller change in shared pages is not worth measuring */
    BUDGET_FACTOR = 3,  /* this is done outside the job, and each process waits only for its part */
    AT_ONCE_NS = 1000000, /* before that factor */
    PROCESS_LIMIT = 1 << 16,
};

typedef struct metered {
    pid_t pid;
    bool is_forked;
    haft_resident_sample now;
    /* Its share, less its anonymous memory at the time. */
    int64_t correction;
} metered;

/* One sample's processes, each after its parent. */
typedef struct census {
    const host_meter *before;
    host_meter found;
    input text;
} census;

static const char *read_of(census *all, pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return input_read(&all->text, path, MEBIBYTE) ? "" : all->text.bytes;
}

static const metered *add_process(census *all, pid_t pid, const metered *parent,
                                  bool is_starters_child)
{
    arena *const memory = &all->found.memory;
    metered *const each = map_record(memory, &all->found.by_pid, &pid, sizeof pid, sizeof *each);
    if (each->pid)
        return NULL;
    const metered *earlier = map_find(&all->before->by_pid, &pid, sizeof pid);
    earlier = earlier && haft_resident_bytes(earlier->now) ? earlier : NULL;
    *each = (metered){.pid = pid,
                      .is_forked = (!earlier || earlier->is_forked) && haft_process_is_forked(pid)};
    /* Such as haft's witness. It would make every job one that has forked, and must be measured. */
    if (each->is_forked && is_starters_child)
        return NULL;
    each->now = haft_resident_sample_of(read_of(all, pid, "status"));
    /* A child of vfork shows its parent's memory. One of fork starts without its files' pages. */
    if (each->is_forked && parent && each->now.files == parent->now.files &&
        each->now.address_space == parent->now.address_space)
        each->now = (haft_resident_sample){0};
    if (!haft_resident_bytes(each->now))
        return each;
    if (earlier && earlier->is_forked == each->is_forked)
        each->correction = earlier->correction;
    else if (each->is_forked) /* its parent's share still covers what it inherited */
        each->correction = -(int64_t)each->now.anonymous;
    ARRAY_ADD(memory, all->found.processes, each);
    return each;
}

/* @p self is NULL for a starter. */
static void add_descendants(census *all, pid_t pid, const metered *self)
{
    arena *const memory = &all->found.memory;
    text_list threads = {0};
    pid_list children = {0};
    folder_list(memory, arena_format(memory, "/proc/%d/task", (int)pid), &threads);
    FOR_EACH (thread, threads) {
        char *rest = (char *)read_of(all, pid, arena_format(memory, "task/%s/children", thread));
        for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
            ARRAY_ADD(memory, children, child);
    }
    FOR_EACH (child, children) {
        const metered *const added = all->found.processes.count < PROCESS_LIMIT
                                         ? add_process(all, child, self, !self)
                                         : NULL;
        if (added)
            add_descendants(all, child, added);
    }
}

static uint64_t bytes_after(const char *text, const char *label)
{
    const char *const found = strstr(text, label);
    return found ? 1024 * strtoull(found + strlen(label), NULL, 10) : 0;
}

/* Asks for every share. They add up only if no process ends meanwhile, since what it shared would
 * be counted for it and again for the rest. */
static bool measure(census *all)
{
    const size_t count = all->found.processes.count;
    int64_t *const corrections = arena_new(&all->found.memory, count * sizeof *corrections);
    for (size_t index = 0; index < count; index++) {
        const metered *const each = all->found.processes.items[index];
        const char *const text = read_of(all, each->pid, "smaps_rollup");
        const uint64_t share = bytes_after(text, "\nPss:");
        /* The kernel hides the shares of a process that has gained privileges. */
        corrections[index] =
            share ? (int64_t)(share - bytes_after(text, "\nAnonymous:")) : each->correction;
    }
    bool steady = true;
    FOR_EACH (each, all->found.processes) {
        each->now = haft_resident_sample_of(read_of(all, each->pid, "status"));
        steady &= haft_resident_bytes(each->now) != 0;
    }
    for (size_t index = 0; steady && index < count; index++)
        all->found.processes.items[index]->correction = corrections[index];
    return steady;
}

static void measure_if_due(census *all)
{
    host_meter *const meter = &all->found;
    uint64_t resident = 0, sharable = 0, members = 0;
    bool has_forked = false;
    FOR_EACH (each, meter->processes) {
        resident += haft_resident_bytes(each->now);
        sharable += each->now.files + each->now.shared;
        members += haft_mix((uint64_t)each->pid << 1 | each->is_forked);
        has_forked |= each->is_forked;
    }
    const uint64_t before = meter->state.sharable;
    /* A write to a page that fork has shared changes no figure but the shares. */
    const bool may_have_changed =
        has_forked || members != meter->state.members ||
        MAX(sharable, before) - MIN(sharable, before) > meter->peak / CHANGE_SHARE;
    /* Shares cannot add up to more than the resident memory does, and one process has a peak of
     * its own. */
    if (resident <= meter->peak || meter->processes.count == 1 || !may_have_changed ||
        !haft_budget_begin(&meter->state.measuring, false))
        return;
    if (measure(all)) {
        meter->state.sharable = sharable;
        meter->state.members = members;
    }
    haft_budget_end(&meter->state.measuring);
}

void host_meter_sample(host_meter *meter, pid_list starters, pid_list members)
{
    meter->state.listing.factor = meter->state.measuring.factor = BUDGET_FACTOR;
    meter->state.measuring.at_once_ns = AT_ONCE_NS;
    if (!haft_budget_begin(&meter->state.listing, false))
        return;
    census all = {.before = meter, .found = {.peak = meter->peak, .state = meter->state}};
    FOR_EACH (starter, starters)
        add_descendants(&all, starter, NULL);
    FOR_EACH (member, members) {
        const metered *const added = add_process(&all, member, NULL, false);
        if (added)
            add_descendants(&all, member, added);
    }
    haft_budget_end(&all.found.state.listing);
    measure_if_due(&all);
    uint64_t held = 0;
    FOR_EACH (each, all.found.processes)
        held += MIN((uint64_t)MAX((int64_t)each->now.anonymous + each->correction, 0),
                    haft_resident_bytes(each->now));
    all.found.peak = MAX(all.found.peak, held);
    memory_free(all.text.bytes);
    host_meter_free(meter);
    *meter = all.found;
}

void host_meter_free(host_meter *meter)
{
    arena_free(&meter->memory);
}
