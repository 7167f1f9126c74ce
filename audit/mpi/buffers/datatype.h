/* The layouts of the datatypes in use, each decoded once. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_DATATYPE_H
#define HAFT_AUDIT_MPI_BUFFERS_DATATYPE_H

#include "audit/mpi/buffers/decode.h"

/* A null or freed type touches nothing. No lock may be held. */
type_layout datatype_layout(audit_word type);

/* @p type may from now on be the handle of another datatype. */
void datatype_forget(audit_word type);

#endif
