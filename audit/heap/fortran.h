/* The variables of a Fortran main program last until the process ends, so what they hold is no
 * leak. gfortran keeps them on the stack, where they are gone by the time of the leak check. */
#ifndef HAFT_AUDIT_HEAP_FORTRAN_H
#define HAFT_AUDIT_HEAP_FORTRAN_H

#include "finding/leaks.h"

/* Removes the blocks that an optimised main program may have held in registers, and notes that. */
void audit_drop_main_variables(haft_leaks *unreachable);

#endif
