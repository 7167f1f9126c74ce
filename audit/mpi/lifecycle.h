/* The auditor's start and end. */
#ifndef HAFT_AUDIT_MPI_LIFECYCLE_H
#define HAFT_AUDIT_MPI_LIFECYCLE_H

#include <stdbool.h>

/* At the first MPI call. Returns false, having said why, if this process cannot be audited. */
bool audit_start(void);

/* At exit, after every destructor. */
void audit_end(int status);

#endif
