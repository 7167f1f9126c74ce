/* Sites: where a call came from, with its stack. Each is stored once and named by a small number,
 * so that a block's record stays short. Sites hold copies, and outlive the code they name. */
#ifndef HAFT_FINDING_SITE_H
#define HAFT_FINDING_SITE_H

#include <haft/finding.h>

/* Numbered from 1 without gaps. */
typedef uint32_t haft_site_id;

/* What is left when memory or HAFT_SITE_LIMIT has run out: it has no file and no frames. */
#define HAFT_SITE_UNKNOWN ((haft_site_id)0)
#define HAFT_SITE_LIMIT (UINT32_C(1) << 22)

/* A call into haft, before it is stored. */
typedef struct haft_call {
    const char *file;
    const char *function;
    int32_t line;
    const void *return_address; /* stacks start here, which leaves haft's own frames out */
} haft_call;

/* For an `_at` function, whose parameters have these names. */
#define HAFT_THIS_CALL (&(const haft_call){file, function, line, __builtin_return_address(0)})

/* The site of @p call, with HAFT_STACK_DEPTH frames of the present stack. */
haft_site_id haft_site_of(const haft_call *call);

/* The site of @p call with a stack that the caller captured. */
haft_site_id haft_site_with_stack(const haft_call *call, void *const *addresses, uint32_t count);

/* Never NULL. Lock-free. */
const haft_site *haft_site_get(haft_site_id id);

haft_site_id haft_site_id_of(const haft_site *site);

#endif
