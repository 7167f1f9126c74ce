/* MPICH's init and finalize, as one counted user of haft. MPICH runs its callbacks by ranges of
 * priority at its own two points; the audit comes when it has freed all that it means to. */
#include "mpich/adapter.h"
#include "mpich/ending.h"
#include "mpich/mpl.h"

#include <haft/finalize.h>
#include <haft/runtime.h>

#include <stdlib.h>
#include <unistd.h>

static haft_mpich_ending postponed;

/* _exit, since this may be reached from an exit handler. */
static void fail(const char *why)
{
    fprintf(stderr, "haft: %s\n", why);
    fflush(NULL);
    _exit(EXIT_FAILURE);
}

void MPL_trinit(void)
{
    if (haft_init() != HAFT_OK)
        fail("MPI cannot start: haft_init failed");
}

/* MPICH has no way to hear of a failure, and never runs a priority out of range. */
void MPIR_Add_finalize(int (*callback)(void *), void *argument, int priority)
{
    if (haft_at_finalize(callback, argument, priority) == HAFT_ERR_NO_MEMORY)
        fail("no memory to register one of MPICH's finalize callbacks");
}

void MPII_Call_finalize_callbacks(int lowest, int highest)
{
    (void)haft_run_finalize_callbacks(lowest, highest);
}

static int do_nothing(void *argument)
{
    (void)argument;
    return 0;
}

/* If the program uses haft too, its own finalize is the last one and audits the heap. */
static haft_status finalize_with_pools(void)
{
    const bool watching = haft_at_finalize(do_nothing, NULL, HAFT_PRIORITY_LOWEST) == HAFT_OK;
    const haft_status status = haft_finalize();
    const bool was_last = !watching || haft_cancel_finalize(do_nothing, NULL) != HAFT_OK;
    haft_mpich_pools_close(!was_last);
    return status;
}

/* Leaked handles are still printed, and the heap's leaks still reach the hook and the file. */
static haft_status finalize_without_listing_heap(void)
{
    char printing[sizeof "1"] = "1";
    haft_mpich_pools_close(true);
    (void)haft_option_get("HAFT_PRINT", printing, sizeof printing);
    (void)haft_option_set("HAFT_PRINT", "0");
    const haft_status status = haft_finalize();
    (void)haft_option_set("HAFT_PRINT", printing);
    return status;
}

static void audit(haft_mpich_ending ending)
{
    const bool handles_are_fatal = ending.abort_on_leaked_handles && haft_mpich_pools_live() != 0;
    if (handles_are_fatal)
        (void)haft_option_set("HAFT_FAIL_ON_LEAK", "1"); /* names their kinds without tracing */
    const haft_status status =
        ending.list_heap_leaks ? finalize_with_pools() : finalize_without_listing_heap();
    if (handles_are_fatal)
        fail("MPI handles leaked, and MPIR_CVAR_ABORT_ON_LEAKED_HANDLES is on");
    if (status == HAFT_ERR_LEAK)
        fail("MPI leaked, and HAFT_FAIL_ON_LEAK is on");
}

static void audit_at_exit(void)
{
    audit(postponed);
}

void haft_mpich_finalize(haft_mpich_ending ending)
{
    haft_mpich_mappings_release();
    postponed = ending;
    if (!ending.tool_interface_open || atexit(audit_at_exit) != 0)
        audit(ending);
}
