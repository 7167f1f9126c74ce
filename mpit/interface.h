/* The interface's lock, and what exists only while it is open. */
#ifndef HAFT_MPIT_INTERFACE_H
#define HAFT_MPIT_INTERFACE_H

#include "base/common.h"
#include "mpit/view.h"

typedef enum haft_tool_table {
    HAFT_TOOL_SESSIONS,
    HAFT_TOOL_CVAR_HANDLES,
    HAFT_TOOL_PVAR_HANDLES,
    HAFT_TOOL_TABLE_COUNT,
} haft_tool_table;

typedef struct haft_session {
    struct haft_view *views;
} haft_session;

/* Takes the lock, even if it fails: for a closed interface. */
haft_status haft_interface_enter(void);
void haft_interface_leave(const haft_status *entered);

/* Holds the lock until the calling function returns, which it does at once if the interface is
 * closed or else the arguments are invalid. */
#define HAFT_INTERFACE_ENTER(arguments_are_valid)                              \
    __attribute__((cleanup(haft_interface_leave))) const haft_status entered = \
        haft_interface_enter();                                                \
    HAFT_TRY(entered);                                                         \
    HAFT_TRY((arguments_are_valid) ? HAFT_OK : HAFT_ERR_ARGUMENT)

/* The rest need the lock. */
extern HAFT_HIDDEN haft_table *haft_tool_tables[HAFT_TOOL_TABLE_COUNT];

/* Adds the variables of the tables and memory classes that have appeared since the last call. */
haft_status haft_interface_add_new(void);

/* own.c: the providers of haft's options, of a memory class, and of the tables of one name. The
 * argument of the last two is the number of the class or of the name. */
haft_mpit_provider haft_own_options, haft_own_class, haft_own_table;

#endif
