/* What launchers tell the processes that they start, and the rank that follows from it. */
#ifndef HAFT_BASE_LAUNCHER_H
#define HAFT_BASE_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

/* The names of one launcher's environment variables. */
typedef struct haft_launcher {
    const char *rank;
    const char *size;
    const char *job;
} haft_launcher;

/* The launcher that gave this process a rank, or NULL. Slurm gives one to a batch script too. */
const haft_launcher *haft_launcher_in_use(void);

/* The value of an environment variable; -1 unless it is a whole number. */
int32_t haft_launcher_number(const char *variable);

typedef enum haft_program_role {
    HAFT_ROLE_PROGRAM,      /* does work of its own; the others only start programs */
    HAFT_ROLE_SHELL,        /* or a wrapper, such as env and timeout */
    HAFT_ROLE_REMOTE_SHELL, /* starts its command on another host, in a new environment */
    HAFT_ROLE_LAUNCHER,     /* starts the ranks of a job */
    HAFT_ROLE_DAEMON,       /* does that for a launcher, on one host */
} haft_program_role;

/* These two go by the name of @p program, which may have a folder. A daemon counts as a launcher.
 */
haft_program_role haft_role_of(const char *program);
bool haft_is_launcher(const char *program);

/* Whether @p path names an MPI library or one of its language bindings, as any vendor calls them.
 */
bool haft_is_mpi_library(const char *path);

/* The same, or one of the libraries that those are made of, such as UCX. */
bool haft_is_part_of_mpi(const char *path);

/* Whether @p path, which has no symbolic links, is in one of the operating system's folders. */
bool haft_is_system_file(const char *path);

/* A negative rank means none. */
void haft_rank_choose(int32_t rank);

/* The rank that was chosen, else the launcher's, else -1. */
int32_t haft_rank(void);

#endif
