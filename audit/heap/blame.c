/* Whose fault a leak is. A block belongs to the innermost code on its stack that did not merely
 * allocate it for its caller. */
#include "audit/heap/blame.h"

#include "audit/heap/state.h"
#include "audit/hook/names.h"
#include "base/mpi_libraries.h"
#include "finding/mark.h"
#include "finding/record/store.h"
#include "finding/record/totals.h"

/* These hand their blocks to the caller: strdup, operator new. */
static const char *const passing_on[] = {
    "libc.so*",         "libc-2.*",       "libstdc++.so*", "libc++*.so*",
    "libgfortran*.so*", "libifcore*.so*", "libflang*.so*", NULL};

static const char *const loaders[] = {"ld-linux*", "ld-2.*", "ld64.so*", NULL};

static const char *const runtimes[] = {
    "libhaft-audit*", "libgcc_s*", "libpthread*", "libdl[.-]*", "libnss_*",
    "lib?(g|i)omp?(5|target)[.-]*", "libcuda.so*", "libamdhip*", "libhsa-runtime*",
    /* Python leaves its types and modules behind, and so do the modules that everyone has. */
    "python[23]*([0-9.t])", "libpython[23]*", "*/lib-dynload/!(_ctypes.*)", "*/numpy/*",
    "*/mpi4py/*",
    /* What MPI libraries are built on, whose threads and constructors run outside any call. */
    "libopen-@(pal|rte)*", "@(lib|)mca_*.so*", "libpmi*", "libuc[cmpst][._]*", "libfabric*",
    "libpsm*", "libhwloc*", "libevent?(_core|_pthreads)[.-]*", "libibverbs*", "librdmacm*",
    "libnl-*", "libnuma.*", NULL};

/* Leaks in a job script's tools, such as sed, must not fail the job. A program of the system's that
 * has used MPI is a rank, though, and no such tool. */
static bool is_in_helper_tool(const char *module)
{
    const haft_store_header *const file = haft_store_header_get(false);
    return audit_heap.is_helper && !(file && file->phase) && audit_is_systems(module);
}

static bool is_runtimes_own(const haft_site *site)
{
    const haft_frame *frame = site->frames, *const end = frame + site->frame_count;
    while (frame < end && audit_matches_any(frame->module, passing_on))
        frame++;
    /* A whole stack in those libraries, such as a constructor's. */
    if (frame == end)
        return site->frame_count > 0 && site->frame_count < audit_heap.depth;
    if (haft_script_function(frame->build_id) || is_in_helper_tool(frame->module) ||
        audit_matches_any(frame->module, runtimes) || haft_is_mpi_library(frame->module))
        return true;
    /* A library's constructor, which the loader runs, or the loader itself. */
    for (const haft_frame *outer = frame; outer < end; outer++)
        if (audit_matches_any(outer->module, loaders) && strstr(frame->module, ".so"))
            return true;
    return false;
}

static bool audit_is_runtimes_own(haft_site_id site)
{
    static enum __attribute__((packed)) {
        UNDECIDED,
        PROGRAM,
        RUNTIME
    } owners[HAFT_SITE_LIMIT];
    if (owners[site] == UNDECIDED)
        owners[site] = is_runtimes_own(haft_site_get(site)) ? RUNTIME : PROGRAM;
    return owners[site] == RUNTIME;
}

/* What a forked child inherited is its parent's to report. */
static bool is_programs(const haft_leak *leak, void *argument)
{
    haft_amount *const apart = argument;
    if (leak->number <= haft_mark_of_birth())
        return false;
    if (leak->mem_class != audit_heap.mpi_class && !audit_is_runtimes_own(leak->site))
        return true;
    apart->bytes += (int64_t)leak->size;
    apart->blocks++;
    return false;
}

void audit_report_lost(haft_leaks *lost)
{
    audit_drop_main_variables(lost);
    haft_amount apart = {0};
    haft_leaks_filter(lost, is_programs, &apart);
    haft_totals_set_lost_by_runtimes(apart);
    haft_leaks_find_roots(lost);
    haft_leaks_report(lost, "leak", false);
}
