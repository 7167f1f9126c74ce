/* A plugin that reaches MPI in every way that the loader offers, and asks for a function that MPI
 * lacks. Each way is handed a request that came by another. */
#define _GNU_SOURCE 1
#include "check.h"

#include <dlfcn.h>
#include <string.h>

typedef int wait_function(MPI_Request *, MPI_Status *);

/* Both are in haft's table, and no MPI has both. */
extern int MPIX_Comm_iagree() __attribute__((weak)), MPIX_Win_free_notify() __attribute__((weak));

wait_function *in_data = MPI_Wait, *from_constructor;
static int missing_at_first;

__attribute__((constructor)) static void early(void)
{
    from_constructor = PMPI_Wait;
    missing_at_first = !MPIX_Comm_iagree || !MPIX_Win_free_notify;
}

void plugin(int is_last)
{
    Dl_info library;
    /* RTLD_DEEPBIND would give the plugin libc's own dladdr. */
    __typeof__(dladdr) *programs_dladdr = dlsym(dlopen(NULL, RTLD_LAZY), "dladdr");
    CHECK(programs_dladdr(from_constructor, &library) && strstr(library.dli_fname, "/libmpi"));
    void *mpi = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    wait_function *const ways[] = {MPI_Wait, in_data, from_constructor, dlsym(mpi, "MPI_Wait"),
                                   dlsym(mpi, "PMPI_Wait"), dlsym(RTLD_DEFAULT, "MPI_Wait"),
                                   dlsym(RTLD_NEXT, "MPI_Wait"), dlvsym(mpi, "MPI_Wait", "any")};
    CHECK(missing_at_first && ways[0] == ways[1] && ways[0] == ways[3]);
    CHECK(!dlsym(RTLD_DEFAULT, "MPIX_Comm_iagree") || !dlsym(RTLD_DEFAULT, "MPIX_Win_free_notify"));

    MPI_Request request, stale;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int way = 0; way < (int)(sizeof ways / sizeof *ways); way++) {
        int got = -1;
        if (way == 7 && !ways[way]) /* whether dlvsym finds it depends on how MPI was linked */
            continue;
        MPI_Irecv(&got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        MPI_Send(&way, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
        stale = request;
        CHECK(ways[way](&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && got == way);
    }
    CHECK(ways[3](&stale, MPI_STATUS_IGNORE) != MPI_SUCCESS); /* EXPECT: stale-use request x 1 */
    MPI_Finalize();
}
