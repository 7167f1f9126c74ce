/* The origin of a call, without unwinding. Unwinding costs many times what MPI takes to make a
 * request, so it is done once for each distinct stack, and notes where on the stack each return
 * address lies. A later call that returns to the same place from the same depth has the same
 * frame above it; so reading those few words again proves, frame by frame, which stack it has.
 *
 *   root (return address, depth) -- word at `link` --> frame -- word at `link` --> ... origin
 *                                                  \-> sibling: another caller of that function
 */
#ifndef HAFT_AUDIT_TRAIL_H
#define HAFT_AUDIT_TRAIL_H

#include "audit/origin.h"

typedef struct audit_frame {
    const void *return_address;
    const void *const *link;     /* where the next return address lies; NULL in the last frame */
    struct audit_frame *callers; /* the one seen last comes first */
    struct audit_frame *sibling;
    audit_origin *origin; /* in the last frame */
} audit_frame;

typedef struct audit_root {
    audit_frame frame;
    const audit_call *depth;
    const audit_plan *plan; /* one line may call several functions, through a pointer */
    struct audit_root *next;
    audit_caller caller;
} audit_root;

#define AUDIT_ROOT_BITS 9

typedef struct audit_thread {
    unsigned unloads; /* the gate's count when the trails were begun */
    size_t frame_count;
    audit_root *roots[1 << AUDIT_ROOT_BITS];
} audit_thread;

extern __attribute__((visibility("hidden"),
                      tls_model("initial-exec"))) _Thread_local audit_thread *audit_this_thread;

/* Returns false if the system has no room for a thread key. */
bool audit_trails_start(void);

/* Unwinds, whoever the caller is. Stores whether MPI is further up the stack, which means that
 * the call comes from a callback, unless @p in_callback is NULL. */
audit_origin *audit_origin_unwound(const audit_call *call, bool *in_callback);

/* Whose code made @p call; quicker than its origin. */
audit_caller audit_caller_of(const audit_call *call);

audit_origin *audit_origin_searched(const audit_call *call);

static inline size_t audit_root_index(const audit_call *call)
{
    uint64_t mixed = (uintptr_t)call->return_address + (uintptr_t)call;
    return mixed * UINT64_C(0x9e3779b97f4a7c15) >> (64 - AUDIT_ROOT_BITS);
}

static inline bool audit_root_matches(const audit_root *root, const audit_call *call)
{
    return root->frame.return_address == call->return_address && root->depth == call &&
           root->plan == call->entry->plan;
}

/* The origin of @p call, or NULL if MPI itself made it. The caller holds no lock. */
static inline audit_origin *audit_origin_here(const audit_call *call)
{
    const audit_thread *thread = audit_this_thread;
    /* Relaxed: the program orders a dlclose before its calls from the code that came after. */
    if (haft_unlikely(!thread || thread->unloads != atomic_load_explicit(audit_mpi.gate->unloads,
                                                                         memory_order_relaxed)))
        return audit_origin_searched(call);
    const audit_root *root = thread->roots[audit_root_index(call)];
    while (root && !audit_root_matches(root, call))
        root = root->next;
    if (haft_unlikely(!root))
        return audit_origin_searched(call);

    const audit_frame *frame = &root->frame;
    while (frame->link) {
        const void *next = *frame->link;
        frame = frame->callers;
        if (haft_unlikely(frame->return_address != next))
            return audit_origin_searched(call);
    }
    return frame->origin ? frame->origin : audit_origin_searched(call);
}

#endif
