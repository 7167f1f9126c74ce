/* A run replaces the earlier runs in its folder. It keeps the other steps of its Slurm job, and any
 * run that may still be going. An earlier attempt of a requeued job moves to a subfolder.
 *
 * Inside a launcher there is one haft run for each rank. They start in any order and do not
 * communicate, and there may be 100,000. So each replaces only the record with its own usual name,
 * and rank 0 alone lists the folder to remove what no rank would. If the usual name belongs to a
 * run that stays, another name is taken.
 *
 * A record always goes before its files. So a run whose record is still there after it has read
 * its files knows that it has seen them all. */
#include "cli/run/folder.h"

#include "base/io.h"
#include "cli/load/host_file.h"
#include "cli/load/readers.h"
#include "cli/support/input.h"
#include "cli/support/text.h"
#include "finding/record/store.h"
#include "finding/record/vitals.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* An empty record that is younger than this has just been made, and is not locked yet. */
#define NEW_RECORD_SECONDS 10

/* A process's file names its run within this many bytes. */
#define FILE_START_SIZE 16384

/* How long, and for how many of the next ranks, a rank with findings waits before it fails. */
#define PATIENCE_SECONDS 30
#define PATIENCE_RANKS 256
#define POLL_MICROSECONDS 20000

typedef enum fate {
    GONE,
    KEPT_STEP,    /* of the same Slurm job */
    KEPT_RUNNING, /* of some other job, which shares the report */
    KEPT,         /* a rank of the same job or one that it spawned, or a run that may be going */
    STUCK,        /* errno says why it could not be removed */
} fate;

/* Makes the folder @p path and those above it. For a temporary folder @p path is a template. */
static bool make_folder(run_folder *folder, char *path)
{
    for (char *slash = path; !folder->is_temporary && (slash = strchr(slash + 1, '/'));
         *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    char absolute[PATH_MAX];
    const bool exists =
        folder->is_temporary ? mkdtemp(path) != NULL : mkdir(path, 0777) == 0 || errno == EEXIST;
    if (!exists || !realpath(path, absolute))
        return false;
    folder->path = arena_text(folder->memory, absolute);
    return true;
}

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

static const char *path_in(const run_folder *folder, arena *scratch, const char *name)
{
    return arena_format(scratch, "%s/%s", folder->path, name);
}

/* Removes a file, or moves it into @p subfolder if that is not NULL. A process that has outlived
 * its haft run keeps its file. */
static bool clear_away(const run_folder *folder, arena *scratch, const char *name,
                       const char *subfolder)
{
    const char *const path = path_in(folder, scratch, name);
    const int descriptor = text_ends_with(name, HAFT_STORE_SUFFIX) ? input_open(path) : -1;
    const bool is_still_written = haft_vitals_is_locked(descriptor, HAFT_LOCKED_BY_PROCESS);
    close(descriptor);
    if (text_ends_with(name, HOST_SUFFIX))
        host_file_drop_draft(folder->path, name);
    return is_still_written ||
           (subfolder ? rename(path, arena_format(scratch, "%s/%s", subfolder, name))
                      : unlink(path)) == 0 ||
           errno == ENOENT;
}

/* Gives all zero if there is no record to read. */
static run_record peek(const run_folder *folder, arena *scratch, const char *name)
{
    run_record record;
    record_read(scratch, path_in(folder, scratch, name), &record);
    return record;
}

/* Tells whether the run that wrote @p other is going. A live run holds a lock on its record, but
 * not every file system has locks, or shows them to other hosts, and haft record takes none. After
 * STATE_ENDED the caller holds that lock, so that no other run removes the record too. */
static process_state state_of(const run_record *own, const run_record *other, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return STATE_ENDED;
    if (!status.st_size && time(NULL) - status.st_mtime < NEW_RECORD_SECONDS)
        return STATE_RUNNING;
    const bool tries_lock = !own->observes && !other->observes;
    const bool has_locks = tries_lock && flock(descriptor, LOCK_EX | LOCK_NB) == 0;
    /* With no link left, another run has just put its own record in this one's place. */
    if (has_locks ? fstat(descriptor, &status) == 0 && !status.st_nlink
                  : tries_lock && errno == EWOULDBLOCK)
        return STATE_RUNNING;
    if (other->ended || !other->start_ticks)
        return STATE_ENDED;
    if (other->host != own->host)
        return has_locks && live_shares_locks(status.st_dev) ? STATE_ENDED : STATE_UNKNOWN;
    return haft_process_read(other->pid, HAFT_PROCESS_START_TICKS) == other->start_ticks
               ? STATE_RUNNING
               : STATE_ENDED;
}

static fate fate_of(const run_record *own, const run_record *other, process_state state)
{
    const fate if_unrelated = state == STATE_RUNNING   ? KEPT_RUNNING
                              : state == STATE_UNKNOWN ? KEPT
                                                       : GONE;
    if (!other->id)
        return if_unrelated;
    /* Slurm has ended an attempt before it starts the next, but for a host that it has lost. */
    if (record_is_other_attempt(own, other->attempt))
        return state == STATE_RUNNING ? KEPT : GONE;
    const bool same_launch = record_same_launch(own, other);
    const bool same_batch = record_same_batch(own, other);
    /* At a prompt that srun started, this is a rerun. In a script it is a step that has an earlier
     * one's name, as when Hydra gets the same port again. */
    if (same_launch && other->rank == own->rank && !(same_batch && own->scripted))
        return if_unrelated;
    if (same_batch)
        return KEPT_STEP;
    if ((same_launch && *own->job) || (other->spawned && other->started_ns > own->started_ns))
        return KEPT;
    return if_unrelated;
}

/* A haft run around a launcher lists its files only at its end. This finds those of one that was
 * killed, by its id: a notice has that in its name, and the others near their start. */
static void find_unlisted_files(const run_folder *folder, arena *scratch, run_record *killed)
{
    text_list names = {0};
    input start = {0};
    folder_list(scratch, folder->path, &names);
    FOR_EACH (name, names) {
        const int file = is_process_file(name) ? input_open(path_in(folder, scratch, name)) : -1;
        if (file >= 0 && !input_read_start(&start, file, FILE_START_SIZE, SIZE_MAX) &&
            (strstr(name, killed->id) ||
             memmem(start.bytes, start.size, killed->id, strlen(killed->id)))) {
            ARRAY_ADD(scratch, killed->files, name);
            if (text_ends_with(name, HAFT_STORE_SUFFIX))
                ARRAY_ADD(scratch, killed->files, log_name_beside(scratch, name));
        }
        close(file);
    }
    memory_free(start.bytes);
}

static bool clear_run_away(const run_folder *folder, arena *scratch, const char *name,
                           run_record *other)
{
    const char *subfolder = NULL;
    if (other->id && record_is_other_attempt(&folder->record, other->attempt)) {
        subfolder = arena_format(scratch, "%s/" ATTEMPT_PREFIX "%s", folder->path, other->attempt);
        if (mkdir(subfolder, 0777) != 0 && errno != EEXIST)
            return false;
        if (other->rank == NO_RANK && (!other->ended || other->observes))
            find_unlisted_files(folder, scratch, other);
    }
    if (other->observes && !strchr(other->id, '/'))
        unlink(host_alarm_path(scratch, folder->path, other->id));
    bool done = clear_away(folder, scratch, name, subfolder);
    FOR_EACH (file, other->files)
        done = done && clear_away(folder, scratch, file, subfolder);
    return done;
}

/* Clears away the record called @p name and its files, if this run replaces it. */
static fate replace(run_folder *folder, const char *name)
{
    arena scratch = {0};
    /* NFS locks only what is open for writing. */
    const int descriptor = open(path_in(folder, &scratch, name), O_RDWR | O_CLOEXEC | O_NONBLOCK);
    fate result = GONE;
    if (descriptor >= 0 || errno != ENOENT) {
        run_record other = peek(folder, &scratch, name);
        const process_state state = state_of(&folder->record, &other, descriptor);
        /* The run may have ended, and listed its files, just before its lock was taken. */
        if (!other.ended)
            other = peek(folder, &scratch, name);
        result = fate_of(&folder->record, &other, state);
        if (result == GONE && !clear_run_away(folder, &scratch, name, &other))
            result = STUCK;
    }
    haft_close(descriptor);
    arena_free(&scratch);
    folder->record.shared |= result == KEPT_RUNNING;
    return result;
}

/* The usual name of a record, then one that differs between jobs, then one for this run alone. */
enum {
    USUAL_NAME,
    JOB_NAME,
    UNIQUE_NAME,
};

static const char *record_name(arena *memory, const run_record *own, int32_t rank, int choice)
{
    const char *stem = own->spawned      ? "spawned"
                       : rank == NO_RANK ? "job"
                                         : arena_format(memory, "rank-%" PRId32, rank);
    if (choice == USUAL_NAME)
        return arena_format(memory, "%s" RECORD_SUFFIX, stem);
    const int digits = choice == JOB_NAME ? RUN_ID_JOB_DIGITS : (int)strlen(own->id);
    return arena_format(memory, "%s-%.*s" RECORD_SUFFIX, stem, digits, own->id);
}

/* Sets @p later_step if an earlier step of the same Slurm job has the usual name. */
static bool create_record(run_folder *folder, bool *later_step)
{
    run_record *own = &folder->record;
    for (int choice = own->spawned ? UNIQUE_NAME : USUAL_NAME; choice <= UNIQUE_NAME; choice++) {
        const char *name = record_name(folder->memory, own, own->rank, choice);
        const fate before = replace(folder, name);
        if (before == STUCK)
            return false;
        *later_step |= before == KEPT_STEP;
        own->path = path_in(folder, folder->memory, name);
        if ((folder->record_file = fopen(own->path, "axe"))) {
            if (!own->observes)
                flock(fileno(folder->record_file), LOCK_EX | LOCK_NB);
            if (record_write_start(folder->record_file, own))
                return true;
            const int error = errno;
            unlink(own->path);
            errno = error;
            return false;
        }
        if (errno != EEXIST)
            return false;
        /* The name was free a moment ago, so another run is starting too. */
        own->shared |= before == GONE;
    }
    return false;
}

/* Whether one of this job's ranks will see to the record called @p name. */
static bool is_usual_name(const run_record *own, const char *name)
{
    if (own->rank == NO_RANK || !text_matches("rank-*", name))
        return false;
    char *end;
    const long rank = strtol(name + strlen("rank-"), &end, 10);
    return strcmp(end, RECORD_SUFFIX) == 0 && (!own->size || rank < own->size);
}

static bool is_others_record(const run_folder *folder, const char *name)
{
    return text_ends_with(name, RECORD_SUFFIX) &&
           strcmp(name, text_base_name(folder->record.path)) != 0;
}

/* Under haft record, other hosts may have begun to write before rank 0 has started. */
static bool is_own_file(const run_folder *folder, const char *name)
{
    return strstr(name, folder->record.id);
}

/* Files that no record lists were left by a run that was killed, unless another run is going. The
 * folder is listed again, in case one has begun since @p names was made. */
static bool remove_unlisted(const run_folder *folder, arena *scratch, const text_list *names)
{
    text_list now = {0};
    bool done = folder_list(scratch, folder->path, &now);
    bool alone = true;
    FOR_EACH (name, now)
        alone &= !is_others_record(folder, name);
    for (size_t index = 0; done && alone && index < names->count; index++)
        if (is_process_file(names->items[index]) && !is_own_file(folder, names->items[index]))
            done = clear_away(folder, scratch, names->items[index], NULL);
    return done;
}

static bool take_place(run_folder *folder)
{
    const run_record *own = &folder->record;
    bool later_step = false;
    if (!create_record(folder, &later_step))
        return false;
    const bool around = own->rank == NO_RANK;
    const bool tidies = !later_step && (around || (own->rank == 0 && !own->spawned));
    arena scratch = {0};
    text_list names = {0};
    bool ready = !(around || tidies) || folder_list(&scratch, folder->path, &names);
    FOR_EACH (name, names) {
        if (ready && tidies && is_others_record(folder, name) && !is_usual_name(own, name))
            ready = replace(folder, name) != STUCK;
        if (around && !is_own_file(folder, name))
            map_add(folder->memory, &folder->older, name);
    }
    if (ready && tidies && around)
        ready = remove_unlisted(folder, &scratch, &names);
    arena_free(&scratch);
    return ready && (!own->shared || record_write_shared(folder->record_file));
}

bool folder_begin(run_folder *folder, const char *out)
{
    const char *const temporary = getenv("TMPDIR");
    char *const path = out ? arena_text(folder->memory, out)
                           : arena_format(folder->memory, "%s/haft-XXXXXX",
                                          temporary && *temporary ? temporary : "/tmp");
    folder->path = folder->record.path = path;
    folder->is_temporary = !out;
    const bool made = make_folder(folder, path);
    const bool ready = made && take_place(folder);
    const int error = errno;
    if (folder->is_temporary)
        folder->sweeper = helper_start(sweep_when_haft_ends, folder->path);
    if (ready)
        return true;
    folder->trouble = arena_format(folder->memory, "cannot %s the folder %s: %s",
                                   made ? "write in" : "make", path, strerror(error));
    return error == ENOSPC || error == EDQUOT || error == EFBIG;
}

bool folder_join(run_folder *folder, const char *out)
{
    if (make_folder(folder, arena_text(folder->memory, out)))
        return true;
    folder->trouble =
        arena_format(folder->memory, "cannot make the folder %s: %s", out, strerror(errno));
    return false;
}

void folder_end(run_folder *folder)
{
    const run_record *own = &folder->record;
    if (folder->trouble)
        return;
    const run_record found = peek(folder, folder->memory, text_base_name(own->path));
    if (!found.id || strcmp(found.id, own->id) != 0)
        folder->trouble =
            arena_format(folder->memory,
                         "%s was removed or replaced during the run, so findings may be lost; "
                         "give each job its own --out",
                         own->path);
    else if (!record_write_end(folder->record_file, own))
        folder->trouble =
            arena_format(folder->memory, "cannot write %s: %s", own->path, strerror(errno));
}

void folder_withdraw(const run_folder *folder)
{
    unlink(folder->record.path);
    rmdir(folder->path);
}

static bool rank_is_running(const run_folder *folder, int32_t rank)
{
    arena scratch = {0};
    bool running = false;
    for (int choice = USUAL_NAME; choice <= JOB_NAME && !running; choice++) {
        const run_record other =
            peek(folder, &scratch, record_name(&scratch, &folder->record, rank, choice));
        running = other.id && !other.ended && record_same_launch(&other, &folder->record);
    }
    arena_free(&scratch);
    return running;
}

void folder_wait_for_other_ranks(const run_folder *folder)
{
    const run_record *own = &folder->record;
    const time_t deadline = time(NULL) + PATIENCE_SECONDS;
    for (int64_t step = 1; step < own->size && step <= PATIENCE_RANKS; step++)
        while (rank_is_running(folder, (int32_t)((own->rank + step) % own->size)) &&
               time(NULL) < deadline)
            usleep(POLL_MICROSECONDS);
}

void folder_close(run_folder *folder)
{
    if (folder->record_file)
        fclose(folder->record_file);
    if (folder->is_temporary) {
        remove_folder(folder->path);
        helper_end(&folder->sweeper);
    }
}
