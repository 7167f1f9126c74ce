/* cycles COUNT: opens, uses and closes the interface that often, and checks that nothing grows
 * once the tracer's quarantine has filled. It is a plain program so that Memcheck can count. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

#include <malloc.h>
#include <string.h>

static char text[32] = "value";

static haft_status provider(haft_mpit_registry *registry, void *unused)
{
    (void)unused;
    return haft_mpit_add_cvar(registry, &(haft_mpit_variable){.name = "text",
                                                              .description = "A string.",
                                                              .category = "test",
                                                              .type = HAFT_MPIT_TEXT,
                                                              .count = sizeof text,
                                                              .address = text});
}

static void cycle(void)
{
    haft_handle session, handle;
    int index, count;
    MUST(haft_init() == HAFT_OK && haft_mpit_provide(provider, NULL, 0) == HAFT_OK);
    MUST(haft_mpit_init() == HAFT_OK && haft_mpit_session_create(&session) == HAFT_OK);
    MUST(haft_mpit_pvar_alloc(session, 0, NULL, &handle, &count) == HAFT_OK);
    MUST(haft_mpit_find(HAFT_MPIT_CVAR, "text", 0, &index) == HAFT_OK);
    MUST(haft_mpit_cvar_alloc(index, NULL, &handle, &count) == HAFT_OK);
    MUST(haft_mpit_cvar_write(handle, "another") == HAFT_OK && strcmp(text, "another") == 0);
    MUST(haft_mpit_cvar_free(&handle) == HAFT_OK && haft_mpit_session_free(&session) == HAFT_OK);
    MUST(haft_finalize() == HAFT_OK && haft_mpit_finalize() == HAFT_OK);

    haft_heap_stats stats;
    MUST(haft_heap_get_stats(HAFT_MEM_TOOL, &stats) == HAFT_OK && stats.live_bytes == 0);
    MUST(haft_table_next(NULL) == NULL && haft_finding_count() == 0);
}

static long mapped_pages(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    MUST(file != NULL && fgets(line, sizeof line, file) != NULL && fclose(file) == 0);
    return strtol(line, NULL, 10);
}

int main(int argc, char **argv)
{
    MUST(argc >= 2);
    const long count = strtol(argv[1], NULL, 10);
    const bool measures = argc > 2 && strcmp(argv[2], "--measure") == 0;
    for (long i = 0; i < count / 10; i++)
        cycle();
    const long pages = mapped_pages();
    const size_t heap = mallinfo2().uordblks;
    for (long i = count / 10; i < count; i++)
        cycle();
    if (measures) {
        const long heap_growth = (long)(mallinfo2().uordblks - heap);
        const long page_growth = mapped_pages() - pages;
        printf("%ld cycles: the heap grew by %ld bytes, the address space by %ld pages\n", count,
               heap_growth, page_growth);
        /* Under one smallest block a cycle; libc's own caches account for what there is. */
        MUST(heap_growth < 8 * count && page_growth <= 64);
    }
    return 0;
}
