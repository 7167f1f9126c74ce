/* Scopes: one library's own part of haft, in a process where other libraries use it too. A scope
 * has its own callbacks, hook, memory classes, tables (see haft_table_params.scope) and leak audit.
 * The detail of each finding about them ends with "in scope NAME". */
#ifndef HAFT_SCOPE_H
#define HAFT_SCOPE_H

#include <haft/finalize.h>
#include <haft/finding.h>
#include <haft/trmem.h>

HAFT_BEGIN_DECLS

/** Opens a scope, which counts as a haft_init. @p name has 1 to 63 characters, and is copied. Two
 *  open scopes may share a name, and are still separate. Fails with HAFT_ERR_ARGUMENT,
 *  HAFT_ERR_NO_MEMORY or HAFT_ERR_LIMIT, and then sets *scope to NULL. */
HAFT_API haft_status haft_scope_open(const char *name, haft_scope **scope);

/** haft_mem_class_register, for a name that is the scope's own. */
HAFT_API haft_status haft_scope_class(haft_scope *scope, const char *name, uint32_t flags,
                                      haft_mem_class *mem_class);

/** haft_at_finalize, for a callback that runs when the scope is closed. */
HAFT_API haft_status haft_scope_at_close(haft_scope *scope, haft_finalize_callback *callback,
                                         void *argument, int priority);

/** Until the scope is closed, its findings go to @p hook in place of the process's hook. NULL
 *  removes it. */
HAFT_API void haft_scope_set_hook(haft_scope *scope, haft_finding_hook *hook, void *argument);

/** Runs the scope's callbacks, audits its tables and classes, releases its tables, and calls
 *  haft_finalize. What is persistent stays, and is audited at exit. HAFT_ERR_CALLBACK and
 *  HAFT_ERR_LEAK speak only of this scope, and come after all of that is done. No other thread may
 *  be in a call on the scope or its tables. A closed scope gives HAFT_ERR_NOT_INITIALIZED, here and
 *  above, until its name is opened again. */
HAFT_API haft_status haft_scope_close(haft_scope *scope);

HAFT_END_DECLS

#endif
