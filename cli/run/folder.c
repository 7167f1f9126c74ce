/* A run replaces the earlier runs in its folder, with two exceptions: the other steps of its Slurm
 * job, and a run that has not ended, which shows that by a lock on its record.
 *
 * Inside a launcher there is one haft run for each rank. They start in any order and do not
 * communicate, and there may be 100,000. So each replaces only the record with its own usual name,
 * and rank 0 alone lists the folder to remove what no rank would. If the usual name belongs to a
 * run that stays, another name is taken.
 *
 * Some file systems have no locks, and there a live run looks ended. So a record is always removed
 * before its files, and a run checks after reading its files that its record is still there. */
#include "cli/run/folder.h"

#include "cli/report/report.h"
#include "cli/support/input.h"
#include "cli/support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* An empty record that is younger than this has just been made, and is not locked yet. */
#define NEW_RECORD_SECONDS 10

typedef enum fate {
    GONE,
    KEPT_STEP,    /* of the same Slurm job */
    KEPT_RUNNING, /* of some other job */
    KEPT_SIBLING, /* a rank of the same job, or one that it spawned */
    STUCK,        /* errno says why it could not be removed */
} fate;

bool folder_make(run_folder *folder, const char *out)
{
    const char *temporary = getenv("TMPDIR");
    char *path = out ? arena_text(folder->memory, out)
                     : arena_format(folder->memory, "%s/haft-XXXXXX",
                                    temporary && *temporary ? temporary : "/tmp");
    for (char *slash = path; out && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    const bool made = out ? mkdir(path, 0777) == 0 || errno == EEXIST : mkdtemp(path) != NULL;
    char *absolute = made ? realpath(path, NULL) : NULL;
    if (!absolute) {
        complain("cannot make the folder %s: %s", path, strerror(errno));
        return false;
    }
    folder->path = arena_text(folder->memory, absolute);
    free(absolute);
    return true;
}

static bool remove_file(const run_folder *folder, arena *scratch, const char *name)
{
    return unlink(arena_format(scratch, "%s/%s", folder->path, name)) == 0 || errno == ENOENT;
}

/* Gives all zero if there is no record to read. */
static run_record peek(const run_folder *folder, arena *scratch, const char *name)
{
    run_record record;
    record_read(scratch, arena_format(scratch, "%s/%s", folder->path, name), &record);
    return record;
}

/* Whether a live run has this record. If none has, the caller now holds its lock, so that no other
 * run removes it too. */
static bool is_in_use(int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return false;
    if (!status.st_size && time(NULL) - status.st_mtime < NEW_RECORD_SECONDS)
        return true;
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    /* Another run has just put its own record in this one's place. */
    return fstat(descriptor, &status) == 0 && !status.st_nlink;
}

static fate fate_of(const run_record *own, const run_record *other, bool in_use)
{
    if (!other->id)
        return in_use ? KEPT_RUNNING : GONE;
    const bool same_launch = record_same_launch(own, other);
    const bool same_batch = record_same_batch(own, other);
    /* At a prompt that srun started, this is a rerun. In a script it is a step that has an earlier
     * one's name, as when Hydra gets the same port again. */
    if (same_launch && other->rank == own->rank && !(same_batch && own->scripted))
        return in_use ? KEPT_RUNNING : GONE;
    if (same_batch)
        return KEPT_STEP;
    if ((same_launch && *own->job) || (other->spawned && other->started_ns > own->started_ns))
        return KEPT_SIBLING;
    return in_use ? KEPT_RUNNING : GONE;
}

/* Removes the record called @p name and the files that it lists, if this run replaces it. */
static fate replace(run_folder *folder, const char *name)
{
    arena scratch = {0};
    /* NFS locks only what is open for writing. */
    const int descriptor =
        open(arena_format(&scratch, "%s/%s", folder->path, name), O_RDWR | O_CLOEXEC | O_NONBLOCK);
    fate result = GONE;
    if (descriptor >= 0 || errno != ENOENT) {
        const bool in_use = is_in_use(descriptor);
        const run_record other = peek(folder, &scratch, name);
        result = fate_of(&folder->record, &other, in_use);
        if (result == GONE && !remove_file(folder, &scratch, name))
            result = STUCK;
        for (size_t index = 0; result == GONE && index < other.files.count; index++)
            if (!remove_file(folder, &scratch, other.files.items[index]))
                result = STUCK;
    }
    const int error = errno;
    if (descriptor >= 0)
        close(descriptor);
    arena_free(&scratch);
    errno = error;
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
        own->path = arena_format(folder->memory, "%s/%s", folder->path, name);
        if ((folder->record_file = fopen(own->path, "axe"))) {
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

static bool replace_the_rest(run_folder *folder, const text_list *names)
{
    FOR_EACH (name, *names)
        if (is_others_record(folder, name) && !is_usual_name(&folder->record, name) &&
            replace(folder, name) == STUCK)
            return false;
    return true;
}

/* Files that no record lists are left by a run that was killed, or are those of a run that is going
 * on. The folder is listed again, lest such a run has begun since @p names was made. */
static bool remove_unlisted(const run_folder *folder, arena *scratch, const text_list *names)
{
    text_list now = {0};
    bool done = folder_list(scratch, folder->path, &now);
    bool alone = true;
    FOR_EACH (name, now)
        alone &= !is_others_record(folder, name);
    for (size_t index = 0; done && alone && index < names->count; index++)
        if (is_process_file(names->items[index]))
            done = remove_file(folder, scratch, names->items[index]);
    return done;
}

bool folder_begin(run_folder *folder)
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
    if (ready && tidies)
        ready = replace_the_rest(folder, &names) &&
                (!around || remove_unlisted(folder, &scratch, &names));
    for (size_t index = 0; around && index < names.count; index++)
        map_add(folder->memory, &folder->older, names.items[index]);
    arena_free(&scratch);
    return ready && (!own->shared || record_write_shared(folder->record_file));
}

const char *folder_end(run_folder *folder, int status)
{
    const run_record *own = &folder->record;
    const run_record found = peek(folder, folder->memory, text_base_name(own->path));
    if (!found.id || strcmp(found.id, own->id) != 0)
        return arena_format(folder->memory,
                            "%s was removed or replaced during the run, so findings may be lost; "
                            "give each job its own --out",
                            own->path);
    if (!record_write_end(folder->record_file, own, status))
        return arena_format(folder->memory, "cannot write %s: %s", own->path, strerror(errno));
    return NULL;
}

bool folder_rank_is_running(const run_folder *folder, int32_t rank)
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

void folder_close(run_folder *folder)
{
    if (folder->record_file)
        fclose(folder->record_file);
}
