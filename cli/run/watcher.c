/* The watcher holds the findings file of each recorded process on its host, also after that has
 * died. It copies them into the host's file every few seconds, and at once when a process fails.
 *
 * It has a session of its own and blocks every signal, so it outlives the ranks unless the whole
 * job is killed. The job never depends on it: whoever waits for an answer gives up after a while.
 */
#include "cli/run/watcher.h"

#include "cli/load/condense.h"
#include "cli/load/readers.h"
#include "cli/run/monitor.h"
#include "cli/run/neighbours.h"
#include "cli/support/text.h"
#include "finding/record/handover.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LISTENER STDIN_FILENO
#define MILLISECOND_NS (SECOND_NS / 1000)

/* A failure is saved at once. Those that follow it, as when a launcher ends the other ranks, are
 * saved together after this long. */
#define SETTLING_NS (100 * MILLISECOND_NS)
/* How long rank 0 waits for its neighbours, and the job for ranks that its launcher has killed. */
#define OTHERS_NS (2 * SECOND_NS)
/* How long a launcher's daemon may take to start its next rank. */
#define LINGER_NS (5 * SECOND_NS)

/* A script may run any number of programs and launchers. Of the processes that have ended only so
 * many stay: the failed, and then the largest. */
enum {
    KEPT_PROGRAMS = 64,
    KEPT_RANKS = 1024,
};

/* A renewal takes at most this share of a core. */
#define TIME_SHARE 100

typedef struct process {
    int file;
    int pidfd; /* until it has ended; -1 then, and where the kernel has none */
    haft_store_start *start;
    uint64_t ended_ns; /* since 1970; 0 while it runs */
    bool was_replaced; /* by exec */
} process;

typedef struct client {
    int socket;
    bool holds;
    bool is_owed_receipt;
    bool needs_save;    /* before that receipt */
    uint64_t answer_ns; /* until then the receipt waits for the other processes */
    haft_receipt receipt;
} client;

typedef struct watcher {
    arena memory;
    const char *folder;
    const char *name;
    const char *alarm; /* NULL inside a launcher, where each rank's haft record sees its failure */
    monitor sampler;
    ARRAY(process) processes;
    ARRAY(client) clients;
    uint64_t now_ns; /* these all count from the watcher's start */
    uint64_t save_ns, hurried_ns, busy_ns;
    uint64_t left_out;
    int32_t launcher; /* the parent of the latest client */
    int error;        /* of the latest save */
    bool has_failure, job_has_ended, owes_alarm;
} watcher;

static bool is_leaving(const process *each)
{
    return each->ended_ns || each->start->vitals.flags & HAFT_VITALS_EXITING;
}

/* A process that uses no MPI and outlives the job is most likely a daemon. */
static bool awaits_a_process(const watcher *self)
{
    FOR_EACH_AT (each, self->processes)
        if (!is_leaving(each) && (each->start->header.phase || !self->job_has_ended))
            return true;
    return false;
}

static bool is_held(const watcher *self)
{
    FOR_EACH_AT (each, self->clients)
        if (each->holds)
            return true;
    return false;
}

static void hurry(watcher *self)
{
    const bool is_first = !self->hurried_ns || self->now_ns > self->hurried_ns + SECOND_NS;
    self->save_ns = MIN(self->save_ns, self->now_ns + (is_first ? 0 : SETTLING_NS));
    self->hurried_ns = self->now_ns + 1;
}

static void note_end(watcher *self, process *ended)
{
    const bool was_expected = is_leaving(ended) || !ended->start->header.phase;
    ended->ended_ns = ended->ended_ns ?: haft_nanoseconds(CLOCK_REALTIME);
    haft_close(ended->pidfd);
    ended->pidfd = -1;
    const uint64_t kills = ended->start->vitals.oom_kills;
    haft_vitals_sample(ended->start, -1, false);
    const uint32_t flags = ended->start->vitals.flags;
    if (!was_expected || flags & HAFT_VITALS_CRASHED || ended->start->vitals.oom_kills > kills) {
        hurry(self);
        self->owes_alarm |=
            !ended->was_replaced && !(flags & (HAFT_VITALS_DISMISSED | HAFT_VITALS_SWEPT));
    }
}

static uint64_t worth(const process *each)
{
    const haft_vitals *const vitals = &each->start->vitals;
    const bool failed = vitals->oom_kill_ns || vitals->wait_status ||
                        vitals->flags & HAFT_VITALS_CRASHED || each->start->refusal.bytes;
    return (uint64_t)failed << 63 | vitals->peak_resident;
}

static void drop_least(watcher *self, bool among_ranks)
{
    process *least = NULL;
    size_t count = 0;
    FOR_EACH_AT (each, self->processes) {
        if (!each->ended_ns || (each->start->header.world_size > 1) != among_ranks)
            continue;
        count++;
        if (!least || worth(each) < worth(least))
            least = each;
    }
    if (count <= (among_ranks ? KEPT_RANKS : KEPT_PROGRAMS))
        return;
    munmap(least->start, sizeof *least->start);
    close(least->file);
    *least = self->processes.items[--self->processes.count];
    self->left_out++;
}

static void adopt(watcher *self, int file)
{
    haft_store_start *const start =
        lseek(file, 0, SEEK_END) < (off_t)sizeof *start
            ? MAP_FAILED
            : mmap(NULL, sizeof *start, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (start == MAP_FAILED) {
        close(file);
        return;
    }
    /* The same pid with another token has called exec. */
    FOR_EACH_AT (each, self->processes)
        if (!each->ended_ns && each->start->header.pid == start->header.pid &&
            each->start->header.process != start->header.process) {
            monitor_forget(&self->sampler, each->start->header.process);
            each->was_replaced = true;
            note_end(self, each);
        }
    monitor_adopt(&self->sampler, file);
    const bool is_visible = haft_vitals_same_pids(&start->vitals);
    ARRAY_ADD(&self->memory, self->processes,
              (process){.file = file,
                        .pidfd = is_visible ? monitor_open_pidfd(start->header.pid) : -1,
                        .start = start});
    drop_least(self, false);
    drop_least(self, true);
}

/* Whether a command that ended so has failed by itself, and was not just told to stop. */
static bool is_failure(int status)
{
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return status && signal != SIGTERM && signal != SIGINT && signal != SIGHUP && signal != SIGPIPE;
}

static void take_end(watcher *self, client *from, const haft_handover *message)
{
    FOR_EACH_AT (each, self->processes)
        if (each->start->header.pid == message->pid && !each->was_replaced) {
            monitor_record_end(each->start, message->wait_status, message->peak_resident);
            note_end(self, each);
        }
    self->job_has_ended |= message->errand == HAFT_ERRAND_JOB_ENDED;
    from->holds = false;
    from->receipt.is_first_to_fail = is_failure(message->wait_status) && !self->has_failure;
    self->has_failure |= from->receipt.is_first_to_fail;
    from->needs_save = from->receipt.is_first_to_fail || message->awaits_others;
    if (message->awaits_others && (self->job_has_ended || !from->receipt.is_first_to_fail))
        from->answer_ns = self->now_ns + OTHERS_NS;
}

static void take_kill(watcher *self, const haft_handover *message)
{
    const bool is_sweep = message->errand == HAFT_ERRAND_SWEEP;
    FOR_EACH_AT (each, self->processes) {
        const haft_store_header *const header = &each->start->header;
        /* Of a group, the launcher has only seen its first process alive. */
        if (header->pid == llabs(message->pid) ||
            (header->process_group == -(int64_t)message->pid && !(is_sweep && each->ended_ns)))
            each->start->vitals.flags |= is_sweep ? HAFT_VITALS_SWEPT : HAFT_VITALS_DISMISSED;
    }
}

/* Returns false once the client has left. */
static bool hear(watcher *self, client *from)
{
    haft_handover message = {0};
    union {
        struct cmsghdr head;
        char bytes[CMSG_SPACE(sizeof(int))];
    } rights;
    struct msghdr packet = {.msg_iov = &(struct iovec){&message, sizeof message},
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights};
    const ssize_t size = recvmsg(from->socket, &packet, MSG_DONTWAIT);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    self->launcher = message.parent;
    if (packet.msg_controllen >= CMSG_LEN(sizeof(int))) {
        int file;
        memcpy(&file, CMSG_DATA(&rights.head), sizeof file);
        adopt(self, file);
    }
    from->holds |= message.errand == HAFT_ERRAND_HOLD;
    if (message.is_rank)
        self->alarm = NULL;
    const bool has_ended =
        message.errand == HAFT_ERRAND_RANK_ENDED || message.errand == HAFT_ERRAND_JOB_ENDED;
    if (has_ended)
        take_end(self, from, &message);
    if (message.errand == HAFT_ERRAND_DISMISS || message.errand == HAFT_ERRAND_SWEEP)
        take_kill(self, &message);
    from->is_owed_receipt = has_ended || message.errand == HAFT_ERRAND_EXIT;
    /* The last to leave may take the watcher with it, as at the end of a Slurm step. */
    from->needs_save |= from->is_owed_receipt && !is_held(self) && !awaits_a_process(self);
    return hear(self, from);
}

/* The newest first, since a command's files must be known before its end is. */
static void hear_all(watcher *self)
{
    for (int socket; (socket = accept(LISTENER, NULL, NULL)) >= 0;) {
        if (haft_handover_is_own(socket))
            ARRAY_ADD(&self->memory, self->clients, (client){.socket = socket});
        else
            close(socket);
    }
    for (size_t index = self->clients.count; index-- > 0;) {
        client *const each = &self->clients.items[index];
        if (hear(self, each))
            continue;
        close(each->socket);
        memmove(each, each + 1, (--self->clients.count - index) * sizeof *each);
    }
}

static int by_rank(const void *left, const void *right)
{
    const haft_store_header *const one = &((const process *)left)->start->header;
    const haft_store_header *const other = &((const process *)right)->start->header;
    return ORDER(one->rank, other->rank) ?: ORDER(one->started_ns, other->started_ns);
}

static void write_file(watcher *self)
{
    ARRAY_SORT(self->processes, by_rank);
    /* An explanation is most likely about one of these two. */
    const process *largest = self->processes.items, *first_dead = NULL;
    FOR_EACH_AT (each, self->processes) {
        if (each->start->vitals.peak_resident > largest->start->vitals.peak_resident)
            largest = each;
        if (each->ended_ns && (!first_dead || each->ended_ns < first_dead->ended_ns) &&
            each->start->header.phase == HAFT_STORE_RUNNING)
            first_dead = each;
    }
    host_draft draft = {0};
    input copy = {0};
    FOR_EACH_AT (each, self->processes) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", each->file);
        const size_t allowance = condense_allowance(self->processes.count,
                                                    (size_t)MAX(each->start->header.world_size, 0),
                                                    each == largest || each == first_dead);
        if (!live_read(&copy, path, &(process_state){0}))
            condense_add(&draft, &copy, allowance, each->ended_ns);
    }
    /* Once the job has ended there is no loss of a host to explain, and the user waits. */
    self->error = host_file_write(self->folder, self->name, &draft.records, self->left_out,
                                  !self->job_has_ended);
    condense_free(&draft);
    memory_free(copy.bytes);
}

/* What each haft record has started counts for the host, such as a launcher, which has no file. */
static void sample(watcher *self)
{
    self->sampler.starters.count = 0;
    FOR_EACH_AT (each, self->clients)
        if (each->holds && neighbour_at(each->socket))
            ARRAY_ADD(&self->memory, self->sampler.starters, neighbour_at(each->socket));
    monitor_sample(&self->sampler);
}

static void save(watcher *self)
{
    const uint64_t began_ns = haft_nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
    sample(self);
    if (self->processes.count)
        write_file(self);
    if (self->owes_alarm && self->alarm && !self->job_has_ended)
        haft_close(haft_open(self->alarm, O_WRONLY | O_CREAT | O_EXCL));
    self->owes_alarm = false;
    const uint64_t cost_ns = haft_nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - began_ns;
    const uint64_t usual_ns =
        MIN(MAX(self->now_ns / 8, SECOND_NS), HOST_RENEWAL_SECONDS * SECOND_NS);
    const uint64_t thrifty_ns = MIN(cost_ns * TIME_SHARE, HOST_SILENCE_SECONDS * SECOND_NS / 2);
    /* A failed process gets its status a moment after its death. */
    const bool is_settling = self->hurried_ns && self->now_ns < self->hurried_ns + SETTLING_NS / 2;
    self->save_ns = self->now_ns + (is_settling ? SETTLING_NS : MAX(usual_ns, thrifty_ns));
}

static bool may_answer(const watcher *self, const client *to)
{
    const bool others_remain = awaits_a_process(self) || (is_held(self) && !self->job_has_ended);
    return to->is_owed_receipt && (self->now_ns >= to->answer_ns || !others_remain);
}

static void answer_all(watcher *self)
{
    bool needs_save = self->now_ns >= self->save_ns;
    FOR_EACH_AT (each, self->clients)
        if (may_answer(self, each)) {
            needs_save |= each->needs_save;
            each->answer_ns = 0;
        }
    if (needs_save)
        save(self);
    FOR_EACH_AT (each, self->clients) {
        if (!each->is_owed_receipt || each->answer_ns)
            continue;
        each->receipt.error = self->error;
        each->receipt.follows_a_failure = self->has_failure && !each->receipt.is_first_to_fail;
        snprintf(each->receipt.name, sizeof each->receipt.name, "%s", self->name);
        send(each->socket, &each->receipt, sizeof each->receipt, MSG_NOSIGNAL | MSG_DONTWAIT);
        each->is_owed_receipt = each->needs_save = false;
    }
}

/* Sleeps until @p until_ns, or until a client or a process has news. */
static void sleep_until(watcher *self, uint64_t until_ns)
{
    arena scratch = {0};
    ARRAY(struct pollfd) sources = {0};
    FOR_EACH_AT (each, self->processes)
        ARRAY_ADD(&scratch, sources, (struct pollfd){each->pidfd, POLLIN, 0});
    FOR_EACH_AT (each, self->clients) {
        ARRAY_ADD(&scratch, sources, (struct pollfd){each->socket, POLLIN, 0});
        if (each->is_owed_receipt)
            until_ns = MIN(until_ns, each->answer_ns);
    }
    ARRAY_ADD(&scratch, sources, (struct pollfd){LISTENER, POLLIN, 0});
    const uint64_t pause_ns = until_ns - MIN(until_ns, self->now_ns);
    poll(sources.items, sources.count, (int)(pause_ns / MILLISECOND_NS + 1));
    for (size_t index = 0; index < self->processes.count; index++)
        if (sources.items[index].revents)
            note_end(self, &self->processes.items[index]);
    arena_free(&scratch);
}

/* Without a pidfd, a process's lock shows whether it lives. */
static void find_ends(watcher *self)
{
    FOR_EACH_AT (each, self->processes)
        if (!each->ended_ns && each->pidfd < 0 &&
            !haft_vitals_is_locked(each->file, HAFT_LOCKED_BY_PROCESS))
            note_end(self, each);
}

static bool is_idle(const watcher *self)
{
    FOR_EACH_AT (each, self->processes)
        if (!each->ended_ns && !self->job_has_ended)
            return false;
    return !self->clients.count;
}

static bool is_needed(watcher *self)
{
    if (!is_idle(self))
        self->busy_ns = self->now_ns;
    return !is_idle(self) ||
           (!self->job_has_ended && self->now_ns < self->busy_ns + LINGER_NS &&
            self->launcher > 1 && haft_process_read(self->launcher, HAFT_PROCESS_START_TICKS));
}

/* The watcher has inherited a rank's descriptors, limits and core. */
static void leave_the_rank(void)
{
    arena scratch = {0};
    text_list open_files = {0};
    folder_list(&scratch, "/proc/self/fd", &open_files);
    FOR_EACH (number, open_files)
        if (strtol(number, NULL, 10) != LISTENER)
            close((int)strtol(number, NULL, 10));
    arena_free(&scratch);
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    fcntl(LISTENER, F_SETFL, O_NONBLOCK);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    cpu_set_t any;
    memset(&any, 0xff, sizeof any);
    sched_setaffinity(0, sizeof any, &any);
    (void)!chdir("/");
}

static const char *file_name(arena *memory, const char *run_id)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    for (char *letter = host; *letter; letter++)
        if (!isalnum((unsigned char)*letter))
            *letter = '-';
    const uint64_t token = haft_mix(haft_nanoseconds(CLOCK_REALTIME) + (uint64_t)getpid());
    return arena_format(memory, "%s.%08" PRIx32 ".%s" HOST_SUFFIX, host, (uint32_t)token, run_id);
}

int watcher_run(const char *folder, const char *run_id)
{
    int listens = 0;
    getsockopt(LISTENER, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    if (!listens || strchr(run_id, '/'))
        refuse("haft watch is started by haft record, not by hand");
    leave_the_rank();
    mkdir(folder, 0777); /* where each host has its own */
    /* The first message may be a moment later than the watcher. */
    poll(&(struct pollfd){LISTENER, POLLIN, 0}, 1, (int)(OTHERS_NS / MILLISECOND_NS));
    watcher self = {.folder = folder, .save_ns = SECOND_NS};
    self.sampler.memory = &self.memory;
    self.name = file_name(&self.memory, run_id);
    self.alarm = host_alarm_path(&self.memory, folder, run_id);
    const uint64_t started_ns = haft_nanoseconds(CLOCK_MONOTONIC);
    bool is_closed = false;
    for (uint64_t sample_ns = 0;;) {
        self.now_ns = haft_nanoseconds(CLOCK_MONOTONIC) - started_ns;
        hear_all(&self);
        if (self.now_ns >= sample_ns) {
            sample(&self);
            find_ends(&self);
            sample_ns = self.now_ns + haft_vitals_interval_ns(self.now_ns);
        }
        answer_all(&self);
        if (is_needed(&self)) {
            sleep_until(&self, is_idle(&self) ? self.now_ns + SETTLING_NS / 4
                                              : MIN(sample_ns, self.save_ns));
        } else if (!is_closed) {
            /* No further client gets in. One that just has is still served. */
            shutdown(LISTENER, SHUT_RD);
            is_closed = true;
        } else {
            break;
        }
    }
    if (!self.job_has_ended)
        save(&self);
    arena_free(&self.memory);
    return EXIT_SUCCESS;
}
