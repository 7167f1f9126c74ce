/* Notices: small files in a run's folder, which say what a process did to other programs. A
 * findings file cannot serve for that. Shells have none, and its writer takes locks, which a child
 * of vfork or a signal handler must not.
 *
 * A notice is called RUN_ID.TOPIC.haftnote, so saying the same again leaves no further file. No
 * function here allocates, locks or can be cancelled. They may change errno. */
#ifndef HAFT_FINDING_RECORD_NOTICE_H
#define HAFT_FINDING_RECORD_NOTICE_H

#include "base/common.h"
#include "finding/record/store_format.h"

#include <limits.h>

#define HAFT_NOTICE_SUFFIX ".haftnote"

/* What a process under Memcheck has it print before an exec, which ends its output unfinished. */
#define HAFT_MEMCHECK_EXEC "haft: exec"

typedef enum haft_notice_topic {
    /* A program could not be audited. The text is "GAP RANK PROGRAM", a newline, and why. */
    HAFT_NOTICE_GAP = 'g',
    /* Programs may have run where haft cannot see them, such as on other hosts. The key is 0. */
    HAFT_NOTICE_OUT_OF_SIGHT = 'o',
    /* A process told its own worker to end. The key is from haft_notice_worker_key. */
    HAFT_NOTICE_WORKER_ENDED = 'w',
} haft_notice_topic;

typedef struct haft_notice_name {
    char text[80];
} haft_notice_name;

/* Remembers the run from the environment, which the program may clear later. Returns false outside
 * haft run, and then none of the functions that write may be called. */
bool haft_notices_begin(void);

haft_notice_name haft_notice_named(const char *run_id, haft_notice_topic topic, uint64_t key);

/* Creates a file in the run's folder, with @p text. Returns false if it cannot, or it exists. */
bool haft_notice_write(const char *name, const char *text);
void haft_notice_remove(const char *name);

/* Writes a notice that has no text. */
void haft_notice(haft_notice_topic topic, uint64_t key);
bool haft_notice_exists(haft_notice_topic topic, uint64_t key);

/* Writes that @p program cannot be audited. Returns the name of the notice if it is new, or "". */
haft_notice_name haft_notice_gap(uint64_t key, haft_gap gap, const char *program, const char *why);

/* Digests of a host's name, and of this host's. */
uint32_t haft_notice_host(const char *name);
uint32_t haft_notice_this_host(void);

/* @p target, the lower half of the key, is a pid or a negated process group. A worker has the @p
 * rank of the process that started it, which tells it from the rank that a launcher starts. */
static inline uint64_t haft_notice_worker_key(uint32_t host, int32_t rank, int32_t target)
{
    return haft_mix((uint64_t)host << 32 | (uint32_t)rank) << 32 | (uint32_t)target;
}

/* The rest is in program.c. The auditor cannot speak from a process that it never enters, so
 * whoever starts a program records its gap: haft run for its command, and the auditor for all that
 * starts below it. */

/* As haft_notices_begin, and remembers which of haft's variables are set. */
bool haft_program_checks_begin(void);

/* Looks for a program as execvp does, and leaves its path in @p path. Returns 0 or an errno. */
int haft_program_find(const char *name, char path[static PATH_MAX]);

/* Records a gap if the program at @p path cannot be audited when it gets @p environment. Returns
 * the name of a new notice, which the caller removes if the program does not start; or "". */
haft_notice_name haft_program_check(const char *path, char *const *environment, bool is_command);

#endif
