/* Guesses from folders and file names whose code took a block. The guess only decides where guard
 * pages and watchpoints are spent: mistakes are likelier in the user's code than in the system's
 * tools and libraries, in MPI, or in an interpreter. */
#ifndef HAFT_AUDIT_FAULT_OWN_CODE_H
#define HAFT_AUDIT_FAULT_OWN_CODE_H

#include "finding/site/site.h"

typedef enum audit_taker {
    AUDIT_TAKER_OTHER,
    AUDIT_TAKER_OWN_CODE,   /* the user's compiled code */
    AUDIT_TAKER_OWN_SCRIPT, /* perhaps through a library such as NumPy */
} audit_taker;

/* Compiled code counts only within the innermost @p depth frames of @p site. Takes no lock. */
audit_taker audit_taker_at(haft_site_id site, uint32_t depth);

/* Whether any compiled code of the user's has been loaded. */
bool audit_has_own_code(void);

#endif
