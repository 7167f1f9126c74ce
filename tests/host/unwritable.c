/* The host goes on when haft cannot print, save or log. */
#include "tests/host/harness.h"

#include "finding/record/store.h"
#include "finding/record/vitals.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

static const char *folder;

/* Stands in for the C library's, as on a file system where allocating space promises nothing. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int posix_fallocate(int descriptor, off_t offset, off_t length)
{
    return ftruncate(descriptor, offset + length) == 0 ? 0 : errno;
}

static bool on_btrfs;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int fstatfs(int descriptor, struct statfs *system)
{
    (void)descriptor;
    system->f_type = on_btrfs ? BTRFS_SUPER_MAGIC : EXT4_SUPER_MAGIC;
    return 0;
}

/* Has much to print, to save and to log. */
static void misbehave(void)
{
    enum {
        SITES = 2000
    };
    haft_set_finding_hook(NULL, NULL);
    haft_init();
    haft_table *const table = new_table(0);
    for (int line = 1; line <= SITES; line++) {
        for (int i = 0; i < 50; i++)
            free_object(table, new_object(table));
        errno = EDOM;
        CHECK_EQUAL(haft_object_free_at(table, 0, "host.c", line, "run"), HAFT_ERR_NULL_HANDLE);
        CHECK_EQUAL(errno, EDOM);
    }
    new_object(table);
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
    CHECK_EQUAL(haft_finding_count(), SITES + traced());
}

/* Returns whether the findings file is there, and has lost nothing. */
static bool misbehave_after(void (*prepare)(void))
{
    enum {
        INCOMPLETE = 3
    };
    folder = new_out_folder();
    const pid_t child = fork();
    if (child == 0) {
        prepare();
        misbehave();
        const haft_store_header *const saved = haft_store_header_get(false);
        exit(saved && !saved->lost ? 0 : INCOMPLETE);
    }
    const int status = wait_for(child);
    remove_folder(folder);
    need(status != 77);
    CHECK(status == 0 || status == INCOMPLETE);
    return status == 0;
}

static void close_stderr(void)
{
    close(STDERR_FILENO);
}

static void fill_stderr(void)
{
    CHECK_EQUAL(dup2(open("/dev/full", O_WRONLY), STDERR_FILENO), STDERR_FILENO);
}

static void break_stderr(void)
{
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    dup2(ends[1], STDERR_FILENO);
    close(ends[0]);
}

static void lose_the_folder(void)
{
    break_stderr();
    CHECK_EQUAL(haft_option_set("HAFT_OUT", "/dev/null/out"), HAFT_OK);
}

static void limit_files(void)
{
    dup2(fileno(tmpfile()), STDERR_FILENO);
    set_limit(RLIMIT_FSIZE, 10000);
}

static void limit_descriptors(void)
{
    fill_stderr();
    set_limit(RLIMIT_NOFILE, 3);
}

static void use_up_descriptors(void)
{
    fill_stderr();
    haft_store_set_phase(HAFT_STORE_RUNNING);
    set_limit(RLIMIT_NOFILE, 32);
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
}

/* Whatever haft then wrote through a descriptor that it had kept would fail. */
static void reuse_descriptors(void)
{
    fill_stderr();
    haft_store_set_phase(HAFT_STORE_RUNNING);
    for (int descriptor = STDERR_FILENO + 1; descriptor < 32; descriptor++)
        dup2(STDERR_FILENO, descriptor);
}

/* The small disk is mounted for this process only. */
static void fill_the_disk(void)
{
    break_stderr();
    const uid_t user = geteuid();
    const gid_t group = getegid();
    need(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0);
    dprintf(open("/proc/self/setgroups", O_WRONLY), "deny");
    need(dprintf(open("/proc/self/uid_map", O_WRONLY), "0 %u 1", user) > 0 &&
         dprintf(open("/proc/self/gid_map", O_WRONLY), "0 %u 1", group) > 0 &&
         mount("small", folder, "tmpfs", 0, "size=64k") == 0);
}

CASE(the_host_survives_a_closed_standard_error)
{
    CHECK(misbehave_after(close_stderr));
}

CASE(the_host_survives_a_full_standard_error)
{
    CHECK(misbehave_after(fill_stderr));
}

CASE(the_host_survives_a_standard_error_that_nobody_reads)
{
    CHECK(misbehave_after(break_stderr));
}

CASE(the_host_survives_having_nowhere_to_save_or_print)
{
    CHECK(!misbehave_after(lose_the_folder));
}

CASE(the_host_survives_a_limit_on_file_size)
{
    CHECK(!misbehave_after(limit_files));
}

CASE(the_host_survives_a_limit_on_open_files)
{
    CHECK(!misbehave_after(limit_descriptors));
}

CASE(the_host_survives_a_full_disk)
{
    CHECK(!misbehave_after(fill_the_disk));
}

CASE(the_findings_file_grows_when_the_host_has_used_up_its_descriptors)
{
    CHECK(misbehave_after(use_up_descriptors));
}

CASE(the_findings_file_grows_when_the_host_has_reused_its_descriptor)
{
    CHECK(misbehave_after(reuse_descriptors));
}

/* There a full disk would raise SIGBUS at any store to a mapped page. */
CASE(a_findings_file_on_a_copy_on_write_file_system_is_written_and_not_mapped)
{
    on_btrfs = true;
    folder = new_out_folder();
    CHECK_EQUAL(haft_option_set("HAFT_PRINT", "0"), HAFT_OK);
    misbehave();
    char pattern[64];
    glob_t files;
    snprintf(pattern, sizeof pattern, "%s/*.haft", folder);
    CHECK_EQUAL(glob(pattern, 0, NULL, &files), 0);
    FILE *const file = fopen(files.gl_pathv[0], "r");
    remove_folder(folder);

    haft_store_start start;
    CHECK_EQUAL(fread(&start, sizeof start, 1, file), 1);
    CHECK(start.vitals.flags & HAFT_VITALS_UNMAPPED);
    uint64_t findings = 0;
    for (haft_record_head head; (uint64_t)ftell(file) < start.header.length;) {
        CHECK(fread(&head, sizeof head, 1, file) == 1 && head.type != 0);
        findings += head.type == HAFT_RECORD_FINDING;
        fseek(file, (long)haft_round_up(head.size, HAFT_STORE_ALIGNMENT), SEEK_CUR);
    }
    CHECK_EQUAL(findings, haft_finding_count());
}
