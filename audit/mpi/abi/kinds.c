/* The table of kinds. It is filled in at run time, from the ABI's description. */
#include "audit/mpi/abi/kinds.h"

#include "finding/site/intern.h"

/* MPICH has 2,046 context ids for communicators, windows and files together. */
#define CONTEXT_QUARANTINE 64
#define MANY_CONTEXTS 128
/* MPICH has room for 262,144 requests. */
#define MANY_REQUESTS 100000
/* See audit_quarantine_note_slot. */
#define TYPE_QUARANTINE 64
#define MANY 1000
#define QUARANTINE 256

audit_kind_row audit_kinds[AUDIT_KIND_COUNT];

#define HANDLES(null_value, constant_value) \
    .null = (audit_word)(null_value), .constant = (audit_word)(constant_value)
#define HANDLE(null_value) HANDLES(null_value, null_value)

bool audit_kinds_start(void)
{
    /* clang-format off */
    const audit_kind_row rows[AUDIT_KIND_COUNT] = {
        [AUDIT_COMM] = {"comm", HANDLE(audit_abi.COMM_NULL), .error_class = audit_abi.ERR_COMM,
                        .many = MANY_CONTEXTS, .quarantine = CONTEXT_QUARANTINE},
        [AUDIT_DATATYPE] = {"datatype", HANDLE(audit_abi.DATATYPE_NULL),
                            .error_class = audit_abi.ERR_TYPE, .many = MANY, .quarantine = TYPE_QUARANTINE},
        [AUDIT_INFO] = {"info", HANDLE(audit_abi.INFO_NULL), .outlives_finalize = true,
                        .error_class = audit_abi.ERR_INFO, .many = MANY, .quarantine = QUARANTINE},
        [AUDIT_OP] = {"op", HANDLE(audit_abi.OP_NULL), .error_class = audit_abi.ERR_OP,
                      .many = MANY, .quarantine = QUARANTINE},
        [AUDIT_KEYVAL] = {"keyval", HANDLE(audit_abi.KEYVAL_INVALID),
                          .error_class = audit_abi.ERR_KEYVAL, .many = MANY, .quarantine = QUARANTINE},
        [AUDIT_ERRHANDLER] = {"errhandler", HANDLE(audit_abi.ERRHANDLER_NULL),
                              .error_class = audit_abi.ERR_ARG, .many = MANY, .quarantine = QUARANTINE},
        [AUDIT_MEMORY] = {"memory", HANDLE(0), .error_class = audit_abi.ERR_BASE,
                          .many = 1, .quarantine = QUARANTINE},
        [AUDIT_WIN] = {"win", HANDLE(audit_abi.WIN_NULL), .error_class = audit_abi.ERR_WIN,
                       .many = MANY_CONTEXTS, .disposal = AUDIT_PIN, .quarantine = 16},
        [AUDIT_FILE] = {"file", HANDLE(audit_abi.FILE_NULL), .error_class = audit_abi.ERR_FILE,
                        .many = MANY_CONTEXTS, .disposal = AUDIT_PIN, .quarantine = CONTEXT_QUARANTINE},
        [AUDIT_SESSION] = {"session", HANDLE(audit_abi.SESSION_NULL),
                           .outlives_finalize = true, .error_class = audit_abi.ERR_SESSION,
                           .many = MANY, .disposal = AUDIT_RELEASE, .quarantine = QUARANTINE},
        [AUDIT_EVENT] = {"event-registration", HANDLE(0), .outlives_finalize = true,
                         .error_class = audit_abi.T_ERR_INVALID_HANDLE, .many = MANY,
                         .disposal = AUDIT_RELEASE, .quarantine = QUARANTINE},

        [AUDIT_REQUEST] = {"request", HANDLE(audit_abi.REQUEST_NULL),
                           .error_class = audit_abi.ERR_REQUEST, .many = MANY_REQUESTS},
        [AUDIT_MESSAGE] = {"message", HANDLES(audit_abi.MESSAGE_NULL, audit_abi.MESSAGE_NO_PROC),
                           .error_class = audit_abi.ERR_REQUEST, .many = MANY_REQUESTS},
        [AUDIT_GROUP] = {"group", HANDLES(audit_abi.GROUP_NULL, audit_abi.GROUP_EMPTY),
                         .error_class = audit_abi.ERR_GROUP, .many = MANY_REQUESTS},
        [AUDIT_PVAR_SESSION] = {"pvar-session", HANDLE(0), .outlives_finalize = true,
                                .error_class = audit_abi.T_ERR_INVALID_SESSION, .many = MANY},
        [AUDIT_PVAR_HANDLE] = {"pvar-handle", HANDLE(0), .outlives_finalize = true,
                               .error_class = audit_abi.T_ERR_INVALID_HANDLE, .many = MANY},
        [AUDIT_CVAR_HANDLE] = {"cvar-handle", HANDLE(0), .outlives_finalize = true,
                               .error_class = audit_abi.T_ERR_INVALID_HANDLE, .many = MANY},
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
