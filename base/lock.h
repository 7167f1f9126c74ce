/* haft's locks. Each has a rank, and a thread takes them in rising rank only. That one order
 * also makes fork safe: all of them are taken before it and released on both sides after it.
 * Work that must not run under a lock, such as a finding's hook, can wait for the last unlock. */
#ifndef HAFT_BASE_LOCK_H
#define HAFT_BASE_LOCK_H

#include "base/common.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef enum haft_lock_rank {
    HAFT_RANK_CLIENT,   /* mpit/, procinfo/ and the leaves, which call the rest under their lock */
    HAFT_RANK_FINALIZE, /* the callback lists */
    HAFT_RANK_TABLES,   /* the list of tables */
    HAFT_RANK_TABLE,    /* one table */
    HAFT_RANK_PAUSE,    /* held while sections are stopped; see section.h */
    HAFT_RANK_HEAP,     /* the traced heap's shared parts */
    HAFT_RANK_FINDING,  /* repeat counts, the findings file, the event log */
    HAFT_RANK_INTERN,   /* names, modules and sites */
    HAFT_RANK_LEAF,     /* under these, only options are read */
    HAFT_RANK_OPTIONS,
    HAFT_RANK_MESSAGE, /* a message to standard error */
    HAFT_RANK_COUNT,
} haft_lock_rank;

/* A lock lives in static storage: it joins the fork list when first taken, and never leaves. */
typedef struct haft_lock {
    pthread_mutex_t mutex;
    haft_lock_rank rank;
    atomic_bool listed;
    struct haft_lock *next;
} haft_lock;

#define HAFT_LOCK_INIT(lock_rank)                                           \
    {                                                                       \
        .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .rank = (lock_rank) \
    }

void haft_lock_take(haft_lock *lock);
void haft_lock_drop(haft_lock *lock);

/* For a signal handler. It never waits, and fails on a lock that has never been taken. */
bool haft_lock_try(haft_lock *lock);

extern HAFT_HIDDEN HAFT_THREAD_LOCAL uint32_t haft_locks_held;

/* While this is set, the thread calls it after each lock that it drops and each section that it
 * leaves. It should do nothing until haft_lock_any_held is false, and then clear this. */
extern HAFT_THREAD_LOCAL void (*haft_deferred_work)(void);

/* What a module does around fork, in static storage. `before` runs once the locks up to `rank`
 * are held; the other two run with all locks released, from the highest rank down. Any may be
 * NULL. */
typedef struct haft_fork_hooks {
    haft_lock_rank rank;
    void (*before)(void);
    void (*in_parent)(void);
    void (*in_child)(void);
    atomic_bool listed;
    struct haft_fork_hooks *next;
} haft_fork_hooks;

/* Gives haft's handlers to pthread_atfork, once. That happens at load time, unless it was done
 * earlier. */
void haft_fork_install(void);

/* What those handlers do before a fork, and after it in the parent. In between no other thread
 * holds a lock of haft's or is in a section, and the caller may take none. */
void haft_locks_take_all(void);
void haft_locks_drop_all(void);

/* What pthread_atfork calls. No header of glibc's declares it. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((visibility("default"))) int __register_atfork(void (*before)(void),
                                                             void (*in_parent)(void),
                                                             void (*in_child)(void), void *module);

/* Registers @p hooks, once however often it is called. */
void haft_fork_watch(haft_fork_hooks *hooks);

/* For fork.c: the locks and hooks of each rank. They join it under that rank's own gate. One gate
 * for all would deadlock: a thread may take a new lock while it holds a lower one, for which fork
 * is waiting. */
typedef struct haft_rank_list {
    pthread_mutex_t gate;
    haft_lock *locks;
    _Atomic(haft_fork_hooks *) hooks;
} haft_rank_list;

extern HAFT_HIDDEN haft_rank_list haft_ranks[HAFT_RANK_COUNT];

/* How many threads are waiting for a lock or a gate. */
extern HAFT_HIDDEN _Atomic uint32_t haft_waiting_threads;

#endif
