/* Which keyvals are set on each object. A held-back object's delete callbacks must still run in
 * the program's free, so the auditor deletes its attributes there; and a freed keyval stays valid
 * for as long as an attribute has it. */
#ifndef HAFT_AUDIT_MPI_ATTRIBUTES_H
#define HAFT_AUDIT_MPI_ATTRIBUTES_H

#include "audit/mpi/objects/ledger.h"

/* Has MPI delete the attributes of a communicator or datatype, newest first as its free would.
 * Stops at a callback that fails, and returns its code. The caller holds no lock. */
int audit_attributes_delete(audit_record *object);

/* MPI has freed the object. Keyvals that this releases may push others onto @p evicted. Needs the
 * ledger's lock. */
void audit_attributes_forget(audit_record *object, audit_record **evicted);

#endif
