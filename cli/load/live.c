/* Reads a findings file whose process may still run, and tells whether it does.
 *
 * A process is alive if it holds its lock, or if /proc still has it. Neither needs it to do
 * anything, so one that waits or hangs is not taken for dead. A lock that is not held shows a death
 * only where this host would see the lock. */
#include "cli/load/readers.h"

#include <errno.h>
#include <fnmatch.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* How long a new file may take to get its first record. */
enum {
    BIRTH_TRIES = 20,
    BIRTH_MICROSECONDS = 10000,
};

static bool mount_shares_locks(const struct mntent *mount)
{
    return fnmatch("@(nfs|nfs4|lustre|gpfs|ceph)", mount->mnt_type, FNM_EXTMATCH) == 0 &&
           fnmatch("*@(nolock|local_lock=all|local_lock=posix|localflock|noflock)*",
                   mount->mnt_opts, FNM_EXTMATCH) != 0;
}

bool live_shares_locks(dev_t device)
{
    static dev_t known;
    static bool shares;
    FILE *const mounts = device == known ? NULL : setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return device == known && shares;
    known = device;
    shares = false;
    struct stat status;
    for (const struct mntent *each; !shares && (each = getmntent(mounts));)
        shares = mount_shares_locks(each) && stat(each->mnt_dir, &status) == 0 &&
                 status.st_dev == device;
    endmntent(mounts);
    return shares;
}

/* Returns false if the file has no vitals, or none that could still change. */
static bool read_start(int descriptor, haft_store_start *start, struct stat *status)
{
    for (int tries = 0; tries < BIRTH_TRIES; tries++) {
        memset(start, 0, sizeof *start);
        if (pread(descriptor, start, sizeof *start, 0) < 0 || fstat(descriptor, status) != 0)
            return false;
        if (start->header.length > start->header.header_size ||
            (start->header.length && !start->vitals.flags) || status->st_mtime < time(NULL) - 1)
            break;
        usleep(BIRTH_MICROSECONDS);
    }
    return start->header.header_size >= HAFT_VITALS_END &&
           start->header.phase != HAFT_STORE_FINISHED &&
           !(start->vitals.flags & HAFT_VITALS_STATUS);
}

/* For a process that holds no lock, and is not in /proc. */
static process_state state_of_silent(int descriptor, const haft_vitals *vitals, dev_t device)
{
    const bool sees_locks = vitals->flags & HAFT_VITALS_LOCKED &&
                            (haft_vitals_same_kernel(vitals) || live_shares_locks(device));
    if (!sees_locks && !haft_vitals_same_pids(vitals))
        return STATE_UNKNOWN;
    /* Only SIGKILL ends haft run before it has recorded an end, and its child dies with it. */
    return vitals->flags & HAFT_VITALS_PARENT &&
                   !haft_vitals_is_locked(descriptor, HAFT_LOCKED_BY_PARENT)
               ? STATE_KILLED
               : STATE_ENDED;
}

/* The writer clears an entry's guard word before it changes the entry. So if the guard is no longer
 * what was copied, the copied entry may be torn, and is marked as unused. */
#define DROP_IF_CHANGED(guard, copy, live)                                                 \
    if ((guard) !=                                                                         \
        __atomic_load_n((const __typeof__(guard) *)((live) + ((char *)&(guard) - (copy))), \
                        __ATOMIC_ACQUIRE))                                                 \
    (guard) = 0

static void drop_changed_entries(char *copy, const char *live, size_t size)
{
    const size_t start =
        MIN(size, ((haft_store_header *)copy)->header_size & ~(size_t)(HAFT_STORE_ALIGNMENT - 1));
    cursor records = {.at = copy + start, .left = size - start};
    cursor body;
    for (uint32_t type; next_record(&records, &type, &body);) {
        if (type == HAFT_RECORD_HEAP && body.left >= sizeof(haft_heap_record))
            for (size_t step = 0; step < HAFT_HISTORY_STEPS; step++)
                DROP_IF_CHANGED(((haft_heap_record *)body.at)->steps[step].time_ns, copy, live);
        if (type == HAFT_RECORD_PENDING && body.left >= sizeof(haft_pending_record))
            for (size_t place = 0; place < HAFT_PENDING_PLACES; place++)
                DROP_IF_CHANGED(((haft_pending_record *)body.at)->entries[place].total, copy, live);
    }
}

/* read() may copy a word in pieces, and the header's length later than the records that it counts.
 * So under the writer's own kernel the file is mapped, and copied a word at a time. */
static bool copy_words(input *into, int descriptor, size_t file_size)
{
    const uint64_t *const live = mmap(NULL, file_size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (live == MAP_FAILED)
        return false;
    /* Pairs with the fence in finding/record/store_file.c. */
    const uint64_t length =
        __atomic_load_n(&((const haft_store_header *)live)->length, __ATOMIC_ACQUIRE);
    const bool fits = length >= HAFT_VITALS_END && length <= file_size &&
                      length <= HAFT_STORE_LIMIT && length % sizeof *live == 0;
    if (fits) {
        if (into->capacity <= length)
            into->bytes = memory_resize(into->bytes, into->capacity = (size_t)length + 1);
        into->size = (size_t)length;
        into->bytes[length] = '\0';
        for (size_t word = 0; word < length / sizeof *live; word++)
            ((uint64_t *)into->bytes)[word] = __atomic_load_n(&live[word], __ATOMIC_ACQUIRE);
        ((haft_store_header *)into->bytes)->length = length;
        drop_changed_entries(into->bytes, (const char *)live, into->size);
    }
    munmap((void *)live, file_size);
    return fits;
}

const char *live_read(input *into, const char *path, process_state *seen)
{
    *seen = STATE_ENDED;
    haft_store_start start;
    struct stat status;
    const int descriptor = input_open(path);
    if (descriptor < 0)
        return input_trouble(errno);
    int process = -1;
    bool copied = false;
    /* The process is looked at before its file is copied. The other way round, one that finished
     * in between would seem to have died. */
    if (read_start(descriptor, &start, &status)) {
        process = haft_vitals_open_process(&start);
        *seen = process >= 0 || haft_vitals_is_locked(descriptor, HAFT_LOCKED_BY_PROCESS)
                    ? STATE_RUNNING
                    : state_of_silent(descriptor, &start.vitals, status.st_dev);
    }
    /* copy_words fails if the file has just grown, so it is tried for as long as that goes on. */
    if (*seen == STATE_RUNNING && haft_vitals_same_kernel(&start.vitals))
        for (off_t tried = 0; !copied && fstat(descriptor, &status) == 0 && status.st_size > tried;
             tried = status.st_size)
            copied = copy_words(into, descriptor, (size_t)status.st_size);
    /* Up to half of a file is room for more records, which only a live process can fill. */
    const bool may_grow = state_may_run(*seen) || start.header.length < HAFT_VITALS_END;
    const size_t wanted = may_grow ? SIZE_MAX : (size_t)start.header.length;
    const char *const trouble =
        copied ? NULL : input_read_start(into, descriptor, wanted, HAFT_STORE_LIMIT);
    if (process >= 0) {
        if (!trouble && into->size >= sizeof start && start.header.header_size >= sizeof start)
            haft_vitals_sample((haft_store_start *)into->bytes, process, false);
        close(process);
    }
    close(descriptor);
    return trouble;
}
