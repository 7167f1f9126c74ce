/* Drives the findings file as the auditor does, with no MPI: each argument is one step. */
#include "finding/record/store.h"
#include "finding/site/site.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static haft_store_counter *comms;
static volatile long sink;

static const haft_site *site_at(int32_t line)
{
    const haft_call call = {.file = "solver.c", .function = "setup", .line = line};
    return haft_site_get(haft_site_of(&call));
}

static bool save(const char *problem, const char *kind, const haft_site *site, long count)
{
    const haft_clue clue = {.role = "created", .site = site};
    const haft_finding finding = {problem, kind, "", (uint64_t)count, 0, &clue, 1};
    return haft_store_finding(&finding, true);
}

static void set_phase(long phase)
{
    haft_store_set_phase((haft_store_phase)phase);
}

static void set_size(long size)
{
    const char *rank = getenv("PMI_RANK");
    haft_store_set_world(rank ? (int32_t)strtol(rank, NULL, 10) : 0, (int32_t)size);
}

static void count_comms(long change)
{
    static haft_store_counter unsaved;
    if (!comms)
        comms = haft_store_counter_new("comm", site_at(41), false) ?: &unsaved;
    *comms += change;
}

static void count_infos(long change)
{
    *haft_store_counter_new("info", site_at(42), true) += change;
}

static void leak_comms(long count)
{
    save("leak", "comm", site_at(41), count);
}

static void leak_at_many_lines(long count)
{
    long saved = 0;
    for (long line = 1; line <= count; line++)
        saved += save("leak", "group", site_at((int32_t)(100 + line)), 1);
    printf("%ld\n", saved);
}

static void leave_gap(long gap)
{
    haft_store_unchecked((haft_gap)gap, "<threads>", "reason %ld\n", gap);
}

static void leave_at_once(long status)
{
    _exit((int)status);
}

static void limit_files(long bytes)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)bytes, (rlim_t)bytes});
}

static void count_in_child(long change)
{
    const pid_t child = fork();
    if (child == 0) {
        count_comms(change);
        save("stale-use", "comm", site_at(43), 1);
        haft_store_set_phase(HAFT_STORE_FINISHED);
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

/* As a daemon does; the numbers then go to a file of the program's. */
static void reuse_descriptors(long count)
{
    for (int descriptor = 3; descriptor < count; descriptor++)
        close(descriptor);
    for (int descriptor = 3; descriptor < count; descriptor++)
        open("mine", O_WRONLY | O_CREAT, 0666);
    sink = chdir("/");
}

static void die(long number)
{
    fflush(stdout);
    raise((int)number);
}

/* Stands for an MPI call: its site has a stack and no file. */
void MPI_Stand_in(long count);

#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

OPAQUE void MPI_Stand_in(long count)
{
    const haft_site_id place = haft_site_of(&(haft_call){.function = "MPI_Stand_in"});
    save("leak", "op", haft_site_get(haft_site_here(HAFT_CALLER, place, 8)), count);
}

OPAQUE static void end_with_call(long count)
{
    MPI_Stand_in(count); /* MARK jump */
}

static void leak_by_tail_call(long count)
{
    end_with_call(count); /* MARK before-jump */
    sink = count;
}

static const struct {
    const char *name;
    void (*step)(long number);
} steps[] = {
    {"phase", set_phase},         {"size", set_size},
    {"comms", count_comms},       {"infos", count_infos},
    {"leak", leak_comms},         {"lines", leak_at_many_lines},
    {"limit", limit_files},       {"child", count_in_child},
    {"reuse", reuse_descriptors}, {"die", die},
    {"jump", leak_by_tail_call},  {"gap", leave_gap},
    {"leave", leave_at_once},
};

/* Each argument is NAME=NUMBER. */
int main(int argc, char **argv)
{
    for (int index = 1; index < argc; index++) {
        char *value = argv[index];
        const char *name = strsep(&value, "=");
        for (size_t row = 0; value && row < sizeof steps / sizeof *steps; row++)
            if (strcmp(steps[row].name, name) == 0)
                steps[row].step(strtol(value, NULL, 10));
    }
    return 0;
}
