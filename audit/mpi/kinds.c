/* The table of kinds. It is filled in at run time, as Open MPI's constants are known only then. */
#include "audit/mpi/kinds.h"

#include "finding/site/name.h"

/* An MPI 3 library has no such objects, so its rows are never used. */
#if MPI_VERSION < 4
#define MPI_SESSION_NULL NULL
#define MPI_ERR_SESSION MPI_ERR_ARG
#endif

/* MPICH has 2,046 context ids for communicators, windows and files together. */
#define CONTEXT_WINDOW 64
#define CONTEXT_CROWD 128
/* MPICH has room for 262,144 requests. */
#define REQUEST_CROWD 100000
/* See audit_window_note_datatype. */
#define TYPE_WINDOW 64
#define CROWD 1000
#define WINDOW 256

audit_kind_row audit_kinds[AUDIT_KIND_COUNT];

#define HANDLES(null_value, constant_value) \
    .null = (audit_word)(null_value), .constant = (audit_word)(constant_value)
#define HANDLE(null_value) HANDLES(null_value, null_value)

bool audit_kinds_start(void)
{
    /* clang-format off */
    const audit_kind_row rows[AUDIT_KIND_COUNT] = {
        [AUDIT_COMM] = {"comm", HANDLE(MPI_COMM_NULL), .error_class = MPI_ERR_COMM,
                        .crowd = CONTEXT_CROWD, .window = CONTEXT_WINDOW},
        [AUDIT_DATATYPE] = {"datatype", HANDLE(MPI_DATATYPE_NULL),
                            .error_class = MPI_ERR_TYPE, .crowd = CROWD, .window = TYPE_WINDOW},
        [AUDIT_INFO] = {"info", HANDLE(MPI_INFO_NULL), .outlives_finalize = true,
                        .error_class = MPI_ERR_INFO, .crowd = CROWD, .window = WINDOW},
        [AUDIT_OP] = {"op", HANDLE(MPI_OP_NULL), .error_class = MPI_ERR_OP,
                      .crowd = CROWD, .window = WINDOW},
        [AUDIT_KEYVAL] = {"keyval", HANDLE((uint32_t)MPI_KEYVAL_INVALID),
                          .error_class = MPI_ERR_KEYVAL, .crowd = CROWD, .window = WINDOW},
        [AUDIT_ERRHANDLER] = {"errhandler", HANDLE(MPI_ERRHANDLER_NULL),
                              .error_class = MPI_ERR_ARG, .crowd = CROWD, .window = WINDOW},
        [AUDIT_MEMORY] = {"memory", HANDLE(NULL), .error_class = MPI_ERR_BASE,
                          .crowd = 1, .window = WINDOW},
        [AUDIT_WIN] = {"win", HANDLE(MPI_WIN_NULL), .error_class = MPI_ERR_WIN,
                       .crowd = CONTEXT_CROWD, .disposal = AUDIT_PIN, .window = 16},
        [AUDIT_FILE] = {"file", HANDLE(MPI_FILE_NULL), .error_class = MPI_ERR_FILE,
                        .crowd = CONTEXT_CROWD, .disposal = AUDIT_PIN, .window = CONTEXT_WINDOW},
        [AUDIT_SESSION] = {"session", HANDLE(MPI_SESSION_NULL),
                           .outlives_finalize = true, .error_class = MPI_ERR_SESSION,
                           .crowd = CROWD, .disposal = AUDIT_RELEASE, .window = WINDOW},
        [AUDIT_EVENT] = {"event-registration", HANDLE(NULL), .outlives_finalize = true,
                         .error_class = MPI_T_ERR_INVALID_HANDLE, .crowd = CROWD,
                         .disposal = AUDIT_RELEASE, .window = WINDOW},

        [AUDIT_REQUEST] = {"request", HANDLE(MPI_REQUEST_NULL),
                           .error_class = MPI_ERR_REQUEST, .crowd = REQUEST_CROWD},
        [AUDIT_MESSAGE] = {"message", HANDLES(MPI_MESSAGE_NULL, MPI_MESSAGE_NO_PROC),
                           .error_class = MPI_ERR_REQUEST, .crowd = REQUEST_CROWD},
        [AUDIT_GROUP] = {"group", HANDLES(MPI_GROUP_NULL, MPI_GROUP_EMPTY),
                         .error_class = MPI_ERR_GROUP, .crowd = REQUEST_CROWD},
        [AUDIT_PVAR_SESSION] = {"pvar-session", HANDLE(NULL), .outlives_finalize = true,
                                .error_class = MPI_T_ERR_INVALID_SESSION, .crowd = CROWD},
        [AUDIT_PVAR_HANDLE] = {"pvar-handle", HANDLE(NULL), .outlives_finalize = true,
                               .error_class = MPI_T_ERR_INVALID_HANDLE, .crowd = CROWD},
        [AUDIT_CVAR_HANDLE] = {"cvar-handle", HANDLE(NULL), .outlives_finalize = true,
                               .error_class = MPI_T_ERR_INVALID_HANDLE, .crowd = CROWD},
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
