/* As much of a scope as the folders below runtime/ need: whose a finding is, and who receives it.
 * A scope's record is never freed, so tables, classes and waiting findings may point to it freely.
 * Throughout haft, a NULL scope stands for the process itself. */
#ifndef HAFT_FINDING_SCOPE_H
#define HAFT_FINDING_SCOPE_H

#include <haft/finding.h>

#include <stdatomic.h>

typedef struct haft_hook {
    haft_finding_hook *function;
    void *argument;
} haft_hook;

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

#endif
