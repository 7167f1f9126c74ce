/* Each public function of the core as the first call in a process, and as the first after a
 * finalize, with tracing off and on. Each try is a child of a process that has never called haft.
 * A function that needs a table cannot come first, so it gets one that outlives the finalize. */
#include <haft/haft.h>

#include "tests/ownership/must.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static haft_table *table;
static haft_handle handle;
static haft_reference reference;
static haft_mem_class mem_class;
static haft_heap_stats heap;
static haft_table_stats stats;
static FILE *sink;
static char text[16];

static int callback(void *argument)
{
    return argument != NULL;
}

static bool visit_block(const haft_block_info *block, void *argument)
{
    return block != argument;
}

static bool visit_object(void *object, haft_handle visited, void *argument)
{
    return object != argument && visited;
}

static bool freed(void *block)
{
    const bool allocated = block != NULL;
    haft_free(block);
    return allocated;
}

static bool created(void)
{
    const haft_table_params params = {
        .name = "info", .object_size = 8, .persistent = true, .counted = true};
    return haft_table_create(&params, &table) == HAFT_OK;
}

static bool unmapped(void *start)
{
    return start != MAP_FAILED && haft_munmap(start, 1) == 0;
}

#define OK(call) ((call) == HAFT_OK)

/* clang-format off */
#define ALONE(ROW) \
    ROW(haft_status_text(HAFT_OK)[0]) \
    ROW(haft_version()[0]) \
    ROW(haft_option_describe(0)) \
    ROW(OK(haft_option_set("HAFT_LEAK_GROUPS", "5"))) \
    ROW(OK(haft_option_get("HAFT_LEAK_GROUPS", text, sizeof text)) && !strcmp(text, "20")) \
    ROW(OK(haft_init()) && OK(haft_finalize())) \
    ROW(haft_finalize() == HAFT_ERR_NOT_INITIALIZED) \
    ROW(haft_report_live(haft_mark_take(NULL)) == 0) \
    ROW(haft_report_live(UINT64_MAX) == 0) \
    ROW(OK(haft_at_finalize(callback, NULL, 5)) && OK(haft_cancel_finalize(callback, NULL))) \
    ROW(haft_cancel_finalize(callback, NULL) == HAFT_ERR_NOT_FOUND) \
    ROW(OK(haft_run_finalize_callbacks(0, 10))) \
    ROW((haft_set_finding_hook(NULL, NULL), haft_finding_count() == 0)) \
    ROW((haft_set_rank(1), haft_finding_count() == 0)) \
    ROW(haft_finding_count() == 0) \
    ROW(OK(haft_mem_class_register("buffer", 0, &mem_class))) \
    ROW(!strcmp(haft_mem_class_name(HAFT_MEM_OTHER), "other")) \
    ROW(freed(haft_malloc(8, HAFT_MEM_OTHER))) \
    ROW(freed(haft_calloc(1, 8, HAFT_MEM_OTHER))) \
    ROW(freed(haft_calloc(1, 8000, HAFT_MEM_OTHER))) \
    ROW(freed(haft_realloc(NULL, 8, HAFT_MEM_OTHER))) \
    ROW(freed(haft_aligned_alloc(64, 8, HAFT_MEM_OTHER))) \
    ROW(freed(haft_strdup("text"))) \
    ROW(!freed(NULL)) \
    ROW(unmapped(haft_mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, 0))) \
    ROW(haft_munmap(NULL, 1) == -1 && haft_finding_count() == 1) \
    ROW(haft_heap_backend()[0]) \
    ROW(haft_heap_validate() == 0) \
    ROW(OK(haft_heap_get_stats(HAFT_MEM_ALL, &heap)) && heap.live_bytes == 0) \
    ROW(OK(haft_heap_each(HAFT_MARK_START, visit_block, NULL))) \
    ROW(OK(haft_heap_dump(sink, HAFT_MARK_START))) \
    ROW(OK(haft_heap_dump_classes(sink))) \
    ROW(created()) \
    ROW(!haft_table_next(NULL)) \
    ROW(!haft_reference_get(UINT64_C(3) << 26, NULL, NULL))

#define WITH_AN_OBJECT(ROW) \
    ROW(OK(haft_object_free(table, handle)) && haft_object_alloc(table, &handle)) \
    ROW(haft_object_alloc(table, &(haft_handle){0})) \
    ROW(haft_object_get(table, handle)) \
    ROW(haft_object_use(table, handle)) \
    ROW(OK(haft_handle_check(table, handle))) \
    ROW(OK(haft_object_retain(table, handle)) && OK(haft_object_release(table, handle))) \
    ROW(haft_object_release(table, handle) == HAFT_ERR_NOT_RETAINED) \
    ROW(haft_object_retains(table, handle) == 0) \
    ROW(OK(haft_reference_take(table, handle, &reference))) \
    ROW(OK(haft_table_each(table, visit_object, NULL))) \
    ROW(OK(haft_table_get_stats(table, &stats)) && stats.live == 1) \
    ROW(haft_table_trim(table) == 0)
/* clang-format on */

#define NAME(condition) #condition,
#define TRY(condition) \
    if (row-- == 0)    \
        return condition;

static const size_t alone_count = sizeof((const char *[]){ALONE(NAME)}) / sizeof(char *);
static const char *const rows[] = {ALONE(NAME) WITH_AN_OBJECT(NAME)};

static bool holds(size_t row)
{
    ALONE(TRY)
    WITH_AN_OBJECT(TRY)
    return false;
}

static bool free_object(void *object, haft_handle visited, void *argument)
{
    (void)object, (void)argument;
    return OK(haft_object_free(table, visited));
}

static void try_row(size_t row, bool after_finalize)
{
    if (row >= alone_count)
        MUST(created() && haft_object_alloc(table, &handle));
    if (after_finalize) {
        haft_table *gone;
        MUST(OK(haft_init()) && freed(haft_malloc(5000, HAFT_MEM_OTHER)));
        MUST(OK(haft_table_create(&(haft_table_params){.name = "t", .object_size = 8}, &gone)));
        MUST(OK(haft_finalize()));
    }
    MUST(holds(row));
    MUST(!table || OK(haft_table_each(table, free_object, NULL)));
}

int main(void)
{
    MUST((sink = fopen("/dev/null", "w")));
    setenv("HAFT_PRINT", "0", 1);
    /* Under Valgrind each child is slow, so only the tries with most to go wrong are made. */
    for (int way = getenv("UNDER_VALGRIND") ? 3 : 0; way < 4; way++)
        for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
            setenv("HAFT_TRACE", way & 1 ? "1" : "0", 1);
            if (fork() == 0) {
                try_row(row, way & 2);
                return fclose(sink);
            }
            int status;
            if (wait(&status) < 0 || status != 0) {
                fprintf(stderr, "%s, HAFT_TRACE=%d: %s\n", way & 2 ? "after finalize" : "first",
                        way & 1, rows[row]);
                return 1;
            }
        }
    return fclose(sink);
}
