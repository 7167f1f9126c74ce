/* The Python line behind a call from mpi4py, whose native stack shows only the interpreter. */
#ifndef HAFT_AUDIT_PYTHON_H
#define HAFT_AUDIT_PYTHON_H

#include "finding/site/site.h"

/* Sets the file, function and line of @p call, as stored names. Returns false if this thread is
 * running no Python code. Takes the interpreter's lock, so the caller must hold none of haft's. */
bool audit_python_line(haft_call *call);

#endif
