/* Fails the first, the second, ... every request for memory of a whole init, work and finalize,
 * each in a process of its own. Every call must work or say that there is no memory, nothing may
 * leak, and the next cycle must work in full.
 *
 * It does so twice: through HAFT_FAIL_AT, and by failing the calls of malloc, mmap and their
 * relatives themselves, which the linker sends here. The second way also covers any request that
 * the first has overlooked. */
#include <haft/haft.h>

#include "base/backend.h"
#include "tests/ownership/must.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    OBJECTS = 12,
    NOT_REACHED = 77
};

static long until_failure, blocks_out;
static size_t bytes_mapped;
static int refusals;
static bool traced;

static bool must_fail(void)
{
    if (--until_failure != 0)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    blocks_out += block != NULL;
    return block;
}

#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size)
{
    return must_fail() ? NULL : counted(__real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return must_fail() ? NULL : counted(__real_calloc(count, size));
}

WRAP(void *, realloc, void *block, size_t size)
{
    blocks_out += !block;
    return must_fail() ? NULL : __real_realloc(block, size);
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t size)
{
    if (must_fail())
        return ENOMEM;
    blocks_out++;
    return __real_posix_memalign(block, alignment, size);
}

WRAP(void, free, void *block)
{
    blocks_out -= block != NULL;
    __real_free(block);
}

static size_t whole_pages(size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (size + page - 1) / page * page;
}

WRAP(void *, mmap64, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (must_fail())
        return MAP_FAILED;
    bytes_mapped += flags & MAP_FIXED ? 0 : whole_pages(size); /* that replaces a mapping */
    return __real_mmap64(address, size, protection, flags, fd, offset);
}

WRAP(int, munmap, void *address, size_t size)
{
    bytes_mapped -= whole_pages(size);
    return __real_munmap(address, size);
}

WRAP(int, mprotect, void *address, size_t size, int protection)
{
    return must_fail() ? -1 : __real_mprotect(address, size, protection);
}

static bool worked(haft_status status)
{
    MUST(status == HAFT_OK || status == HAFT_ERR_NO_MEMORY);
    refusals += status != HAFT_OK;
    return status == HAFT_OK;
}

static void *got(void *memory)
{
    MUST(memory || errno == ENOMEM);
    refusals += !memory;
    errno = 0;
    return memory;
}

static void use_heap(void)
{
    haft_mem_class mem_class;
    worked(haft_mem_class_register("buffer", 0, &mem_class));
    char *text = got(haft_strdup("text"));
    char *const longer = got(haft_realloc(text, 5000, mem_class));
    MUST(!text || (longer ? longer : text)[3] == 't');
    text = longer ? longer : text;
    void *const blocks[] = {text, got(haft_malloc(100, mem_class)),
                            got(haft_calloc(100, 100, mem_class)),
                            got(haft_aligned_alloc(256, 10, mem_class))};
    FILE *const sink = fopen("/dev/null", "w");
    worked(haft_heap_dump(sink, HAFT_MARK_START));
    fclose(sink);
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        haft_free(blocks[i]);

    void *const mapping = haft_mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, 0);
    if (got(mapping == MAP_FAILED ? NULL : mapping))
        MUST(haft_munmap(mapping, 1) == 0);
}

typedef struct objects {
    haft_table *table;
    haft_handle handles[OBJECTS];
} objects;

static void *free_first_half(void *argument)
{
    const objects *const all = argument;
    for (int i = 0; i < OBJECTS / 2; i++)
        MUST(!all->handles[i] || haft_object_free(all->table, all->handles[i]) == HAFT_OK);
    haft_free(got(haft_malloc(8, HAFT_MEM_OTHER)));
    return NULL;
}

/* These ask haft for their memory, and so fail in their turn. */
static void *acquire(size_t bytes, size_t alignment, void *unused)
{
    (void)unused;
    return haft_aligned_alloc(alignment, bytes, HAFT_MEM_OTHER);
}

static void release(void *page, size_t bytes, void *unused)
{
    (void)bytes, (void)unused;
    haft_free(page);
}

static int make(void *slot, void *unused)
{
    (void)unused;
    return !(((void **)slot)[1] = haft_malloc(8, HAFT_MEM_OTHER));
}

static void unmake(void *slot, void *unused)
{
    (void)unused;
    haft_free(((void **)slot)[1]);
}

static void use_table(bool counted_table, bool costly)
{
    enum {
        SIZE = 16376 /* so that a few objects fill several pages */
    };
    static _Alignas(16) char direct[SIZE];
    const haft_table_params params = {.name = counted_table ? "comm" : "request",
                                      .object_size = SIZE,
                                      .max_objects = 1000,
                                      .counted = counted_table,
                                      .direct_objects = direct,
                                      .direct_count = 1,
                                      .page_acquire = costly ? acquire : NULL,
                                      .page_release = costly ? release : NULL,
                                      .slot_init = costly ? make : NULL,
                                      .slot_fini = costly ? unmake : NULL};
    objects all;
    if (!worked(haft_table_create(&params, &all.table)))
        return;
    for (int i = 0; i < OBJECTS; i++) {
        int *const object = got(haft_object_alloc(all.table, &all.handles[i]));
        MUST(!object == !all.handles[i]);
        if (object)
            *object = i;
    }
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, free_first_half, &all) == 0);
    pthread_join(thread, NULL);
    haft_table_trim(all.table);

    for (int i = OBJECTS / 2; i < OBJECTS; i++) {
        const haft_handle handle = all.handles[i];
        haft_reference reference;
        if (!handle)
            continue;
        MUST(*(int *)haft_object_use(all.table, handle) == i);
        if (worked(haft_reference_take(all.table, handle, &reference)))
            MUST(haft_reference_get(reference, NULL, NULL));
        MUST(!counted_table || haft_object_retain(all.table, handle) == HAFT_OK);
        MUST(haft_object_free(all.table, handle) == HAFT_OK);
        MUST(!counted_table || haft_object_release(all.table, handle) == HAFT_OK);
    }
    haft_table_trim(all.table);
    for (int i = 0; i < OBJECTS; i++)
        MUST(!haft_object_get(all.table, all.handles[i]));
}

static void use_procinfo(void)
{
    haft_proctable *processes;
    if (worked(haft_proctable_create(2, &processes)))
        worked(haft_proctable_set(processes, 0, "node", "app", 1));
    haft_env *copy;
    worked(haft_env_copy((char *[]){"A=1", NULL}, &copy));
}

static int free_block(void *block)
{
    haft_free(block);
    return 0;
}

/* Its leak must fail its close, however little memory the report has. */
static void use_scope(void)
{
    haft_scope *scope;
    haft_mem_class mem_class;
    haft_table *table;
    if (!worked(haft_scope_open("library", &scope)))
        return;
    const bool has_class = worked(haft_scope_class(scope, "buffer", 0, &mem_class));
    void *const held = got(haft_malloc(8, mem_class));
    if (!worked(haft_scope_at_close(scope, free_block, held, 5)))
        haft_free(held);
    worked(haft_table_create(&(haft_table_params){"part", 0, 8, .scope = scope}, &table));
    void *const leak = has_class ? got(haft_malloc(8, mem_class)) : NULL;
    MUST(haft_scope_close(scope) == (traced && leak ? HAFT_ERR_LEAK : HAFT_OK));
    MUST(!table || haft_table_destroy(table) == HAFT_ERR_NO_TABLE);
    haft_free(leak);
}

static void cycle(void)
{
    const uint64_t findings = haft_finding_count();
    MUST(haft_init() == HAFT_OK);
    void *const held = got(haft_malloc(8, HAFT_MEM_OTHER));
    if (!worked(haft_at_finalize(free_block, held, 5)))
        haft_free(held);
    use_heap();
    use_table(false, false);
    use_table(true, false);
    use_table(false, true);
    use_procinfo();
    MUST(haft_finding_count() == findings);

    /* The reports need memory too, and may not be lost for the want of it. */
    MUST(haft_munmap(NULL, 1) == -1 && haft_finding_count() == findings + 1);
    use_scope();
    void *const leaks[] = {got(haft_malloc(8, HAFT_MEM_OTHER)),
                           got(haft_malloc(8, HAFT_MEM_OTHER))};
    MUST(haft_finalize() == (traced ? HAFT_ERR_LEAK : HAFT_OK));
    haft_free(leaks[0]);
    haft_free(leaks[1]);
    MUST(haft_init() == HAFT_OK && haft_finalize() == HAFT_OK);

    haft_heap_stats stats;
    for (haft_mem_class each = 0; haft_mem_class_name(each); each++)
        MUST(haft_heap_get_stats(each, &stats) == HAFT_OK && stats.live_blocks == 0);
    MUST(blocks_out == 0);
}

/* What the children tell their parent. */
static struct totals {
    size_t most_mapped; /* after two cycles in which nothing failed */
    int refusals;
} * totals;

static int run_failing(long number, bool injected)
{
    char text[24];
    snprintf(text, sizeof text, "%ld", injected ? number : 0);
    setenv("HAFT_FAIL_AT", text, 1);
    until_failure = injected ? 0 : number;
    cycle();

    bool reached = until_failure <= 0;
    until_failure = 0;
    for (long i = 0; injected && i < number; i++)
        reached = reached && !haft_fault_strikes();
    MUST(refusals <= reached);
    totals->refusals += refusals;

    refusals = 0;
    cycle();
    MUST(refusals == 0);
    if (number == 0)
        totals->most_mapped = bytes_mapped;
    MUST(bytes_mapped <= totals->most_mapped);
    return reached ? 0 : NOT_REACHED;
}

static void sweep(const char *trace, const char *extras, bool injected)
{
    traced = *trace == '1';
    setenv("HAFT_TRACE", trace, 1);
    setenv("HAFT_GUARD_PAGES", extras, 1);
    setenv("HAFT_STACK_DEPTH", *extras == '1' ? "4" : "0", 1);
    totals->refusals = 0;
    printf("HAFT_TRACE=%s, guard pages and stacks %s, failed by %s: ", trace, extras,
           injected ? "HAFT_FAIL_AT" : "the system");
    for (long number = 0;; number++) {
        fflush(stdout);
        if (fork() == 0)
            exit(run_failing(number, injected));
        int status;
        MUST(wait(&status) > 0);
        if (status == 0)
            continue;
        printf("%ld runs, %d with an error; the last had wait status %d\n", number,
               totals->refusals, status);
        MUST(WIFEXITED(status) && WEXITSTATUS(status) == NOT_REACHED && totals->refusals > 10);
        return;
    }
}

int main(void)
{
    totals = mmap(NULL, sizeof *totals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    setenv("HAFT_PRINT", "0", 1);
    setenv("HAFT_FAIL_ON_LEAK", "1", 1);
    sweep("0", "0", false);
    if (getenv("UNDER_VALGRIND")) /* where each run takes most of a second */
        return 0;
    sweep("0", "0", true);
    for (int injected = 0; injected < 2; injected++) {
        sweep("1", "0", injected);
        sweep("1", "1", injected);
    }
    return 0;
}
