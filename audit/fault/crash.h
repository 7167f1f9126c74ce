/* Saves what a process died of: the signal, the stack, and what the address was.
 *
 * A fault that goes to a handler of the program's may be part of its work, as in a JVM, or the
 * handler may only print a backtrace and die. So such a fault is just remembered. It is the crash
 * if the thread ends the process from within that handler. */
#ifndef HAFT_AUDIT_FAULT_CRASH_H
#define HAFT_AUDIT_FAULT_CRASH_H

#include "audit/fault/interrupted.h"

void audit_crash_start(void);

/* For haft's handler, on haft's stack: @p signal is about to end the process, or to go to the
 * program's @p handler, which will return to @p back. Its frame first moves by @p distance. */
void audit_crash_now(const audit_signal *signal);
void audit_crash_passed_on(const audit_signal *signal, const void *handler, const void *back,
                           ptrdiff_t distance);

/* Does not return if the signal came while this thread was saving a crash. */
void audit_crash_check_nesting(void);

/* The program is ending the process as a failure, by exit or MPI_Abort. */
void audit_crash_giving_up(void);

/* The program is sending signal @p number to itself, which may be its way to end. */
void audit_crash_signalling(int number);

/* A function can have only one hook, and this file has those of _exit and quick_exit. If the first
 * of these is set, _exit calls it. The second is what quick_exit was given. */
extern HAFT_HIDDEN void (*audit_before_immediate_exit)(int status);
extern HAFT_HIDDEN int audit_quick_exit_status;

/* The C library's own exit, whose symbol now leads to a wrapper; NULL if it is not hooked. */
extern HAFT_HIDDEN void (*audit_real_exit)(int);

#endif
