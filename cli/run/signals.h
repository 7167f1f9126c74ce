/* Makes a signal reach the command as often as it would without haft. */
#ifndef HAFT_CLI_RUN_SIGNALS_H
#define HAFT_CLI_RUN_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

/* From now on no signal that can be blocked ends or stops haft. Each waits for signals_take. */
void signals_hold(void);

/* Drops the signals that wait, and gives back the mask that haft was started with. */
void signals_release(void);

/* The same for the child before its exec, which must drop none. */
void signals_restore_mask(void);

/* Signals are for @p child from now on. @p arguments is the end of haft's own argv. */
void signals_begin(pid_t child, char *const *arguments);
void signals_end(void);

/* Waits up to @p pause for a signal, and passes it on unless the child has got it too. Returns its
 * number, or 0. If the child has stopped for a signal that haft also got, haft first stops too, so
 * that the shell sees the job stop. */
int signals_take(const struct timespec *pause, bool child_is_stopped);

/* A small process that holds none of haft's descriptors, but for one end of a socket. That is its
 * standard input, which ends when haft does. */
typedef struct helper {
    pid_t pid;
    int socket;
} helper;

helper helper_start(void (*work)(const void *argument), const void *argument);
void helper_end(helper *process);

#endif
