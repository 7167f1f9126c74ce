/* Prepares a haft run without --out for SIGKILL, with which launchers end a job. A helper process
 * removes the temporary folder then, and a rank prints each misuse before its program goes on. */
#include "cli/run/watch.h"

#include "cli/load/load.h"
#include "cli/render/render.h"
#include "cli/run/signals.h"
#include "cli/support/input.h"
#include "cli/support/text.h"
#include "finding/record/store.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

static helper sweeper;

static void remove_folder(const char *folder)
{
    arena scratch = {0};
    text_list names = {0};
    folder_list(&scratch, folder, &names);
    FOR_EACH (name, names)
        unlink(arena_format(&scratch, "%s/%s", folder, name));
    rmdir(folder);
    arena_free(&scratch);
}

static void sweep_when_haft_ends(const void *folder)
{
    setsid(); /* out of the group that the launcher kills */
    if (read(STDIN_FILENO, &(char){0}, 1) == 0)
        remove_folder(folder);
}

void sweeper_start(const char *folder)
{
    sweeper = helper_start(sweep_when_haft_ends, folder);
}

void sweeper_finish(const char *folder)
{
    remove_folder(folder);
    helper_end(&sweeper);
}

void watch_start(watch *rank)
{
    const char *path =
        arena_format(&rank->job->memory, "%s" HAFT_WATCHER_SUFFIX, rank->folder->record.path);
    rank->fifo = mkfifo(path, 0600) == 0 ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    if (rank->fifo < 0 || fcntl(rank->fifo, F_SETOWN, getpid()) != 0 ||
        fcntl(rank->fifo, F_SETFL, O_NONBLOCK | O_ASYNC) != 0)
        unlink(path);
}

static void **slot_of(watch *rank, const report_finding *finding)
{
    const char *key =
        arena_format(&rank->job->memory, "%zu %s %s %s", finding->site->place, finding->problem,
                     finding->kind, finding->clues.count ? "" : finding->detail);
    return map_slot(&rank->job->memory, &rank->printed, key, strlen(key));
}

static void print_news(watch *rank)
{
    report *job = report_new_beside(rank->job);
    FOR_EACH_AT (rule, rank->job->suppressions)
        ARRAY_ADD(&job->memory, job->suppressions, *rule);
    load_rank(job, rank->folder->path, &rank->folder->record);
    baseline_compare(rank->baseline, job);
    FOR_EACH (finding, job->findings) {
        void **slot = slot_of(rank, finding);
        if (!*slot && strcmp(finding->problem, "leak") != 0) {
            render_finding(finding, stderr);
            *slot = (void *)(uintptr_t)finding->count;
        }
    }
    fflush(stderr);
    report_free(job);
}

void watch_answer(watch *rank)
{
    int waiting = 0;
    while (ioctl(rank->fifo, FIONREAD, &waiting) == 0 && waiting > 0) {
        print_news(rank);
        for (char byte; waiting > 0 && read(rank->fifo, &byte, 1) == 1;)
            waiting--;
    }
}

void watch_end(watch *rank)
{
    const report *job = rank->job;
    for (size_t index = 0; rank->printed.entries && index < job->findings.count; index++) {
        report_finding *finding = job->findings.items[index];
        finding->printed = finding->count && (uintptr_t)*slot_of(rank, finding) == finding->count;
    }
}
