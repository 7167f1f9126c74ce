/* The variables of a Fortran main program, which are no leaks. */
#ifndef HAFT_AUDIT_HEAP_FORTRAN_H
#define HAFT_AUDIT_HEAP_FORTRAN_H

#include "finding/site/site.h"

/* Whether a Fortran main program itself allocated at @p site. If it was optimised, it may have
 * kept the variable in a register, or nowhere after its last use. */
bool audit_is_fortran_mains(const haft_site *site);

#endif
