/* The variables of a Fortran main program, which are no leaks. */
#ifndef HAFT_AUDIT_HEAP_FORTRAN_H
#define HAFT_AUDIT_HEAP_FORTRAN_H

#include <stdbool.h>

bool audit_has_fortran_main(void);

#endif
