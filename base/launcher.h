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

/* Whether @p program, with or without its folder, is a launcher or one of its daemons. */
bool haft_is_launcher(const char *program);

/* A negative rank means none. */
void haft_rank_choose(int32_t rank);

/* The rank that was chosen, else the launcher's, else -1. */
int32_t haft_rank(void);

#endif
