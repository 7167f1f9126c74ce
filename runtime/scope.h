/* What the process's own teardown needs of the scopes. */
#ifndef HAFT_RUNTIME_SCOPE_H
#define HAFT_RUNTIME_SCOPE_H

#include "trmem/classes.h"

/* Audits what no close has: what is persistent, or was allocated in a class of a closed scope. */
void haft_scopes_audit_rest(haft_lifetime lifetime);

#endif
