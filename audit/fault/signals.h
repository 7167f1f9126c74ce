/* haft's handler comes first for the signals of a crash: SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP
 * and SIGABRT. It offers each to the claimants, which may take it for haft's own. Any other goes
 * where it would have gone without haft: to the program's handler, or to the end of the process.
 *
 * The program cannot tell. It reads back the handlers, masks and signal stacks that it has set, and
 * a thread that blocks these signals only seems to; see masks.h. */
#ifndef HAFT_AUDIT_FAULT_SIGNALS_H
#define HAFT_AUDIT_FAULT_SIGNALS_H

#include "audit/fault/interrupted.h"

/* Returns true if the signal was haft's own; the thread then resumes from its context.
 *
 * A claimant runs with every signal blocked, so it must not fault. It has 200 KiB of stack, and
 * errno is kept for it. It may call haft_report_misuse. The thread may have been anywhere, also in
 * malloc or in haft: check haft_lock_any_held before taking a lock. */
typedef bool audit_claimant(const audit_signal *signal);

/* Offers signal @p number to @p claimant from now on, in a forked child too. Each signal has room
 * for two. It may be called at any time, and allocates nothing. */
void audit_signals_claim(int number, audit_claimant *claimant);

/* Whether haft's handler is in place. Cause no signal while it is not: before the first
 * constructor, and ever under Valgrind or a sanitizer. */
extern HAFT_HIDDEN bool audit_signals_handled;

#endif
