/* Starts a program in the way that the first argument names. Usage: starter WAY PROGRAM */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *way;

static bool is(const char *name)
{
    return strcmp(way, name) == 0;
}

static void execute(char *program)
{
    char *words[] = {program, "a", "b", NULL};
    if (is("execve"))
        execve(program, words, environ);
    else if (is("execv"))
        execv(program, words);
    else if (is("execvp"))
        execvp(program, words);
    else if (is("execvpe"))
        execvpe(program, words, environ);
    else if (is("execl"))
        execl(program, program, "a", "b", NULL);
    else if (is("execlp"))
        execlp(program, program, "a", "b", NULL);
    else if (is("execle"))
        execle(program, program, "a", "b", NULL, environ);
    else if (is("fexecve"))
        fexecve((int)syscall(SYS_openat, AT_FDCWD, program, O_PATH), words, environ);
}

/* A cancellation is pending, and none of these calls may act on it. */
static void *start(void *program)
{
    char *words[] = {program, "a", "b", NULL};
    pid_t child = -1;
    pthread_cancel(pthread_self());
    if (is("posix_spawn")) {
        posix_spawn(&child, program, NULL, NULL, words, environ);
    } else if (is("posix_spawnp")) {
        posix_spawnp(&child, program, NULL, NULL, words, environ);
    } else if ((child = vfork()) == 0) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        execute(program);                /* NOLINT(clang-analyzer-unix.Vfork) */
        _exit(errno);
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    int status = 0;
    exit(waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 99);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    way = argv[1];
    if (argc == 3 && pthread_create(&thread, NULL, start, argv[2]) == 0)
        pthread_join(thread, NULL);
    return 98;
}
