/* million [RANKS_PER_HOST]: fills a table of a million ranks, placed round robin, which is the
 * harder order. Prints the time, and fails if resident memory grew by 40 MB. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

#include <string.h>
#include <sys/resource.h>
#include <time.h>

#define RANKS 1000000

static double peak_megabytes(void)
{
    struct rusage usage;
    MUST(getrusage(RUSAGE_SELF, &usage) == 0);
    return (double)usage.ru_maxrss * 1024 / 1e6;
}

int main(int argc, char **argv)
{
    const long ranks_per_host = argc > 1 ? strtol(argv[1], NULL, 10) : 8;
    MUST(ranks_per_host >= 1 && ranks_per_host <= RANKS && haft_init() == HAFT_OK);
    const size_t hosts = RANKS / (size_t)ranks_per_host;
    const double before = peak_megabytes();
    const clock_t start = clock();

    haft_proctable *table;
    MUST(haft_proctable_create(RANKS, &table) == HAFT_OK);
    char host[64];
    for (size_t rank = 0; rank < RANKS; rank++) {
        snprintf(host, sizeof host, "node%06zu.cluster.example", rank % hosts);
        MUST(haft_proctable_set(table, rank, host, "/opt/apps/solver", (int)rank) == HAFT_OK);
    }
    MUST(strcmp(haft_proctable_get(table, RANKS - 1)->host_name, host) == 0);

    const double grown = peak_megabytes() - before;
    printf("%d ranks on %zu hosts: %.2f s of processor time, %.1f MB\n", RANKS, hosts,
           (double)(clock() - start) / CLOCKS_PER_SEC, grown);
    MUST(haft_finalize() == HAFT_OK);
    return grown >= 40;
}
