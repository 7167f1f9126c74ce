/* The interface's lock, and what exists only while it is open. */
#ifndef HAFT_MPIT_INTERFACE_H
#define HAFT_MPIT_INTERFACE_H

#include <haft/mpit.h>

#include "base/common.h"

typedef enum haft_tool_table {
    HAFT_TOOL_SESSIONS,
    HAFT_TOOL_CVAR_HANDLES,
    HAFT_TOOL_PVAR_HANDLES,
    HAFT_TOOL_TABLE_COUNT,
} haft_tool_table;

typedef struct haft_session {
    struct haft_view *views;
} haft_session;

/* Takes the lock, even if it returns HAFT_ERR_NOT_INITIALIZED because the interface is closed. */
haft_status haft_interface_enter(void);

/* Drops the lock, and returns @p status. */
haft_status haft_interface_leave(haft_status status);

/* The rest need the lock. */
extern HAFT_HIDDEN haft_table *haft_tool_tables[HAFT_TOOL_TABLE_COUNT];

/* Adds the variables of the tables and memory classes that have appeared since the last call. */
haft_status haft_interface_add_new(void);

#endif
