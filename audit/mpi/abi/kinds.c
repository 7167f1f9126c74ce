/* The table of kinds. It is filled in at run time, from the ABI's description. */
#include "audit/mpi/abi/kinds.h"

#include "finding/site/intern.h"

/* MPICH has 2,046 context ids for communicators, windows and files together. */
#define MANY_CONTEXTS 128
/* MPICH has room for 262,144 requests. */
#define MANY_REQUESTS 100000
#define MANY 1000

audit_kind_row audit_kinds[AUDIT_KIND_COUNT];

bool audit_kinds_start(void)
{
    const audit_abi_description *abi = &audit_abi;
    /* clang-format off */
    const audit_kind_row rows[AUDIT_KIND_COUNT] = {
        [AUDIT_COMM]         = {"comm",       abi->COMM_NULL,       abi->ERR_COMM,    MANY_CONTEXTS, 64},
        [AUDIT_DATATYPE]     = {"datatype",   abi->DATATYPE_NULL,   abi->ERR_TYPE,    MANY, 64},
        [AUDIT_INFO]         = {"info",       abi->INFO_NULL,       abi->ERR_INFO,    MANY, 256},
        [AUDIT_OP]           = {"op",         abi->OP_NULL,         abi->ERR_OP,      MANY, 256},
        [AUDIT_KEYVAL]       = {"keyval",     abi->KEYVAL_INVALID,  abi->ERR_KEYVAL,  MANY, 256},
        [AUDIT_ERRHANDLER]   = {"errhandler", abi->ERRHANDLER_NULL, abi->ERR_ARG,     MANY, 256},
        [AUDIT_MEMORY]       = {"memory",     0,                    abi->ERR_BASE,    1,    256},
        [AUDIT_WIN]          = {"win",        abi->WIN_NULL,        abi->ERR_WIN,     MANY_CONTEXTS, 16},
        [AUDIT_FILE]         = {"file",       abi->FILE_NULL,       abi->ERR_FILE,    MANY_CONTEXTS, 64},
        [AUDIT_SESSION]      = {"session",    abi->SESSION_NULL,    abi->ERR_SESSION, MANY, 256},
        [AUDIT_EVENT]        = {"event-registration", 0, abi->T_ERR_INVALID_HANDLE,   MANY, 256},
        [AUDIT_REQUEST]      = {"request",    abi->REQUEST_NULL,    abi->ERR_REQUEST, MANY_REQUESTS, 0},
        [AUDIT_MESSAGE]      = {"message",    abi->MESSAGE_NULL,    abi->ERR_REQUEST, MANY_REQUESTS, 0},
        [AUDIT_GROUP]        = {"group",      abi->GROUP_NULL,      abi->ERR_GROUP,   MANY_REQUESTS, 0},
        [AUDIT_PVAR_SESSION] = {"pvar-session", 0, abi->T_ERR_INVALID_SESSION, MANY, 0},
        [AUDIT_PVAR_HANDLE]  = {"pvar-handle",  0, abi->T_ERR_INVALID_HANDLE,  MANY, 0},
        [AUDIT_CVAR_HANDLE]  = {"cvar-handle",  0, abi->T_ERR_INVALID_HANDLE,  MANY, 0},
    };
    /* clang-format on */
    for (audit_kind kind = 0; kind < AUDIT_KIND_COUNT; kind++) {
        audit_kinds[kind] = rows[kind];
        audit_kinds[kind].name = haft_name_keep(rows[kind].name);
        if (!audit_kinds[kind].name)
            return false;
    }
    return true;
}
