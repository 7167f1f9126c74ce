/* The library's own teardown uses the same lists as its users, at priorities below theirs. */
#ifndef HAFT_FINALIZE_CALLBACKS_H
#define HAFT_FINALIZE_CALLBACKS_H

#include <haft/finalize.h>

#define HAFT_PRIORITY_LIBRARY (HAFT_PRIORITY_LOWEST - 1)

typedef struct haft_registration {
    haft_finalize_callback *callback;
    void *argument;
    struct haft_registration *older;
    bool allocated;
} haft_registration;

/* Registers, at HAFT_PRIORITY_LIBRARY, with the caller's own storage: teardown must not depend on
 * memory being left. */
void haft_callbacks_add_own(haft_registration *registration);

/* For a forked child, in which the thread that was running them is gone. */
void haft_callbacks_drop_own(void);

/* haft_run_finalize_callbacks, for any priorities. */
haft_status haft_callbacks_run(int lowest, int highest);

#endif
