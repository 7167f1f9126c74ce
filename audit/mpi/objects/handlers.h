/* What is done around a call. The first ones follow from a row's parameters; calls.def names the
 * others without their prefix. */
#ifndef HAFT_AUDIT_MPI_HANDLERS_H
#define HAFT_AUDIT_MPI_HANDLERS_H

#include "audit/mpi/objects/origin.h"

audit_handler audit_handle_use;       /* uses.c: only takes handles */
audit_handler audit_handle_create;    /* creation.c: has results */
audit_handler audit_handle_free;      /* freeing.c: frees one of a ledger's objects */
audit_handler audit_handle_file_data; /* weight.c: takes a file and datatypes */

/* quick.c: the handler compiled for this row alone, or NULL. */
audit_handler *audit_quick_handler(audit_row row);

/* completion.c: for a call that may free objects that have proxies. */
audit_handler *audit_update_handler(const audit_plan *plan);

/* creation.c: records the results of a call that succeeded. @p origin is NULL for MPI's own. */
void audit_record_results(audit_call *call, audit_origin *origin);

/* creation.c */
audit_handler audit_handle_allocate, audit_handle_decode, audit_handle_with_destructor;

/* completion.c */
audit_handler audit_handle_generalize, audit_handle_complete, audit_handle_watch;

/* attributes.c */
audit_handler audit_handle_attach, audit_handle_detach, audit_handle_duplicate;

/* freeing.c */
audit_handler audit_handle_disconnect, audit_handle_attach_buffer;

/* fortran.c */
audit_handler audit_handle_to_fortran, audit_handle_from_fortran;
audit_handler audit_handle_by_family, audit_handle_return_errhandler;

/* lifecycle.c */
audit_handler audit_handle_init, audit_handle_finalize, audit_handle_abort;
audit_handler audit_handle_open_session, audit_handle_close_session, audit_handle_open_tool;
audit_handler audit_handle_bind_to_threads;

#endif
