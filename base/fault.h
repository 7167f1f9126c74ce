/* Fault injection: HAFT_FAIL_AT and HAFT_FAIL_RATE. */
#ifndef HAFT_BASE_FAULT_H
#define HAFT_BASE_FAULT_H

#include <stdbool.h>

bool haft_faults_wanted(void);

/* Counts one request for memory, and says whether it must fail. If so, errno is ENOMEM. */
bool haft_fault_strikes(void);

#endif
