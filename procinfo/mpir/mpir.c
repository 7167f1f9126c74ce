/* The symbols that a parallel debugger reads in a launcher. It finds them by name and their types
 * through debug information, so this file is always built with -g, and nothing in it may be
 * optimised away although the program itself never reads it. */
#include <haft/mpir.h>

#define FOR_DEBUGGER __attribute__((used, visibility("default")))

enum {
    MPIR_NULL = 0,
    MPIR_DEBUG_SPAWNED = 1,
    MPIR_DEBUG_ABORTING = 2,
};

typedef haft_process MPIR_PROCDESC;

FOR_DEBUGGER MPIR_PROCDESC *MPIR_proctable;
FOR_DEBUGGER int MPIR_proctable_size;
FOR_DEBUGGER volatile int MPIR_debug_state = MPIR_NULL;
FOR_DEBUGGER volatile int MPIR_being_debugged;
FOR_DEBUGGER const char *MPIR_debug_abort_string;
/* Only its presence counts: this process is not a rank. */
FOR_DEBUGGER int MPIR_i_am_starter;

void MPIR_Breakpoint(void);

/* The call survives optimisation only with both noinline and the barrier. */
FOR_DEBUGGER __attribute__((noinline)) void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory");
}

bool haft_mpir_being_debugged(void)
{
    return MPIR_being_debugged != 0;
}

haft_status haft_mpir_publish(haft_proctable *table)
{
    const haft_status status = haft_proctable_expose(table, &MPIR_proctable, &MPIR_proctable_size);
    if (status != HAFT_OK)
        return status;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    MPIR_Breakpoint();
    return HAFT_OK;
}

void haft_mpir_report_abort(const char *reason)
{
    MPIR_debug_abort_string = reason;
    MPIR_debug_state = MPIR_DEBUG_ABORTING;
    MPIR_Breakpoint();
    MPIR_debug_abort_string = NULL; /* the text is the caller's, and may not last */
}
