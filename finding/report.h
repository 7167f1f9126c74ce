/* The one way out for a finding: saved, passed to the hook, printed, and perhaps fatal. */
#ifndef HAFT_FINDING_REPORT_H
#define HAFT_FINDING_REPORT_H

#include <haft/finding.h>

#include "base/launcher.h"
#include "finding/record/store.h"

#define HAFT_DETAIL_LIMIT 256

typedef struct haft_hook {
    haft_finding_hook *function;
    void *argument;
} haft_hook;

/* As much of a scope as the folders below runtime/ need: whose a finding is, and who receives it.
 * A scope's record is never freed, so tables, classes and waiting findings may point to it freely.
 * Throughout haft, a NULL scope stands for the process itself. */
struct haft_scope {
    const char *name; /* a stored name */
    haft_hook hook;   /* private to report.c */
    _Atomic enum {
        HAFT_SCOPE_CLOSED,
        HAFT_SCOPE_OPEN,
        HAFT_SCOPE_RUNNING_CALLBACKS,
        HAFT_SCOPE_TEARING_DOWN,
    } stage;
};

/* Whether tables, classes and callbacks may be added to @p scope. */
static inline bool haft_scope_is_open(const haft_scope *scope)
{
    const int stage = (int)atomic_load(&scope->stage);
    return stage == HAFT_SCOPE_OPEN || stage == HAFT_SCOPE_RUNNING_CALLBACKS;
}

/* Reports a misuse; a repeat of its problem, kind and first site is counted, not printed. The
 * caller may hold locks, in which case delivery waits for its last unlock: so `problem`, `kind`
 * and the clues' strings must be literals or stored names. `detail` and the clues are copied.
 * Keeps errno. */
void haft_report_in(const haft_scope *scope, const haft_finding *finding);

/* One clue, for HAFT_CLUES. If its site is not known, haft_report_misuse leaves it out. */
static inline haft_clue haft_clue_at(const char *role, haft_site_id site)
{
    return (haft_clue){.role = role, .site = site ? haft_site_get(site) : NULL};
}

#define HAFT_MISUSE_CLUES 4
#define HAFT_CLUES(...) ((const haft_clue[HAFT_MISUSE_CLUES]){__VA_ARGS__})

/* The short way to call haft_report_in. The last arguments make the finding's detail. */
__attribute__((format(printf, 5, 6), cold)) void
haft_report_misuse(const haft_scope *scope, const char *problem, const char *kind,
                   const haft_clue clues[static HAFT_MISUSE_CLUES], const char *format, ...);

/* Reports one group of an audit, with no lock held. It is never taken for a repeat, and does not
 * end the process: haft_report_end does, so that the whole audit is seen first. Returns
 * false if the hook or HAFT_PRINT wanted it kept off the terminal. */
bool haft_report_group(const haft_scope *scope, const haft_finding *finding, bool print);

/* Ends an audit: prints @p summary unless it is NULL, and applies HAFT_ON_ERROR if @p fatal. */
void haft_report_end(const char *summary, bool fatal);

void haft_set_hook(haft_scope *scope, haft_hook hook);

/* Prints how often each misuse was repeated, and forgets them. */
void haft_report_repeats(void);

/* Fixes the options and reports bad settings, once. Each first allocation calls it. */
void haft_start(void);
bool haft_started(void);

#endif
