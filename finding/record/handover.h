/* How the processes of haft record reach their host's watcher, cli/run/watcher.c.
 *
 * A recorded process keeps its findings file in memory, and hands the descriptor to the watcher
 * over a socket with an abstract name. Neither has a place in any file system, so nothing is left
 * on the host however the job ends. Whoever finds no watcher starts one.
 *
 * These functions allocate nothing, cannot be cancelled, and never wait for long. */
#ifndef HAFT_FINDING_RECORD_HANDOVER_H
#define HAFT_FINDING_RECORD_HANDOVER_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum haft_errand {
    HAFT_ERRAND_FILE = 1, /* comes with the descriptor of a findings file */
    HAFT_ERRAND_EXIT,     /* the sender is about to end, and the watcher may be killed with it */
    HAFT_ERRAND_DISMISS,  /* the sender tells its worker to end */
    HAFT_ERRAND_SWEEP,    /* the same from a launcher, as after one rank has failed */
    /* The rest are sent by haft record, over a connection that lasts as long as its command. */
    HAFT_ERRAND_HOLD,       /* the watcher must stay */
    HAFT_ERRAND_RANK_ENDED, /* the command, which is one rank */
    HAFT_ERRAND_JOB_ENDED,  /* the command, which is the whole job */
} haft_errand;

typedef struct haft_handover {
    uint32_t errand;
    int32_t parent; /* of the sender; it may start further ranks */
    int32_t pid;    /* that is to end, or a negated process group; or the command that has ended */
    int32_t wait_status;
    uint64_t peak_resident; /* 0 if unknown */
    uint32_t awaits_others; /* answer once the host's other ranks have ended too, or soon */
    uint32_t is_rank; /* with a hold: the command is one rank, whose failure the sender sees */
} haft_handover;

/* The answer to an exit or an end. It comes once the host's file is as new as the sender needs. */
typedef struct haft_receipt {
    int32_t error;             /* the errno with which the file could not be written, or 0 */
    uint8_t is_first_to_fail;  /* on this host, so that it falls to this rank to explain */
    uint8_t follows_a_failure; /* which another rank has explained */
    char name[NAME_MAX + 1];   /* of the host's file */
} haft_receipt;

/* Connects to the watcher of the run @p run_id. If there is none, it starts the haft at @p command
 * to write in @p folder, unless @p command is NULL. Returns a socket, or -1 with errno set. */
int haft_handover_connect(const char *run_id, const char *command, const char *folder);

/* @p descriptor goes with the message, unless it is -1. */
bool haft_handover_send(int socket, haft_handover message, int descriptor);
bool haft_handover_await(int socket, uint32_t seconds, haft_receipt *receipt);

/* Whether the other end of @p socket is this user's. An abstract name has no permissions. */
bool haft_handover_is_own(int socket);

/* The rest are for a recorded process, and go by its options. */

/* Hands over the file of the calling process. Returns false with errno set. */
bool haft_handover_file(int descriptor);

/* Says that @p target is about to get a signal. It may be called where a signal handler may. */
void haft_handover_kill(haft_errand errand, int32_t target);

/* Lets the watcher save the last figures of the calling process. */
void haft_handover_exit(void);

#endif
