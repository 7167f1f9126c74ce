/* Pins. Freeing a window or closing a file is collective and has effects, so it cannot wait. Its
 * value is taken straight afterwards by something cheap, which keeps it from the next object. */
#ifndef HAFT_AUDIT_MPI_PIN_H
#define HAFT_AUDIT_MPI_PIN_H

#include "audit/mpi/calls/plan.h"

/* Makes @p call, which frees the object @p value, and stores the pin; 0 if none could be had. */
audit_word audit_free_and_pin(const audit_call *call, audit_kind kind, audit_word value,
                              audit_word *pin);

void audit_unpin(audit_kind kind, audit_word pin);

#endif
