/* Lays and follows the trails. libgcc's unwinder is used because it also gives each
 * frame's address; finding/site/stack.h gives return addresses only, and a search for those would
 * find the copies that earlier calls left in dead variables. */
#include "audit/mpi/trail.h"

#include "audit/python.h"
#include "base/options.h"
#include "finding/site/stack.h"

#include <haft/trmem.h>

#include <pthread.h>
#include <unwind.h>

#define DEFAULT_DEPTH 16
/* Room for the frames of bindings and tools, which are followed but not kept. */
#define BINDING_FRAMES 8
#define CAPTURE_LIMIT (HAFT_STACK_LIMIT + BINDING_FRAMES)
/* A thread starts afresh at this many frames, about 6 MiB: alloca makes depths without number. */
#define FRAME_LIMIT (1 << 17)

/* A whole stack ends in those of libc that started its thread, which cannot change. */
#define STARTING_FRAMES 2

typedef struct audit_frame {
    const void *return_address;
    const void *const *link;     /* where the next return address lies; NULL in the last frame */
    struct audit_frame *callers; /* the one seen last comes first */
    struct audit_frame *sibling;
    audit_origin *origin; /* in the last frame */
} audit_frame;

typedef struct audit_step {
    const void *const *place;
    const void *return_address;
} audit_step;

typedef struct audit_root {
    const audit_call *depth;
    const audit_plan *plan; /* one line may call several functions, through a pointer */
    struct audit_root *next;
    audit_frame frame;
    audit_caller caller;
    /* The trail last followed, copied out so that no load waits for another. */
    uint32_t step_count;
    audit_origin *last_origin; /* NULL if there is none */
    audit_step steps[];
} audit_root;

#define ROOT_BITS 9

typedef struct audit_thread {
    const atomic_uint *gate_unloads;
    unsigned unloads; /* that count when the trails were begun */
    size_t frame_count;
    audit_root *roots[1 << ROOT_BITS];
} audit_thread;

typedef struct unwinding {
    const void *first;
    uint32_t count, limit;
    uint32_t skipped; /* leading frames that are not the program's */
    uintptr_t floor;  /* the lowest address of the frame below */
    void *addresses[CAPTURE_LIMIT];
    const void *const *places[CAPTURE_LIMIT]; /* NULL where the address is not on the stack */
} unwinding;

static __attribute__((tls_model("initial-exec"))) _Thread_local audit_thread *this_thread;
static pthread_key_t thread_key;
static uint32_t depth;

/* On x86-64 this is the first word tried; elsewhere it lies lower in the frame. */
static const void *const *find_place(const void *address, uintptr_t top, uintptr_t floor)
{
    enum {
        SEARCH_LIMIT = 1 << 16 /* beyond it, the frame below is on another stack */
    };
    if (top <= floor)
        return NULL;
    const void *const *place = (const void *const *)top;
    for (size_t tried = 0; (uintptr_t)place > floor && tried < SEARCH_LIMIT; tried++) {
        if (*--place == address)
            return place;
        if (top - floor > SEARCH_LIMIT * sizeof *place)
            break;
    }
    return NULL;
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument)
{
    unwinding *stack = argument;
    void *address = (void *)_Unwind_GetIP(context);
    uintptr_t top = _Unwind_GetCFA(context), floor = stack->floor;
    stack->floor = top;
    if (stack->count == 0 && address != stack->first)
        return _URC_NO_REASON;
    if (!address)
        return _URC_END_OF_STACK;

    uint32_t index = stack->count++;
    stack->addresses[index] = address;
    stack->places[index] = index ? find_place(address, top, floor) : NULL;
    if (stack->skipped == index && index < BINDING_FRAMES &&
        audit_caller_at(address) != AUDIT_CALLER_PROGRAM)
        stack->skipped++;
    return stack->count < stack->skipped + stack->limit ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void unwind(unwinding *stack, const audit_call *call, uint32_t limit)
{
    *stack = (unwinding){.first = call->return_address, .limit = limit};
    _Unwind_Backtrace(note_frame, stack);
    if (stack->count == 0)
        stack->addresses[stack->count++] = (void *)call->return_address;
    if (stack->skipped == stack->count)
        stack->skipped = 0;
}

static audit_origin *store_origin(const audit_call *call, audit_caller caller,
                                  void *const *addresses, uint32_t count)
{
    const audit_plan *plan = call->entry->plan;
    haft_call place = {.function = plan->name, .return_address = addresses[0]};
    if (caller == AUDIT_CALLER_PYTHON)
        audit_python_line(&place);
    haft_site_id site = haft_site_with_stack(&place, addresses, count < depth ? count : depth);
    if (caller != AUDIT_CALLER_PYTHON && *audit_mpi.gate->unloads)
        site = haft_site_relocated(site);
    /* A call that only seems to be MPI's is a callback's last, which the compiler made a jump. */
    return audit_origin_of(plan, site, caller == AUDIT_CALLER_MPI ? AUDIT_CALLER_PROGRAM : caller);
}

audit_origin *audit_origin_unwound(const audit_call *call, bool *in_callback)
{
    unwinding stack;
    unwind(&stack, call, HAFT_STACK_LIMIT);
    if (in_callback) {
        *in_callback = false;
        for (uint32_t i = stack.skipped; i < stack.count && !*in_callback; i++)
            *in_callback = audit_caller_at(stack.addresses[i]) == AUDIT_CALLER_MPI;
    }
    return store_origin(call, audit_caller_at(call->return_address),
                        stack.addresses + stack.skipped, stack.count - stack.skipped);
}

static void free_frames(audit_frame *frame) /* as deep as a stack is kept */
{
    while (frame) {
        audit_frame *sibling = frame->sibling;
        free_frames(frame->callers);
        haft_free(frame);
        frame = sibling;
    }
}

static void forget_trails(audit_thread *thread)
{
    for (size_t i = 0; i < sizeof thread->roots / sizeof(audit_root *); i++)
        while (thread->roots[i]) {
            audit_root *root = thread->roots[i];
            thread->roots[i] = root->next;
            free_frames(root->frame.callers);
            haft_free(root);
        }
    thread->frame_count = 0;
}

static void end_thread(void *thread)
{
    this_thread = NULL;
    forget_trails(thread);
    haft_free(thread);
}

bool audit_trails_start(void)
{
    depth = (uint32_t)haft_option_value(HAFT_OPTION_STACK_DEPTH);
    depth = depth ? depth : DEFAULT_DEPTH;
    return pthread_key_create(&thread_key, end_thread) == 0;
}

static audit_thread *prepare_thread(void)
{
    audit_thread *thread = this_thread;
    if (!thread) {
        thread = haft_calloc(1, sizeof *thread, HAFT_MEM_OTHER);
        if (!thread || pthread_setspecific(thread_key, thread) != 0) {
            haft_free(thread);
            return NULL;
        }
        thread->gate_unloads = audit_mpi.gate->unloads;
        this_thread = thread;
    }
    unsigned unloads = *audit_mpi.gate->unloads;
    if (thread->unloads != unloads || thread->frame_count > FRAME_LIMIT)
        forget_trails(thread);
    thread->unloads = unloads;
    return thread;
}

static inline size_t root_index(const audit_call *call)
{
    uint64_t mixed = (uintptr_t)call->return_address + (uintptr_t)call;
    return mixed * UINT64_C(0x9e3779b97f4a7c15) >> (64 - ROOT_BITS);
}

static inline bool root_matches(const audit_root *root, const audit_call *call)
{
    return root->frame.return_address == call->return_address && root->depth == call &&
           root->plan == call->entry->plan;
}

static audit_root *find_root(audit_thread *thread, const audit_call *call)
{
    audit_root **bucket = &thread->roots[root_index(call)];
    for (audit_root *root = *bucket; root; root = root->next)
        if (root_matches(root, call))
            return root;
    audit_root *root =
        haft_malloc(sizeof *root + (depth + BINDING_FRAMES) * sizeof(audit_step), HAFT_MEM_OTHER);
    if (!root)
        return NULL;
    *root = (audit_root){.frame.return_address = call->return_address,
                         .depth = call,
                         .plan = call->entry->plan,
                         .next = *bucket,
                         .caller = audit_caller_at(call->return_address)};
    thread->frame_count += (depth + BINDING_FRAMES) / 2; /* about its size */
    return *bucket = root;
}

/* The caller of @p frame that returns to @p address, moved to the front; or NULL. */
static audit_frame *find_caller(audit_frame *frame, const void *address)
{
    for (audit_frame **link = &frame->callers; *link; link = &(*link)->sibling) {
        audit_frame *caller = *link;
        if (caller->return_address == address) {
            *link = caller->sibling;
            caller->sibling = frame->callers;
            return frame->callers = caller;
        }
    }
    return NULL;
}

static audit_origin *follow_trail(audit_root *root)
{
    audit_frame *frame = &root->frame;
    root->step_count = 0;
    while (frame && frame->link) {
        audit_step step = {frame->link, *frame->link};
        root->steps[root->step_count++] = step;
        frame = find_caller(frame, step.return_address);
    }
    return root->last_origin = frame ? frame->origin : NULL;
}

/* Where a return address is not on the stack, as above a signal handler, the trail ends early. */
static void lay_trail(audit_thread *thread, audit_frame *frame, const unwinding *stack,
                      audit_origin *origin)
{
    uint32_t count = stack->count;
    if (count < stack->skipped + stack->limit && count > STARTING_FRAMES)
        count -= STARTING_FRAMES;
    for (uint32_t i = 1; i < count && stack->places[i]; i++) {
        audit_frame *caller = find_caller(frame, stack->addresses[i]);
        if (!caller) {
            caller = haft_malloc(sizeof *caller, HAFT_MEM_OTHER);
            if (!caller)
                return;
            *caller =
                (audit_frame){.return_address = stack->addresses[i], .sibling = frame->callers};
            frame->callers = caller;
            thread->frame_count++;
        }
        frame->link = stack->places[i];
        frame = caller;
    }
    frame->origin = origin;
}

static audit_origin *origin_from_python(const audit_call *call)
{
    void *addresses[HAFT_STACK_LIMIT] = {(void *)call->return_address};
    uint32_t count = haft_stack_capture(call->return_address, addresses, depth);
    return store_origin(call, AUDIT_CALLER_PYTHON, addresses, count);
}

static audit_origin *origin_from_new_stack(audit_thread *thread, audit_root *root,
                                           const audit_call *call)
{
    unwinding stack;
    unwind(&stack, call, depth);
    audit_origin *origin = store_origin(call, root->caller, stack.addresses + stack.skipped,
                                        stack.count - stack.skipped);
    lay_trail(thread, &root->frame, &stack, origin);
    return origin;
}

audit_caller audit_caller_of(const audit_call *call)
{
    audit_thread *thread = prepare_thread();
    const audit_root *root = thread ? find_root(thread, call) : NULL;
    return root ? root->caller : audit_caller_at(call->return_address);
}

__attribute__((noinline)) static audit_origin *search(const audit_call *call)
{
    audit_thread *thread = prepare_thread();
    audit_root *root = thread ? find_root(thread, call) : NULL;
    audit_caller caller = root ? root->caller : audit_caller_at(call->return_address);
    if (caller == AUDIT_CALLER_MPI)
        return NULL;
    if (!root)
        return audit_origin_unwound(call, NULL);
    if (caller == AUDIT_CALLER_PYTHON)
        return origin_from_python(call);
    audit_origin *origin = follow_trail(root);
    return origin ? origin : origin_from_new_stack(thread, root, call);
}

/* One copy for all handlers: with MPI's own code, they only just fit the instruction cache. */
AUDIT_HOT audit_origin *audit_origin_here(const audit_call *call)
{
    const audit_thread *thread = this_thread;
    /* Relaxed: the program orders a dlclose before its calls from the code that came after. */
    if (haft_unlikely(!thread || thread->unloads != atomic_load_explicit(thread->gate_unloads,
                                                                         memory_order_relaxed)))
        return search(call);
    const audit_root *root = thread->roots[root_index(call)];
    while (root && !root_matches(root, call))
        root = root->next;
    if (haft_unlikely(!root || !root->last_origin))
        return search(call);
    for (const audit_step *step = root->steps, *end = step + root->step_count; step < end; step++)
        if (haft_unlikely(*step->place != step->return_address))
            return search(call);
    return root->last_origin;
}
