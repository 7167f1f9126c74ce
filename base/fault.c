/* Decides which requests for memory fail under HAFT_FAIL_AT and HAFT_FAIL_RATE. Whether a
 * request fails depends only on its number and the options, so a run can be repeated. */
#include "base/fault.h"

#include "base/common.h"
#include "base/options.h"

#include <errno.h>

static _Atomic uint64_t requests;
static _Atomic uint64_t counted_since; /* how often the options had been set by then */

bool haft_faults_wanted(void)
{
    return haft_option_value(HAFT_OPTION_FAIL_AT) || haft_option_value(HAFT_OPTION_FAIL_RATE);
}

bool haft_fault_strikes(void)
{
    if (haft_likely(!haft_faults_wanted()))
        return false;

    const uint64_t settings = haft_option_times_set(HAFT_OPTION_FAIL_AT) +
                              haft_option_times_set(HAFT_OPTION_FAIL_RATE) +
                              haft_option_times_set(HAFT_OPTION_FAIL_SEED);
    if (atomic_exchange(&counted_since, settings) != settings)
        atomic_store(&requests, 0);

    const uint64_t number = atomic_fetch_add(&requests, 1) + 1;
    const uint64_t draw = haft_mix(haft_mix(haft_option_value(HAFT_OPTION_FAIL_SEED)) + number);
    if (number != haft_option_value(HAFT_OPTION_FAIL_AT) &&
        draw % HAFT_RATE_ONE >= haft_option_value(HAFT_OPTION_FAIL_RATE))
        return false;
    errno = ENOMEM;
    return true;
}
