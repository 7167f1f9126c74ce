/* A set of teardown callbacks. The public functions work on the process's own set. */
#ifndef HAFT_FINALIZE_CALLBACKS_H
#define HAFT_FINALIZE_CALLBACKS_H

#include <haft/finalize.h>

/* Empty when zeroed, and then holds no memory. */
typedef struct haft_callbacks {
    struct haft_registration *stacks[HAFT_PRIORITY_HIGHEST + 1]; /* by priority, newest first */
    struct haft_callback_pair *pairs; /* by callback and argument, for cancelling */
} haft_callbacks;

haft_status haft_callbacks_add(haft_callbacks *set, haft_finalize_callback *callback,
                               void *argument, int priority);
haft_status haft_callbacks_run(haft_callbacks *set, int lowest, int highest);

#endif
