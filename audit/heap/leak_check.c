/* Stops the heap and the threads, finds what cannot be reached, and then sorts out whose it is. */
#include "audit/heap/leak_check.h"

#include "audit/heap/blame.h"
#include "audit/heap/roots.h"
#include "audit/heap/state.h"
#include "audit/heap/touched.h"
#include "base/section.h"
#include "trmem/heap.h"
#include "trmem/reach.h"

#include <errno.h>

static bool find_unreachable(haft_leaks *leaks, bool *all_stopped)
{
    const uintptr_t sp = audit_stack_before_exit();
    audit_roots roots;
    audit_stopped others;
    audit_touched_freeze();
    haft_sections_pause();
    haft_heap_census_large(leaks);
    audit_roots_prepare(&roots);
    *all_stopped = audit_threads_stop(&others);
    audit_roots_find(&roots, &others, sp);
    const bool found =
        !roots.failed && haft_heap_find_unreachable(leaks, roots.found.items, roots.found.count);
    audit_threads_let_go();
    haft_sections_resume();
    audit_touched_thaw();
    return found;
}

void audit_check_leaks(void)
{
    haft_leaks leaks = {0};
    bool all_stopped;
    if (!find_unreachable(&leaks, &all_stopped)) {
        audit_heap_note("%s was not checked for leaks: that needs /proc, a file descriptor "
                        "and some memory",
                        program_invocation_short_name);
        return;
    }
    if (leaks.count && !all_stopped)
        audit_heap_note("%s ended while threads ran, which haft may not stop here with ptrace: a "
                        "block that only "
                        "such a thread's registers point to is taken for a leak",
                        program_invocation_short_name);
    if (leaks.count && audit_heap.mode == AUDIT_HEAP_SAMPLED)
        audit_heap_note("the leaks of memory are those among the sampled blocks; --heap finds all");
    audit_report_lost(&leaks);
    haft_leaks_clear(&leaks);
}
