/* How a finding reaches the user: its text, rank and stack, repeats, the hook and abort. */
#include "tests/support/support.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

TRACED_SUITE(report);

static void misuse_at(const char *file, int line, const char *function)
{
    haft_free_at((void *)16, file, line, function);
}

#define FOREIGN "foreign-free of memory 0x10: not from haft's heap, or freed long ago\n"

Test(report, lines_up_its_sites_under_a_headline_with_the_rank)
{
    haft_set_rank(3);
    haft_table *const table = new_table(.name = "datatype", .kind = 3);
    haft_handle handle;
    haft_object_alloc_at(table, &handle, "src/halo.c", 23, "halo_open");
    haft_object_free_at(table, handle, "src/halo.c", 71, "halo_reset");
    haft_object_free_at(table, handle, "src/halo.c", 88, "halo_close");
    cr_assert_str_eq(take_printed(), "haft[rank 3]: double-free of datatype 0xcc000000\n"
                                     "  freed again at  src/halo.c:88 in halo_close\n"
                                     "  first freed at  src/halo.c:71 in halo_reset\n"
                                     "  created at      src/halo.c:23 in halo_open\n");
}

Test(report, prints_a_repeat_once_and_counts_the_rest_at_finalize)
{
    for (int cycle = 1; cycle <= 2; cycle++) {
        assert_ok(haft_init());
        for (int i = 0; i < 1000; i++)
            misuse_at("loop.c", 7, "spin");
        misuse_at("loop.c", 8, "spin");
        expect_printed("haft: " FOREIGN "  freed at loop.c:7 in spin\n"
                       "haft: " FOREIGN "  freed at loop.c:8 in spin\n");
        assert_ok(haft_finalize());
        expect_printed(
            "haft: foreign-free of memory happened 999 more times at loop.c:7 in spin\n");
        assert_number(haft_finding_count(), cycle * 1001);
    }
}

Test(report, keeps_its_own_copy_of_a_site)
{
    char file[] = "first.c", function[] = "one";
    void *const first = haft_malloc_at(2, HAFT_MEM_OTHER, file, 1, function);
    memcpy(file, "other.c", sizeof file);
    void *const second = haft_malloc_at(1, HAFT_MEM_OTHER, file, 1, function);
    memcpy(function, "two", sizeof function);
    void *const third = haft_malloc_at(1, HAFT_MEM_OTHER, file, 1, function);
    file[0] = function[0] = '\0';
    assert_ok(haft_heap_dump(stderr, HAFT_MARK_START));
    expect_printed("* from first.c:1 in one\n* from other.c:1 in one\n* from other.c:1 in two\n");
    haft_free(first), haft_free(second), haft_free(third);
}

Test(report, shows_any_name_as_plain_text_of_bounded_length)
{
    misuse_at("a\033[2J\nb\xc2\x9b%n%s.c", 1, "\r");
    expect_printed("haft: " FOREIGN "  freed at a\\x1b[2J\\x0ab\\xc2\\x9b%%n%%s.c:1 in \\x0d\n");
    /* A direction override, a stray byte and an overlong slash; then two good characters. */
    misuse_at("\xe2\x80\xae\xff\xc0\xaf\xc3\xa9\xe6\x97\xa5.c", 1, "f");
    expect_printed("haft: " FOREIGN
                   "  freed at \\xe2\\x80\\xae\\xff\\xc0\\xaf\xc3\xa9\xe6\x97\xa5.c:1 in f\n");
    static char path[100000];
    memset(path, 'd', sizeof path - 1);
    memcpy(&path[sizeof path - sizeof "/end.c"], "/end.c", sizeof "/end.c");
    misuse_at(&path[sizeof path - 2000], 2, path);
    const char *const text = take_printed();
    cr_assert(strlen(text) < 1000 && strstr(text, "ddd/end.c:2 in ddd"), "%s", text);
    misuse_at(path, 3, NULL);
    expect_printed("haft: " FOREIGN "  freed at *:3\n");
}

static haft_finding last;
static haft_clue last_clues[4];
static int hook_calls;

static bool record(const haft_finding *finding, void *print)
{
    hook_calls++;
    last = *finding;
    memcpy(last_clues, finding->clues, haft_min(finding->clue_count, 4) * sizeof *last_clues);
    return print != NULL;
}

Test(report, hook_gets_every_finding_and_decides_what_is_printed)
{
    haft_set_finding_hook(record, NULL);
    assert_ok(haft_init());
    void *const block = haft_malloc_at(10, HAFT_MEM_OTHER, "a.c", 1, "make");
    scribble(block, 10);
    haft_free_at(block, "b.c", 2, "drop");
    cr_assert_str_eq(last.problem, "overrun");
    cr_assert_str_eq(last.kind, "memory");
    cr_assert(last.count == 1 && last.clue_count == 2);
    cr_assert_str_eq(last_clues[0].role, "created");
    cr_assert_str_eq(last_clues[0].site->file, "a.c");
    cr_assert_str_eq(last_clues[1].site->function, "drop");
    assert_number(last_clues[1].site->line, 2);
    for (int i = 0; i < 3; i++)
        misuse_at("a.c", 3, "loop");
    assert_number(hook_calls, 4);
    assert_ok(haft_finalize());
    expect_printed("%s", "");

    misuse_at("a.c", 4, "later");
    haft_set_finding_hook(record, &last);
    misuse_at("a.c", 5, "later");
    haft_set_finding_hook(NULL, NULL);
    misuse_at("a.c", 6, "later");
    assert_number(hook_calls, 6);
    expect_printed("haft: " FOREIGN "  freed at a.c:5 in later\n"
                   "haft: " FOREIGN "  freed at a.c:6 in later\n");
}

static void use_the_heap(void)
{
    haft_free(haft_malloc(5000, HAFT_MEM_OTHER));
}

/* Between them these take every lock and pause that a detector can hold. */
static bool do_everything(const haft_finding *finding, void *table)
{
    (void)finding;
    hook_calls++;
    haft_table_trim(table);
    haft_table *const other = new_table(.kind = 2);
    free_objects(other, new_objects(other, 2), 2);
    assert_ok(haft_table_destroy(other));
    use_the_heap();
    assert_ok(haft_heap_get_stats(HAFT_MEM_ALL, &(haft_heap_stats){0}));
    cr_assert(under_valgrind() || signal_that_ends(use_the_heap) == 0);
    if (hook_calls == 1)
        misuse_at("hook.c", 1, "hook");
    return false;
}

Test(report, hook_may_allocate_fork_and_err_whatever_found_the_problem)
{
    alarm(100); /* ends a deadlock */
    assert_ok(haft_init());
    haft_table *const table = new_table(.max_objects = 1);
    haft_set_finding_hook(do_everything, table);
    for (size_t size = 10; size <= 10000; size *= 1000) {
        void *const block = haft_malloc(size, HAFT_MEM_OTHER);
        scribble(block, -1);
        assert_number(haft_heap_validate(), 1);
        scribble(block, -1);
        haft_free(block);
    }
    haft_handle handle;
    void *const object = haft_object_alloc(table, &handle);
    cr_assert_null(haft_object_alloc(table, &(haft_handle){0}));
    assert_ok(haft_object_free(table, handle));
    scribble(object, 0);
    void *const leaked = haft_malloc(1, HAFT_MEM_OTHER);
    assert_ok(haft_finalize());
    haft_free(leaked);
    assert_number(hook_calls, 7);
    expect_printed("haft: " FOREIGN "  freed at hook.c:1 in hook\n");
}

static void misuse_twice(void)
{
    misuse_at("a.c", 1, "first");
    misuse_at("a.c", 2, "second");
}

static void leak_twice(void)
{
    haft_init();
    haft_malloc_at(2, HAFT_MEM_OTHER, "a.c", 1, "first");
    haft_malloc_at(1, HAFT_MEM_OTHER, "a.c", 2, "second");
    haft_finalize();
}

static void overrun_with_no_memory_left(void)
{
    void *const block = haft_malloc_at(1, HAFT_MEM_OTHER, "a.c", 1, "first");
    haft_option_set("HAFT_FAIL_RATE", "1");
    scribble(block, 1);
    haft_free_at(block, "a.c", 1, "first");
}

Test(report, abort_comes_after_the_first_misuse_or_the_whole_audit)
{
    FORKS();
    set_option("HAFT_ON_ERROR", "Abort");
    assert_number(signal_that_ends(assert_still_usable), 0);
    assert_number(signal_that_ends(misuse_twice), SIGABRT);
    expect_printed("haft: " FOREIGN "  freed at a.c:1 in first\n");
    assert_number(signal_that_ends(leak_twice), SIGABRT);
    expect_printed("haft: leak *\n  created at a.c:1 in first\n"
                   "haft: leak *\n  created at a.c:2 in second\nhaft: in all, 2 not freed*\n");
    assert_number(signal_that_ends(overrun_with_no_memory_left), SIGABRT);
    expect_printed("haft: overrun *\n  created at a.c:1 in first\n  found at a.c:1 in first\n");
}

static void misuse_with_stderr_broken(void)
{
    int ends[2];
    if (pipe(ends) != 0 || close(ends[0]) != 0 || dup2(ends[1], STDERR_FILENO) < 0)
        abort();
    signal(SIGPIPE, SIG_DFL);
    errno = EAGAIN;
    misuse_twice();
    if (errno != EAGAIN || haft_finding_count() != 2)
        abort();
}

Test(report, survives_a_standard_error_that_nobody_reads)
{
    FORKS();
    assert_number(signal_that_ends(misuse_with_stderr_broken), 0);
}

static void act_as_rank(int32_t rank, int count, int output)
{
    static char path[400];
    memset(path, 'p', sizeof path - 1);
    dup2(output, STDERR_FILENO);
    haft_set_rank(rank);
    for (int line = 0; line < count; line++) {
        void *const block = haft_malloc_at(1, HAFT_MEM_OTHER, path, rank, "f");
        haft_free_at(block, path, rank, "f");
        haft_free_at(block, path, rank,
                     (char[]){(char)('a' + line / 26), (char)('a' + line % 26), 0});
    }
    _exit(0);
}

Test(report, ranks_that_share_a_pipe_never_tear_a_finding)
{
    enum {
        RANKS = 8,
        COUNT = 300
    };
    FORKS();
    int ends[2];
    cr_assert(pipe(ends) == 0);
    fcntl(ends[1], F_SETPIPE_SZ, PIPE_BUF); /* so that the writers keep interrupting each other */
    for (int32_t rank = 0; rank < RANKS; rank++)
        if (fork() == 0)
            act_as_rank(rank, COUNT, ends[1]);
    close(ends[1]);

    FILE *const input = fdopen(ends[0], "r");
    int findings = 0;
    for (char line[1000]; fgets(line, sizeof line, input); findings++) {
        int rank, named;
        cr_assert(sscanf(line, "haft[rank %d]: double-free", &rank) == 1, "%s", line);
        for (int clue = 0; clue < 3; clue++)
            cr_assert(fgets(line, sizeof line, input) && line[0] == ' ' &&
                          sscanf(line, "%*[^:]:%d in", &named) == 1 && named == rank,
                      "%s", line);
    }
    fclose(input);
    while (wait(NULL) > 0)
        continue;
    assert_number(findings, RANKS * COUNT);
}

TRACED_SUITE(stack);

static const void *returns[2];

/* The empty statements keep the calls from becoming jumps. */
__attribute__((noinline)) static void inner(const char *file)
{
    returns[0] = __builtin_return_address(0);
    haft_free_at((void *)16, file, 1, NULL);
    __asm__ volatile("");
}

__attribute__((noinline)) static void outer(const char *file)
{
    returns[1] = __builtin_return_address(0);
    inner(file);
    __asm__ volatile("");
}

static uint64_t offset_of(const void *address)
{
    Dl_info module;
    cr_assert(dladdr(address, &module));
    /* A position-dependent executable has no load bias. */
    const bool moved = ((const ElfW(Ehdr) *)module.dli_fbase)->e_type == ET_DYN;
    return (uintptr_t)address - (moved ? (uintptr_t)module.dli_fbase : 0);
}

Test(stack, has_the_chosen_depth_and_starts_at_the_caller)
{
    haft_set_finding_hook(record, &last);
    outer("a.c");
    assert_number(last_clues[0].site->frame_count, 0);
    take_printed();

    set_option("HAFT_STACK_DEPTH", "3");
    outer("a.c");
    const haft_site *const site = last_clues[0].site;
    assert_number(site->frame_count, 3);
    assert_number(site->frames[1].offset, offset_of(returns[0]));
    assert_number(site->frames[2].offset, offset_of(returns[1]));
    char program[PATH_MAX];
    cr_assert(realpath("/proc/self/exe", program));
    cr_assert_str_eq(site->frames[0].module, program);
    cr_assert(strspn(site->frames[0].build_id, "0123456789abcdef") >= 16);
    expect_printed("haft: " FOREIGN "  freed at a.c:1\n  #0 %s+0x*\n  #1 %s+0x%" PRIx64
                   "\n  #2 *\n",
                   program, program, offset_of(returns[0]) - 1);
}

Test(stack, is_stored_once_and_tells_two_callers_apart)
{
    haft_set_finding_hook(record, NULL);
    set_option("HAFT_STACK_DEPTH", "64");
    const haft_site *first = NULL;
    for (volatile int i = 0; i < 3; i++) {
        outer("a.c");
        first = first ? first : last_clues[0].site;
        cr_assert(last_clues[0].site == first);
    }
    outer("a.c");
    cr_assert(last_clues[0].site != first);
}

Test(stack, stands_in_for_a_file_that_the_caller_did_not_give)
{
    haft_set_finding_hook(record, &last);
    outer(NULL);
    const haft_frame *const frame = last_clues[0].site->frames;
    cr_assert(frame->offset - offset_of((const void *)inner) < 512);
    expect_printed("haft: " FOREIGN "  freed at %s+0x%" PRIx64 "\n", frame->module,
                   frame->offset - 1);
}

Test(rank, comes_from_the_launcher_until_the_runtime_sets_it)
{
    static const char *const launchers[] = {"SLURM_PROCID",        "FLUX_TASK_RANK", "PALS_RANKID",
                                            "MV2_COMM_WORLD_RANK", "PMIX_RANK",      "PMI_RANK",
                                            "OMPI_COMM_WORLD_RANK"};
    capture_output();
    set_option("HAFT_TRACE", "1");
    int line = 0;
    for (size_t i = 0; i < HAFT_COUNT_OF(launchers); i++)
        setenv(launchers[i], "none", 1);
    misuse_at("a.c", line++, NULL);
    expect_printed("haft: " FOREIGN "*\n");
    for (size_t i = 0; i < HAFT_COUNT_OF(launchers); i++) {
        setenv(launchers[i], (char[]){(char)('0' + i), '\0'}, 1);
        misuse_at("a.c", line++, NULL);
        expect_printed("haft[rank %zu]: " FOREIGN "*\n", i);
    }
    haft_set_rank(INT32_MAX);
    misuse_at("a.c", line++, NULL);
    haft_set_rank(-5);
    misuse_at("a.c", line, NULL);
    expect_printed("haft[rank 2147483647]: " FOREIGN "*\nhaft: " FOREIGN "*\n");
}
