/* Hardware watchpoints, which see single bytes where pages are too coarse. The processor has four,
 * and they hold in every thread. Many more watches may be added: they take turns.
 *
 * While any watchpoint is set, the processor copies and clears memory up to forty times slower.
 * So they are set only for the first fifth of a second of computing, or less if that is slowed, and
 * after that in short seasons that take 3% of the time. Seasons go by the clock, so that all ranks
 * are slow together. After a season, watches without a lead stay set until they are seen to have
 * wasted 6 ms.
 *
 * Where the system has no watchpoints, the first watch records a gap, and none is ever hit. */
#ifndef HAFT_AUDIT_FAULT_WATCH_H
#define HAFT_AUDIT_FAULT_WATCH_H

#include "audit/fault/interrupted.h"

typedef struct audit_watch audit_watch;

/* Is called as a claimant is (signals.h), just after the access. The thread held no lock of haft's,
 * and the watch cannot be removed meanwhile. It may report, but must not add or remove watches.
 * Returns whether to go on watching. The kernel's accesses are never seen. */
typedef bool audit_watch_handler(const audit_watch *watch, const audit_signal *signal);

struct audit_watch {
    const char *start; /* a multiple of `length` */
    uint8_t length;    /* 1, 2, 4 or 8 */
    bool only_stores;
    /* For this many turns, of 2 ms each, it goes before those with less. One with a lead is set at
     * once, in or out of season, so add few. Of those with none, the newest goes first. */
    uint8_t lead;
    audit_watch_handler *handler;
    /* Optional: chooses `start` and `length` anew for each turn. Such a watch begins last. */
    void (*move)(audit_watch *watch);
    /* Optional: a string instruction traps at each byte, so once one hits, only this one is kept.
     */
    const char *main_byte;
    void *context;
};

/* Whether this process checks anything that may add watches. */
bool audit_watches_are_expected(void);

/* 0 stands for none. */
typedef uint32_t audit_watch_id;

/* Returns 0 if there is no room, which is for 448, or if there are no watchpoints. This and the
 * next keep errno, and take a lock of HAFT_RANK_TABLE. */
audit_watch_id audit_watch_add(const audit_watch *watch);

/* Its handler is not called after this. Every watch is removed once, also one that its handler has
 * ended. In a forked child all have ended. */
void audit_watch_remove(audit_watch_id id);

/* Says that the program has begun something new, after a set-up that may have used up the first
 * fifth of a second. The watches without a lead get a little more time. It takes that lock too. */
void audit_watch_prolong(void);

/* Whether it is a season now. It takes a few nanoseconds. */
bool audit_watch_in_season(void);

/* False once watches with a lead have used up their allowance of the program's time. */
bool audit_watch_leads_are_cheap(void);

/* For a handler: the stack of the access, with Python's frames. */
haft_site_id audit_watch_site(const audit_signal *signal);

#endif
