/* A launcher for one host that a parallel debugger can attach to:
 *
 *     launcher RANKS PROGRAM [ARGUMENT...]
 *
 * Each rank gets a copy of the environment in which only this launcher sets LAUNCH_ variables:
 * LAUNCH_RANK, LAUNCH_SIZE and LAUNCH_GATE. The last is a descriptor that reaches its end once the
 * debugger has seen the process table. A runtime's init reads it, and so is held until then. */
#include <haft/haft.h>
#include <haft/mpir.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define RANK_LIMIT 4096

/* Its presence tells the debugger that the launcher releases the ranks. */
__attribute__((used)) int MPIR_partial_attach_ok;

static pid_t pids[RANK_LIMIT];
static long started;

static _Noreturn void give_up(const char *what, const char *why)
{
    fprintf(stderr, "launcher: %s: %s\n", what, why);
    haft_mpir_report_abort(why);
    for (long rank = 0; rank < started; rank++) {
        kill(pids[rank], SIGKILL);
        waitpid(pids[rank], NULL, 0);
    }
    haft_finalize();
    exit(125);
}

static void check(haft_status status, const char *what)
{
    if (status != HAFT_OK)
        give_up(what, haft_status_text(status));
}

static void set_number(haft_env *env, const char *name, long number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%ld", number);
    check(haft_env_set(env, name, digits), name);
}

/* Returns the status of the lowest rank that failed, as a shell would give it. */
static int wait_for_ranks(void)
{
    int result = 0;
    for (long rank = 0; rank < started; rank++) {
        int status = 0;
        waitpid(pids[rank], &status, 0);
        if (result == 0)
            result = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
    return result;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    const long size = argc < 3 ? 0 : strtol(argv[1], &end, 10);
    if (size < 1 || size > RANK_LIMIT || *end != '\0') {
        fprintf(stderr, "usage: launcher RANKS PROGRAM [ARGUMENT...], with 1 to %d ranks\n",
                RANK_LIMIT);
        return 2;
    }
    char **command = argv + 2;
    check(haft_init(), "haft");

    char host[HOST_NAME_MAX + 1];
    int gate[2];
    if (gethostname(host, sizeof host) != 0 || pipe(gate) != 0 ||
        fcntl(gate[1], F_SETFD, FD_CLOEXEC) != 0)
        give_up("setting up", strerror(errno));

    haft_proctable *processes;
    haft_env *env;
    check(haft_proctable_create((size_t)size, &processes), "the process table");
    check(haft_env_copy(environ, &env), "the environment");
    check(haft_env_filter(env, "LAUNCH_", HAFT_ENV_DROP), "the environment");
    set_number(env, "LAUNCH_SIZE", size);
    set_number(env, "LAUNCH_GATE", gate[0]);

    for (long rank = 0; rank < size; rank++) {
        set_number(env, "LAUNCH_RANK", rank);
        const int error =
            posix_spawnp(&pids[rank], command[0], NULL, NULL, command, haft_env_envp(env));
        if (error != 0)
            give_up(command[0], strerror(error));
        started++;
        check(haft_proctable_set(processes, (size_t)rank, host, command[0], pids[rank]),
              "the process table");
    }
    check(haft_mpir_publish(processes), "the process table");
    close(gate[1]);
    close(gate[0]);

    /* The table stays until now, for a debugger that attaches late. */
    const int result = wait_for_ranks();
    haft_finalize();
    return result;
}
