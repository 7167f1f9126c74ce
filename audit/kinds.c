/* The table of kinds. It is filled in at run time, as Open MPI's constants are known only then. */
#include "audit/kinds.h"

#include "finding/name.h"

/* An MPI 3 library has no such objects, so its rows are never used. */
#if MPI_VERSION < 4
#define MPI_Session void *
#define MPI_SESSION_NULL NULL
#define MPI_ERR_SESSION MPI_ERR_ARG
#endif

/* MPICH has 2,046 context ids for communicators, windows and files together. */
#define CONTEXT_WINDOW 64
#define CONTEXT_CROWD 128
/* MPICH has room for 262,144 requests. */
#define REQUEST_CROWD 100000
/* See audit_window_note_datatype. */
#define TYPE_WINDOW 256
#define CROWD 1000
#define WINDOW 1024

audit_kind_row audit_kinds[AUDIT_KIND_COUNT];

#define HANDLE(type, null_value, constant_value)                             \
    .narrow = sizeof(type) == sizeof(int), .null = (audit_word)(null_value), \
    .constant = (audit_word)(constant_value)
#define PLAIN(type, null_value) HANDLE(type, null_value, null_value)

bool audit_kinds_start(void)
{
    /* NOLINTBEGIN(bugprone-sizeof-expression): the size of a handle that is a pointer is meant */
    /* clang-format off */
    const audit_kind_row rows[AUDIT_KIND_COUNT] = {
        [AUDIT_COMM] = {"comm", PLAIN(MPI_Comm, MPI_COMM_NULL), .error_class = MPI_ERR_COMM,
                        .crowd = CONTEXT_CROWD, .window = CONTEXT_WINDOW},
        [AUDIT_DATATYPE] = {"datatype", PLAIN(MPI_Datatype, MPI_DATATYPE_NULL),
                            .error_class = MPI_ERR_TYPE, .crowd = CROWD, .window = TYPE_WINDOW},
        [AUDIT_INFO] = {"info", PLAIN(MPI_Info, MPI_INFO_NULL), .outlives_finalize = true,
                        .error_class = MPI_ERR_INFO, .crowd = CROWD, .window = WINDOW},
        [AUDIT_OP] = {"op", PLAIN(MPI_Op, MPI_OP_NULL), .error_class = MPI_ERR_OP,
                      .crowd = CROWD, .window = WINDOW},
        [AUDIT_KEYVAL] = {"keyval", PLAIN(int, (uint32_t)MPI_KEYVAL_INVALID),
                          .error_class = MPI_ERR_KEYVAL, .crowd = CROWD, .window = WINDOW},
        [AUDIT_ERRHANDLER] = {"errhandler", PLAIN(MPI_Errhandler, MPI_ERRHANDLER_NULL),
                              .error_class = MPI_ERR_ARG, .crowd = CROWD, .window = WINDOW},
        [AUDIT_MEMORY] = {"memory", PLAIN(void *, NULL), .error_class = MPI_ERR_BASE,
                          .crowd = 1, .window = WINDOW},
        [AUDIT_WIN] = {"win", PLAIN(MPI_Win, MPI_WIN_NULL), .error_class = MPI_ERR_WIN,
                       .crowd = CONTEXT_CROWD, .disposal = AUDIT_PIN, .window = 16},
        [AUDIT_FILE] = {"file", PLAIN(MPI_File, MPI_FILE_NULL), .error_class = MPI_ERR_FILE,
                        .crowd = CONTEXT_CROWD, .disposal = AUDIT_PIN, .window = CONTEXT_WINDOW},
        [AUDIT_SESSION] = {"session", PLAIN(MPI_Session, MPI_SESSION_NULL),
                           .outlives_finalize = true, .error_class = MPI_ERR_SESSION,
                           .crowd = CROWD, .disposal = AUDIT_RELEASE, .window = WINDOW},
        [AUDIT_EVENT] = {"event-registration", PLAIN(void *, NULL), .outlives_finalize = true,
                         .error_class = MPI_T_ERR_INVALID_HANDLE, .crowd = CROWD,
                         .disposal = AUDIT_RELEASE, .window = WINDOW},

        [AUDIT_REQUEST] = {"request", PLAIN(MPI_Request, MPI_REQUEST_NULL),
                           .error_class = MPI_ERR_REQUEST, .crowd = REQUEST_CROWD,
                           .table_kind = 12},
        [AUDIT_MESSAGE] = {"message", HANDLE(MPI_Message, MPI_MESSAGE_NULL, MPI_MESSAGE_NO_PROC),
                           .error_class = MPI_ERR_REQUEST, .crowd = REQUEST_CROWD,
                           .table_kind = 13},
        [AUDIT_GROUP] = {"group", HANDLE(MPI_Group, MPI_GROUP_NULL, MPI_GROUP_EMPTY),
                         .error_class = MPI_ERR_GROUP, .crowd = REQUEST_CROWD, .table_kind = 14},
        [AUDIT_PVAR_SESSION] = {"pvar-session", PLAIN(void *, NULL), .outlives_finalize = true,
                                .error_class = MPI_T_ERR_INVALID_SESSION, .crowd = CROWD,
                                .table_kind = 1},
        [AUDIT_PVAR_HANDLE] = {"pvar-handle", PLAIN(void *, NULL), .outlives_finalize = true,
                               .error_class = MPI_T_ERR_INVALID_HANDLE, .crowd = CROWD,
                               .table_kind = 2},
        [AUDIT_CVAR_HANDLE] = {"cvar-handle", PLAIN(void *, NULL), .outlives_finalize = true,
                               .error_class = MPI_T_ERR_INVALID_HANDLE, .crowd = CROWD,
                               .table_kind = 3},
    };
    /* clang-format on */
    /* NOLINTEND(bugprone-sizeof-expression) */
    for (audit_kind kind = 0; kind < AUDIT_KIND_COUNT; kind++) {
        audit_kinds[kind] = rows[kind];
        audit_kinds[kind].name = haft_name_keep(rows[kind].name);
        if (!audit_kinds[kind].name)
            return false;
    }
    return true;
}
