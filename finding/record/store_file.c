/* The findings file as a growing shared mapping. Whatever is stored in the mapping is in the file,
 * so no signal handler or exit path is needed, and SIGKILL loses nothing.
 *
 * A store to a mapped page that has no disk space raises SIGBUS. So the file is filled with zeros
 * by plain writes before it is mapped, which turns a full disk or quota into an error here. Not
 * every file system has fallocate, or keeps what it promises. The file grows by half at a time, and
 * each new piece gets a mapping of its own, so that records never move.
 *
 * Some file systems refuse a writable shared mapping, and copy-on-write ones need new space each
 * time that a page is changed. There the pieces are private memory, and are written out by plain
 * calls: each record when it is committed, and all of them when the file is flushed. */
#include "finding/record/store_file.h"

#include "base/common.h"
#include "base/options.h"
#include "base/pages.h"
#include "base/text.h"
#include "finding/record/handover.h"
#include "finding/record/vitals.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#define RELEASE_STEP ((uint64_t)1 << 20)
#define PIECE_LIMIT 40 /* enough to grow from one page to HAFT_STORE_LIMIT */

/* The part of the file from `start` to `end`, both multiples of the page size. Its own records
 * begin at `first`; the piece before it has those that share that page. */
typedef struct piece {
    unsigned char *bytes;
    uint64_t start, first, end;
} piece;

static struct {
    haft_store_header *header; /* at the start of the first piece */
    piece pieces[PIECE_LIMIT];
    uint32_t piece_count;
    uint64_t filled; /* the bytes that have disk space */
    bool unmapped;
    bool tried;
    bool complained;
    haft_kept_file kept;
} file;

static bool is_recorded(void)
{
    return *haft_option_text(HAFT_OPTION_WATCHER);
}

static void complain(int error)
{
    /* The output of a job that is only recorded stays its own. */
    if (!file.complained && !is_recorded())
        haft_print_line("cannot save findings in HAFT_OUT: %s", strerror(error));
    file.complained = true;
}

/* Whether a store to a mapped page can fail for lack of space, although the page has been written
 * before. */
static bool needs_space_for_each_change(int descriptor)
{
    struct statfs system = {0};
    fstatfs(descriptor, &system);
    const uint32_t type = (uint32_t)system.f_type;
    return type == 0x9123683e /* btrfs */ || type == 0xca451a4e /* bcachefs */ ||
           type == 0x3434 /* NILFS */ || type == 0x24051905 /* UBIFS */;
}

static bool fill_up_to(int descriptor, uint64_t end)
{
    static char zeros[64 << 10]; /* not const, which would put it in the library's file */
    while (file.filled < end) {
        const size_t size = haft_min(end - file.filled, sizeof zeros);
        if (!haft_write(descriptor, zeros, size, (off_t)file.filled))
            return false;
        file.filled += size;
    }
    return true;
}

/* Adds a piece for the records from @p first to at least @p needed; else sets errno. */
static bool add_piece(int descriptor, uint64_t first, uint64_t needed)
{
    const size_t page = haft_page_size();
    const uint64_t start = first & -page;
    const uint64_t end =
        haft_round_up(haft_min(haft_max(needed, first + first / 2), HAFT_STORE_LIMIT), page);
    if (descriptor < 0)
        return false;
    errno = EFBIG;
    if (needed > end || file.piece_count == PIECE_LIMIT || !fill_up_to(descriptor, end))
        return false;
    const int access = PROT_READ | PROT_WRITE;
    void *const bytes = file.unmapped ? mmap(haft_pages_hint(end - start), end - start, access,
                                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                      : mmap(haft_pages_hint(end - start), end - start, access,
                                             MAP_SHARED, descriptor, (off_t)start);
    if (bytes == MAP_FAILED)
        return false;
    file.pieces[file.piece_count++] = (piece){bytes, start, first, end};
    return true;
}

/* The first mapping also holds the lock which shows that the process is alive. It is made through
 * a descriptor of its own, so that the lock goes with the mapping: the program cannot close it by
 * mistake, and a forked child gives it up. */
static bool add_first_piece(void)
{
    const int descriptor = haft_open(file.kept.path, O_RDWR);
    file.unmapped = needs_space_for_each_change(file.kept.descriptor) ||
                    !add_piece(descriptor, 0, sizeof(haft_store_start));
    const bool added =
        !file.unmapped || add_piece(file.kept.descriptor, 0, sizeof(haft_store_start));
    if (added)
        ((haft_store_start *)file.pieces[0].bytes)->vitals.flags =
            file.unmapped
                ? HAFT_VITALS_UNMAPPED
                : HAFT_VITALS_LOCKED * haft_vitals_lock(descriptor, HAFT_LOCKED_BY_PROCESS);
    haft_close(descriptor);
    return added;
}

/* For a file that is not mapped: writes the records from @p from on, and then the header, since
 * that holds the length. */
static void write_out(uint64_t from)
{
    haft_store_header *const header = file.header;
    const int descriptor = haft_kept_file_descriptor(&file.kept);
    uint64_t end = header->length;
    for (const piece *each = &file.pieces[file.piece_count - 1]; end > from; each--) {
        const uint64_t first = haft_max(from, each->first);
        if (!haft_write(descriptor, each->bytes + (first - each->start), end - first,
                        (off_t)first)) {
            complain(errno);
            header->lost |= 1;
        }
        end = first;
    }
    if (!haft_write(descriptor, header, sizeof(haft_store_start), 0))
        complain(errno);
}

/* The kernel's random bytes for this program are the same for both copies of the library in one
 * process, and differ between containers that agree in host name and pid. They also seed the stack
 * protector, so only a digest half their size is stored. */
static uint64_t process_token(void)
{
    const void *const random = (const void *)getauxval(AT_RANDOM);
    return haft_hash_bytes((uint64_t)getpid(), random, random ? 16 : 0);
}

static int choose_path(const haft_store_header *header, struct utsname system)
{
    const char *out = haft_option_text(HAFT_OPTION_OUT);
    mkdir(out, 0777);
    /* Absolute, since the program may change its folder. */
    if (!realpath(out, file.kept.path))
        return errno;
    for (char *letter = system.nodename; *letter; letter++)
        if (!isascii(*letter) || !isalnum(*letter))
            *letter = '-';
    char rank[32] = "";
    if (header->rank >= 0)
        snprintf(rank, sizeof rank, "rank-%" PRId32 ".", header->rank);
    const size_t used = strlen(file.kept.path);
    const size_t room = sizeof file.kept.path - used;
    const int length = snprintf(
        file.kept.path + used, room, "/%s%s.%" PRId32 ".%012" PRIx64 HAFT_STORE_SUFFIX, rank,
        system.nodename, header->pid, (header->process + header->started_ns) << 16 >> 16);
    return (size_t)length < room ? 0 : ENAMETOOLONG;
}

static bool create_listed(haft_kept_file *kept)
{
    const bool created = haft_kept_file_create(kept);
    if (created)
        haft_run_list_add(haft_option_text(HAFT_OPTION_RUN_LIST), strrchr(kept->path, '/') + 1);
    return created;
}

/* Under haft record the file has no name but its descriptor's; see handover.h. */
static bool create_in_memory(haft_kept_file *kept)
{
    const int first = (int)syscall(SYS_memfd_create, "haft", MFD_CLOEXEC);
    kept->descriptor = first < 0 ? -1 : fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    haft_close(first);
    snprintf(kept->path, sizeof kept->path, "/proc/thread-self/fd/%d", kept->descriptor);
    struct stat status;
    if (kept->descriptor < 0 || fstat(kept->descriptor, &status) != 0)
        return false;
    kept->device = status.st_dev;
    kept->inode = status.st_ino;
    return true;
}

static int create_file(int32_t rank)
{
    struct utsname system;
    uname(&system);
    haft_store_header header = {
        .version = HAFT_STORE_VERSION,
        .header_size = sizeof(haft_store_start),
        .length = sizeof(haft_store_start),
        .process = process_token(),
        .started_ns = haft_nanoseconds(CLOCK_REALTIME),
        .rank = rank,
        .pid = getpid(),
    };
    memcpy(header.magic, HAFT_STORE_MAGIC, sizeof header.magic);
    const int error = is_recorded() ? 0 : choose_path(&header, system);
    if (error)
        return error;
    /* It is never closed: NFS sends a file's pages when its last writer closes it, and this way
     * that happens however the process ends. */
    if (!(is_recorded() ? create_in_memory : create_listed)(&file.kept))
        return errno;
    /* An empty file is left behind, which tells a reader that this process's findings are lost. */
    if (!add_first_piece()) {
        const int reason = errno;
        (void)!ftruncate(file.kept.descriptor, 0);
        haft_kept_file_close(&file.kept);
        return reason;
    }
    file.header = memcpy(file.pieces[0].bytes, &header, sizeof header);
    haft_vitals_begin((haft_store_start *)file.pieces[0].bytes);

    haft_packer record = {0};
    while (haft_store_file_pass(&record, HAFT_RECORD_PROCESS)) {
        haft_pack_text(&record, system.nodename);
        haft_pack_text(&record, program_invocation_name);
        haft_pack_text(&record, haft_option_text(HAFT_OPTION_RUN_ID));
    }
    return is_recorded() && !haft_handover_file(file.kept.descriptor) ? errno : 0;
}

haft_store_header *haft_store_file_header(bool create, int32_t rank)
{
    const int error = create && !file.tried ? create_file(rank) : 0;
    file.tried |= create;
    if (error)
        complain(error);
    return file.header;
}

/* Where the file would end with one more record of @p size bytes. */
static uint64_t end_with(uint64_t size)
{
    return haft_round_up(file.header->length + sizeof(haft_record_head) + size,
                         HAFT_STORE_ALIGNMENT);
}

static void *reserve(haft_record_type type, uint64_t size)
{
    haft_store_header *header = file.header;
    const uint64_t end = end_with(size);
    if (end > file.pieces[file.piece_count - 1].end &&
        !add_piece(haft_kept_file_descriptor(&file.kept), header->length, end)) {
        header->lost += header->lost < UINT32_MAX;
        complain(errno);
        if (file.unmapped)
            write_out(header->length);
        return NULL;
    }
    const piece *const last = &file.pieces[file.piece_count - 1];
    haft_record_head *head = (haft_record_head *)(last->bytes + (header->length - last->start));
    *head = (haft_record_head){.type = type, .size = (uint32_t)size};
    return head + 1;
}

static void commit(uint64_t end)
{
    /* Pairs with a reader's load of the length, which may follow this process's death at any
     * instruction: the record must be whole first. */
    atomic_thread_fence(memory_order_release);
    const uint64_t from = file.header->length;
    file.header->length = end;
    haft_store_sample_vitals();
    if (file.unmapped)
        write_out(from);
    else if (from / RELEASE_STEP != end / RELEASE_STEP)
        /* Most records are never touched again, so their pages need not count as the process's
         * resident memory. The file keeps the contents, and a page that is used comes back. */
        for (const piece *each = file.pieces; each < file.pieces + file.piece_count; each++)
            haft_pages_discard(each->bytes, each->end - each->start);
}

bool haft_store_file_pass(haft_packer *record, haft_record_type type)
{
    if (record->bytes) {
        commit(end_with(record->size));
        return false;
    }
    if (record->size == 0) /* not measured yet, since no record is empty */
        return true;
    *record = (haft_packer){.bytes = reserve(type, record->size)};
    return record->bytes;
}

void haft_store_file_flush(void)
{
    haft_store_sample_vitals();
    if (file.unmapped)
        write_out(sizeof(haft_store_start));
}

bool haft_store_file_create_log(haft_kept_file *log)
{
    const int stem = (int)(strlen(file.kept.path) - strlen(HAFT_STORE_SUFFIX));
    return file.header && !is_recorded() &&
           snprintf(log->path, PATH_MAX, "%.*s" HAFT_LOG_SUFFIX, stem, file.kept.path) < PATH_MAX &&
           create_listed(log);
}

void haft_store_file_disown(void)
{
    haft_vitals_begin(NULL);
    if (file.piece_count)
        haft_kept_file_close(&file.kept);
    /* Replacing a mapping by one of its size cannot run into a limit. */
    for (const piece *each = file.pieces; each < file.pieces + file.piece_count; each++)
        (void)mmap(each->bytes, each->end - each->start, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    memset(&file, 0, sizeof file);
}
