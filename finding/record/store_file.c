/* The findings file as a growing shared mapping. Whatever is stored in the mapping is in the file,
 * so no signal handler or exit path is needed, and SIGKILL loses nothing.
 *
 * Disk space is allocated before it is mapped, which turns a full disk into an error here and not
 * into SIGBUS later. The file doubles and is then mapped anew, whole; the old mappings stay, for
 * the counters that point into them. It is opened by path for that, because the program may have
 * closed any descriptor and given its number to a file of its own.
 *
 * Some file systems refuse a writable shared mapping. The file is then kept in private memory and
 * written out by plain calls: each record when it is committed, and all of it when flushed. */
#include "finding/record/store_file.h"

#include "base/common.h"
#include "base/options.h"
#include "base/output.h"
#include "finding/record/event_log_clock.h"
#include "finding/record/vitals.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#define FIRST_SIZE 4096
#define MAPPING_LIMIT 20 /* doublings from FIRST_SIZE to HAFT_STORE_LIMIT */
#define UNMAPPED_SIZE ((size_t)32 << 20)

static struct {
    struct {
        unsigned char *bytes;
        size_t size;
    } mappings[MAPPING_LIMIT];
    uint32_t mapping_count;
    uint64_t reserved_end;
    bool unmapped;
    bool tried;
    bool complained;
    char path[PATH_MAX];
} file;

static void complain(int error)
{
    if (!file.complained)
        haft_print_line("cannot save findings in HAFT_OUT: %s", strerror(error));
    file.complained = true;
}

/* A program that closed its standard output must not print into one of these files. */
static int create_above_stderr(const char *path)
{
    const int first = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (first < 0 || first > STDERR_FILENO)
        return first;
    const int moved = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(first);
    return moved;
}

/* Passing ulimit -f would raise SIGXFSZ. */
static bool may_have_size(uint64_t size)
{
    struct rlimit limit;
    return size <= (file.unmapped ? UNMAPPED_SIZE : HAFT_STORE_LIMIT) &&
           (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur);
}

/* The next three return 0 or an errno. */
static int add_mapping(size_t size, int flags, int descriptor)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, descriptor, 0);
    if (bytes == MAP_FAILED)
        return errno;
    file.mappings[file.mapping_count].bytes = bytes;
    file.mappings[file.mapping_count++].size = size;
    return 0;
}

/* The first mapping also holds the lock which shows that the process is alive. The program cannot
 * close that by mistake, and a forked child gives it up with the mapping. */
static int extend(size_t from, size_t size)
{
    if (!may_have_size(size))
        return EFBIG;
    const int descriptor = open(file.path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    int error;
    do
        error = posix_fallocate(descriptor, (off_t)from, (off_t)(size - from));
    while (error == EINTR);
    if (!error && (error = add_mapping(size, MAP_SHARED, descriptor)) && from == 0) {
        error = add_mapping(UNMAPPED_SIZE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
        file.unmapped = true;
    }
    if (!error && from == 0)
        ((haft_store_start *)file.mappings[0].bytes)->vitals.flags =
            file.unmapped
                ? HAFT_VITALS_UNMAPPED
                : HAFT_VITALS_LOCKED * haft_vitals_lock(descriptor, HAFT_LOCKED_BY_PROCESS);
    close(descriptor);
    return error;
}

static int make_room(uint64_t needed)
{
    const size_t present = file.mappings[file.mapping_count - 1].size;
    if (needed <= present && !file.unmapped)
        return 0;
    if (!may_have_size(needed))
        return EFBIG;
    size_t size = present;
    while (size < needed)
        size *= 2;
    return file.unmapped ? 0 : extend(present, size);
}

/* The start goes last, since it holds the length. */
static void write_out(uint64_t from)
{
    const unsigned char *const bytes = file.mappings[0].bytes;
    const size_t size = (size_t)(haft_store_file_header()->length - from);
    const int descriptor = open(file.path, O_WRONLY | O_CLOEXEC);
    errno = descriptor < 0 ? errno : ENOSPC;
    if (descriptor < 0 || pwrite(descriptor, bytes + from, size, (off_t)from) != (ssize_t)size) {
        complain(errno);
        haft_store_file_header()->lost |= 1;
    }
    if (descriptor < 0)
        return;
    if (pwrite(descriptor, bytes, sizeof(haft_store_start), 0) < 0)
        complain(errno);
    close(descriptor);
}

/* The kernel's random bytes for this program are the same for both copies of the library in one
 * process, and differ between containers that agree in host name and pid. They also seed the stack
 * protector, so only a digest half their size is stored. */
static uint64_t process_token(void)
{
    const unsigned char *random = (const unsigned char *)getauxval(AT_RANDOM);
    uint64_t token = (uint64_t)getpid();
    for (size_t index = 0; random && index < 16; index++) {
        token = (token ^ random[index]) * UINT64_C(0x9e3779b97f4a7c15);
        token ^= token >> 29;
    }
    return token;
}

static int choose_path(const haft_store_header *header, struct utsname system)
{
    const char *out = haft_option_text(HAFT_OPTION_OUT);
    mkdir(out, 0777);
    /* Absolute, since the program may change its folder. */
    if (!realpath(out, file.path))
        return errno;
    for (char *letter = system.nodename; *letter; letter++)
        if (!isascii(*letter) || !isalnum(*letter))
            *letter = '-';
    char rank[32] = "";
    if (header->rank >= 0)
        snprintf(rank, sizeof rank, "rank-%" PRId32 ".", header->rank);
    const size_t used = strlen(file.path);
    const size_t room = sizeof file.path - used;
    const int length =
        snprintf(file.path + used, room, "/%s%s.%" PRId32 ".%012" PRIx64 HAFT_STORE_SUFFIX, rank,
                 system.nodename, header->pid, (header->process + header->started_ns) << 16 >> 16);
    return (size_t)length < room ? 0 : ENAMETOOLONG;
}

/* Tells the haft run of this rank about a file, which spares it a scan of a folder that every rank
 * of the job writes to. */
static void add_to_run_list(const char *path)
{
    const char *list = haft_option_text(HAFT_OPTION_RUN_LIST);
    const int descriptor = *list ? open(list, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return;
    dprintf(descriptor, "{\"file\":\"%s\"}\n", strrchr(path, '/') + 1);
    close(descriptor);
}

static void pack_process(haft_packer *packer, const char *host)
{
    haft_pack_text(packer, host);
    haft_pack_text(packer, program_invocation_name);
    haft_pack_text(packer, haft_option_text(HAFT_OPTION_RUN_ID));
}

static int create(int32_t rank)
{
    struct utsname system;
    uname(&system);
    haft_store_header header = {
        .version = HAFT_STORE_VERSION,
        .header_size = sizeof(haft_store_start),
        .length = sizeof(haft_store_start),
        .process = process_token(),
        .started_ns = haft_log_nanoseconds(CLOCK_REALTIME),
        .rank = rank,
        .pid = getpid(),
    };
    memcpy(header.magic, HAFT_STORE_MAGIC, sizeof header.magic);
    int error = choose_path(&header, system);
    if (error)
        return error;
    /* Never used again, and never closed: NFS sends a file's pages when its last writer closes it,
     * and this way that happens however the process ends. */
    const int descriptor = create_above_stderr(file.path);
    if (descriptor < 0)
        return errno;
    add_to_run_list(file.path);
    /* An empty file is left behind, which tells a reader that this process's findings are lost. */
    if ((error = extend(0, FIRST_SIZE))) {
        close(descriptor);
        return error;
    }
    *haft_store_file_header() = header;
    haft_vitals_begin((haft_store_start *)file.mappings[0].bytes);

    haft_packer packer = {0};
    pack_process(&packer, system.nodename);
    packer = (haft_packer){.bytes = haft_store_file_reserve(HAFT_RECORD_PROCESS, packer.size)};
    if (packer.bytes) {
        pack_process(&packer, system.nodename);
        haft_store_file_commit();
    }
    return 0;
}

haft_store_header *haft_store_file_header(void)
{
    return file.mapping_count ? (haft_store_header *)file.mappings[0].bytes : NULL;
}

haft_store_header *haft_store_file_open(int32_t rank)
{
    if (!file.tried) {
        file.tried = true;
        const int error = create(rank);
        if (error)
            complain(error);
    }
    return haft_store_file_header();
}

void *haft_store_file_reserve(haft_record_type type, uint64_t size)
{
    haft_store_header *header = haft_store_file_header();
    const uint64_t end =
        haft_round_up(header->length + sizeof(haft_record_head) + size, HAFT_STORE_ALIGNMENT);
    const int error = make_room(end);
    if (error) {
        header->lost += header->lost < UINT32_MAX;
        complain(error);
        return NULL;
    }
    haft_record_head *head =
        (haft_record_head *)(file.mappings[file.mapping_count - 1].bytes + header->length);
    *head = (haft_record_head){.type = type, .size = (uint32_t)size};
    file.reserved_end = end;
    return head + 1;
}

void haft_store_file_commit(void)
{
    /* Pairs with a reader's load of the length, which may follow this process's death at any
     * instruction: the record must be whole first. */
    atomic_thread_fence(memory_order_release);
    const uint64_t from = haft_store_file_header()->length;
    haft_store_file_header()->length = file.reserved_end;
    haft_store_sample_vitals();
    if (file.unmapped)
        write_out(from);
}

void haft_store_file_flush(void)
{
    haft_store_sample_vitals();
    if (file.unmapped)
        write_out(sizeof(haft_store_start));
}

int haft_store_file_companion(const char *suffix, char *path)
{
    const int stem = (int)(strlen(file.path) - strlen(HAFT_STORE_SUFFIX));
    if (snprintf(path, PATH_MAX, "%.*s%s", stem, file.path, suffix) >= PATH_MAX)
        return -1;
    const int descriptor = create_above_stderr(path);
    if (descriptor >= 0)
        add_to_run_list(path);
    return descriptor;
}

void haft_store_file_disown(void)
{
    haft_vitals_begin(NULL);
    /* Replacing a mapping by one of its size cannot run into a limit. */
    for (uint32_t index = 0; index < file.mapping_count; index++)
        (void)mmap(file.mappings[index].bytes, file.mappings[index].size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    memset(&file, 0, sizeof file);
}
