/* The kernel tells each process that maps a shared file the same about its pages, so only the first
 * to map a range may count it. That is nearly always the one that made it.
 *
 * The processes agree through locks on bytes of /dev/zero, which stand for pages of shared files.
 * Those are the same for the whole host, leave nothing behind, and are in no program's way, as a
 * lock on the file itself could be. */
#include "audit/heap/shared.h"

#include "audit/memory/context.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/options.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

enum {
    /* The others map a file soon after its maker, and the kernel searches locks one by one. */
    CLAIMS_KEPT = 256,
    PAGE_BITS = 28, /* files of up to 1 TiB have bytes of their own */
    PAGE_SHIFT = 12,
};

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_TABLE);
static haft_kept_file zero = {.descriptor = -1, .path = "/dev/zero"};
static struct flock claims[CLAIMS_KEPT];
static size_t claim_count;

/* Or the child would take its parent's locks for its own. */
static void let_go_in_child(void)
{
    haft_kept_file_close(&zero);
}

static int descriptor_of_zero(void)
{
    struct stat status;
    if (!zero.inode && stat(zero.path, &status) == 0) {
        zero.device = status.st_dev;
        zero.inode = status.st_ino;
    }
    return haft_kept_file_descriptor(&zero);
}

/* Without locks a range is counted too often rather than not at all. */
static bool claim(const struct stat *file, off_t offset, size_t length)
{
    const char *const job = haft_option_text(HAFT_OPTION_OUT);
    const uint64_t key = haft_hash_bytes(haft_mix(file->st_dev) + file->st_ino, job, strlen(job));
    const struct flock wanted = {.l_type = F_WRLCK,
                                 .l_start = (off_t)(key >> (PAGE_BITS + 2) << PAGE_BITS) +
                                            (offset >> PAGE_SHIFT),
                                 .l_len = (off_t)(length >> PAGE_SHIFT)};
    haft_lock_take(&lock);
    const int descriptor = descriptor_of_zero();
    const bool is_first = fcntl(descriptor, F_OFD_SETLK, &wanted) == 0 || errno != EAGAIN;
    if (is_first) {
        struct flock *const oldest = &claims[claim_count++ % CLAIMS_KEPT];
        if (oldest->l_len && oldest->l_start != wanted.l_start)
            fcntl(descriptor, F_OFD_SETLK, oldest);
        *oldest = wanted;
        oldest->l_type = F_UNLCK;
    }
    haft_lock_drop(&lock);
    return is_first;
}

bool audit_shared_claim(int descriptor, off_t offset, size_t length)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_TABLE, .in_child = let_go_in_child};
    const int saved_errno = errno;
    if (!audit_heap_enter())
        return false;
    haft_fork_watch(&hooks);
    struct stat file;
    struct statfs system;
    /* Where /dev/shm is missing or small, MPI puts its windows on any file system. */
    const bool counts = fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode) &&
                        (audit_heap_self.call.find_site ||
                         (fstatfs(descriptor, &system) == 0 && system.f_type == TMPFS_MAGIC)) &&
                        claim(&file, offset, length);
    audit_heap_leave();
    errno = saved_errno;
    return counts;
}
