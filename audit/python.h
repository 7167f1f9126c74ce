/* Python's stack, where the native one shows only the interpreter. It is read without the GIL and
 * without allocating, so it can be had inside MPI calls and inside malloc. CPython 3.9 to 3.15. */
#ifndef HAFT_AUDIT_PYTHON_H
#define HAFT_AUDIT_PYTHON_H

#include "finding/site/site.h"

/* Whether there is an interpreter of a version that can be read. */
extern HAFT_HIDDEN atomic_bool audit_python;

/* If not, the native stack is the whole answer. */
HAFT_INLINE bool audit_python_is_present(void)
{
    return haft_unlikely(haft_peek(&audit_python));
}

/* Looks for an interpreter that came by dlopen, and says so if there is one that cannot be read.
 * Waits for the loader, the first time. */
void audit_python_look_again(void);

/* An address in the interpreter, once a site has had Python frames. */
const void *audit_python_code(void);

/* The site @p native with up to @p depth Python frames in place of the interpreter's own, or
 * @p native if this thread is running no Python code. Not for use inside free, which greenlet calls
 * between two stacks. */
haft_site_id audit_python_site(haft_site_id native, uint32_t depth);

/* haft_site_here and then audit_python_site, but quicker. */
haft_site_id audit_python_site_at(const void *return_address, uintptr_t sp, uintptr_t fp,
                                  haft_site_id place, uint32_t depth);

/* The caller goes in registers, since a copy of it on the stack would stall. */
HAFT_INLINE haft_site_id audit_python_site_here(haft_caller caller, haft_site_id place,
                                                uint32_t depth)
{
    return audit_python_site_at(caller.return_address, caller.sp, caller.fp, place, depth);
}

#endif
