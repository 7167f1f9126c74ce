/* What the program wants done about the signals of a crash. The kernel has haft's handler for them,
 * and the program's actions are kept here, where sigaction, signal and their relatives find them.
 */
#ifndef HAFT_AUDIT_FAULT_ACTIONS_H
#define HAFT_AUDIT_FAULT_ACTIONS_H

#include "audit/fault/masks.h"

typedef void audit_handler(int number, siginfo_t *info, void *context);

typedef struct audit_action {
    audit_handler *handler; /* or SIG_DFL or SIG_IGN */
    audit_mask mask;
    unsigned flags;
} audit_action;

static inline bool audit_action_is(audit_action action, void (*special)(int))
{
    return (uintptr_t)action.handler == (uintptr_t)special;
}

/* Installs @p first for the signals of a crash. It runs on the signal stack, with all blocked. */
void audit_actions_start(audit_handler *first);

/* sigaction, as the program gets it. */
int audit_action_change(int number, const struct sigaction *given, struct sigaction *old);

/* The program's action for a signal that is being delivered. SA_RESETHAND takes its effect. */
audit_action audit_action_take(int number);

/* A program that is started by exec inherits which signals are blocked or ignored. So the kernel is
 * told the truth for the length of a block that begins with this declaration. */
#define AUDIT_HAND_DOWN_SIGNALS                               \
    __attribute__((cleanup(audit_signals_take_back), unused)) \
    const audit_inheritance inheritance = audit_signals_hand_down()

typedef struct audit_inheritance {
    audit_mask mask, ignored;
    bool changed_mask;
} audit_inheritance;

audit_inheritance audit_signals_hand_down(void);
void audit_signals_take_back(const audit_inheritance *undo);

#endif
