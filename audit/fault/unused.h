/* Whether a load may have gone unused, as the instructions after it show. Compilers load more than
 * the source reads: both values of a choice, and a whole vector of which they keep some lanes. */
#ifndef HAFT_AUDIT_FAULT_UNUSED_H
#define HAFT_AUDIT_FAULT_UNUSED_H

#include "audit/fault/x86.h"

/* Both take a @p load that has been read whole, and go on from it up to a branch or @p end. An
 * instruction that begins before @p end must be readable. */

typedef enum audit_fate {
    AUDIT_FATE_USED, /* it is stored, or passed on in a call */
    AUDIT_FATE_OPEN,
    AUDIT_FATE_SPECULATIVE, /* a condition that does not depend on it decides whether it is used */
} audit_fate;

audit_fate audit_fate_of(const x86_instruction *load, const uint8_t *end);

/* Whether its lanes are rearranged, which may drop some. */
bool audit_load_is_shuffled(const x86_instruction *load, const uint8_t *end);

#endif
