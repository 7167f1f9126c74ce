/* Per-rank records that each own a temporary file. The table's destructor removes the file, so it
 * goes with its record whether the rank ends early or at finalize. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

#include <unistd.h>

typedef struct record {
    char *path;
    int fd;
} record;

static haft_table *records;

static void destroy_record(void *object, void *unused)
{
    (void)unused;
    record *old = object;
    MUST(close(old->fd) == 0 && unlink(old->path) == 0);
    haft_free(old->path); /* Leave this line out... */
}

static bool end_rank(void *object, haft_handle handle, void *unused)
{
    (void)object, (void)unused;
    return haft_object_free(records, handle) == HAFT_OK;
}

static int end_all_ranks(void *unused)
{
    return haft_table_each(records, end_rank, unused);
}

int main(void)
{
    char folder[] = "/tmp/haft-ranks-XXXXXX";
    const haft_table_params params = {
        .name = "rank", .object_size = sizeof(record), .destructor = destroy_record};
    MUST(mkdtemp(folder) != NULL && haft_init() == HAFT_OK);
    MUST(haft_table_create(&params, &records) == HAFT_OK);
    MUST(haft_at_finalize(end_all_ranks, NULL, 5) == HAFT_OK);

    for (int rank = 0; rank < 8; rank++) {
        char pattern[64];
        snprintf(pattern, sizeof pattern, "%s/%d-XXXXXX", folder, rank);
        haft_handle handle;
        record *fresh = haft_object_alloc(records, &handle);
        MUST(fresh != NULL);
        fresh->path = haft_strdup(pattern); /* ...and the audit names this one. */
        MUST(fresh->path != NULL);
        fresh->fd = mkstemp(fresh->path);
        MUST(fresh->fd >= 0);
        if (rank % 3 == 0)
            MUST(haft_object_free(records, handle) == HAFT_OK);
    }
    MUST(haft_finalize() == HAFT_OK);
    MUST(rmdir(folder) == 0); /* which fails unless it is empty */
    return 0;
}
