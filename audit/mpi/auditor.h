/* The MPI auditor. docs/auditor.md explains it. Each room uses only those listed before it:
 *
 *   abi/      which MPI this is: its constants, its handles, the functions that the auditor calls
 *   calls/    the table of MPI's functions, a wrapper for each, and whose code called it
 *   objects/  the records of MPI's objects, and the handlers that keep and check them
 *   buffers/  the same for the memory of pending operations, with --buffers
 *
 * The files beside this one join the rooms, and share what is declared here. */
#ifndef HAFT_AUDIT_MPI_AUDITOR_H
#define HAFT_AUDIT_MPI_AUDITOR_H

#include "audit/mpi/calls/call.h"

/* ---- gate.c finds the MPI library, and points its symbols at the wrappers ---- */

/* At the first MPI call, from which on the library is taken to stay. Returns whether every way into
 * it leads through a wrapper. */
bool audit_gate_enter(void);

/* While MPI is open its library is kept loaded, even if the plugin that brought it goes. */
void audit_gate_keep_library(bool keep);

/* ---- binding.c chooses each symbol's handler, at its first call ---- */

audit_handler audit_bind_and_call;

/* heap_calls.c, where it is linked in: puts a handler around @p handler, or returns that. */
__attribute__((weak, visibility("hidden"))) audit_handler *audit_heap_wrap(audit_entry *entry,
                                                                           audit_handler *handler);

/* ---- lifecycle.c: the auditor's start and end, and MPI's ---- */

/* At the first MPI call. Returns false, having recorded why, if this process cannot be audited. */
bool audit_start(void);

audit_handler audit_handle_init, audit_handle_finalize, audit_handle_abort;
audit_handler audit_handle_open_session, audit_handle_close_session, audit_handle_open_tool;
audit_handler audit_handle_bind_to_threads;
audit_handler audit_observe_end; /* MPI_Finalize and MPI_Abort, under haft record */

/* ---- late.c: calls after MPI_Finalize ---- */

/* The handler for an entry that is being bound to @p handler. */
audit_handler *audit_late_wrap(audit_entry *entry, audit_handler *handler);

/* MPI_Finalize, called at @p site, has returned. */
void audit_late_begin(haft_site_id site);

/* ---- unknown.c: functions that have no row ---- */

/* Points those of @p module at wrappers, unless that has been done. An extension of MPI may come
 * in a library of its own, and look inside handles from there. For audit_find_module. */
bool audit_wrap_unknown_functions(const audit_elf *module, void *unused);

/* At the auditor's start: gives up proxies if one could reach MPI without being swapped. */
void audit_check_for_bypass(void);

#endif
