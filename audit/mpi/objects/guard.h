/* Guards after the blocks of MPI_Alloc_mem. None goes before a block, which would spoil the
 * alignment that the program asked MPI for. */
#ifndef HAFT_AUDIT_MPI_GUARD_H
#define HAFT_AUDIT_MPI_GUARD_H

#include "audit/mpi/objects/ledger.h"

#define AUDIT_GUARD_BYTES 256

/* A block of no bytes has no guard, so that MPI's answer to that request stays what it was. */
void audit_guard_set(const audit_record *block);

/* Reports a damaged guard, once. @p noticed may be NULL. Needs the ledger's lock. */
void audit_guard_check(audit_record *block, const audit_origin *noticed);

/* Memcheck and AddressSanitizer must still see the accesses that they would see without the guard,
 * and without the block's being held back. The first is for a held block; the second undoes that
 * and the guard's own marking, before MPI gets the block back. */
void audit_block_forbid(const audit_record *block);
void audit_block_allow(const audit_record *block);

/* Checks all live blocks, unless MPI has ended and may have taken them along. */
void audit_guards_check_all(void);

#endif
