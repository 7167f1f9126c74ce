/* Runs the user's command as a shell would. A signal reaches it as often as without haft. */
#ifndef HAFT_CLI_RUN_CHILD_H
#define HAFT_CLI_RUN_CHILD_H

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>
#include <time.h>

/* From now on no signal that can be blocked ends or stops haft. Each waits for signals_take. */
void signals_hold(void);

/* Drops the signals that wait, and gives back the mask that haft was started with. */
void signals_release(void);

/* Waits for a signal, up to @p pause unless that is NULL, and passes it on unless the command has
 * got it too. Returns its number, or 0. If the command has stopped for a signal that haft also got,
 * haft first stops too, so that the shell sees the job stop. */
int signals_take(const struct timespec *pause, bool child_is_stopped);

/* Looks for a program as execvp will. Returns 0, or a shell's status after saying what is wrong. */
int child_find(const char *name);

/* Starts the command; @p arguments is the end of haft's own argv. Hold signals first. Returns its
 * pid, or -1 after saying what is wrong. */
pid_t child_start(char *const *arguments);

/* Runs the command in place of haft, with the signals that haft was started with. */
_Noreturn void child_become(char *const *arguments);

/* Updates @p wait_status if the command has stopped, gone on or ended. Does not wait. */
bool child_has_ended(int *wait_status, struct rusage *used);

/* Call this once the command has ended. Returns its status as a shell gives it, and like a shell
 * names a signal if @p names_signal. */
int child_end(int wait_status, bool names_signal);

/* A small process that holds none of haft's descriptors, but for one end of a socket. That is its
 * standard input, which ends when haft does. */
typedef struct helper {
    pid_t pid;
    int socket;
} helper;

helper helper_start(void (*work)(const void *argument), const void *argument);
void helper_end(helper *process);

#endif
