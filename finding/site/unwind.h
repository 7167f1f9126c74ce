/* The unwinder: follows a stack from a caller's registers, and lists the words that decided its
 * way. It allocates nothing and waits for no loader. stack.h is the cache in front of it. */
#ifndef HAFT_FINDING_SITE_UNWIND_H
#define HAFT_FINDING_SITE_UNWIND_H

#include "finding/site/module.h"
#include "finding/site/unwind_rule.h"

/* The most frames that a site keeps, and the most that may be skipped before them. */
#define HAFT_STACK_LIMIT 64
#define HAFT_STACK_SKIP_LIMIT 16

/* The registers of whoever called a function, as they will be when it returns. They stay good
 * through tail calls. Without `sp`, the stack is one frame deep. */
typedef struct haft_caller {
    const void *return_address;
    uintptr_t sp, fp;
} haft_caller;

#if defined(__aarch64__) && defined(__clang__)
#define HAFT_CALLERS_SP __builtin_sponentry()
#elif defined(__powerpc64__)
#define HAFT_CALLERS_SP (*(void *const *)__builtin_frame_address(0))
#else
#define HAFT_CALLERS_SP __builtin_dwarf_cfa()
#endif

/* The caller of the function in which this is written, or into which it is inlined. That function
 * gets a frame pointer; its callers need none. */
#define HAFT_CALLER                                                         \
    ((haft_caller){__builtin_return_address(0), (uintptr_t)HAFT_CALLERS_SP, \
                   *(const uintptr_t *)__builtin_frame_address(0)})

/* Whether the four bytes at @p place, a multiple of 4, can be read. Keeps errno. */
bool haft_is_readable(uintptr_t place);

/* A return address as it was saved on the stack may be signed, on aarch64. */
static inline uintptr_t haft_without_signature(uintptr_t address)
{
#ifdef __aarch64__
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link)); /* xpaclri, or nothing on older processors */
    address = link;
#endif
    return address;
}

/* A return address in one module. Each is stored once, and lives as long as the process. */
typedef struct haft_return_point {
    const char *address;
    const haft_module *module;
    haft_unwind_rule rule;
} haft_return_point;

/* NULL if there is no memory for a new one. */
const haft_return_point *haft_return_point_at(const void *address);

typedef struct haft_stack {
    const haft_return_point *const *frames; /* the innermost first */
    uint32_t count;
} haft_stack;

/* What a user wants from a stack. */
typedef struct haft_stack_query {
    uint32_t depth; /* from 1 to HAFT_STACK_LIMIT, not counting skipped frames */
    /* Optional. Leading frames for which it holds are skipped, unless it holds for all. */
    bool (*skips)(const haft_return_point *frame, const void *context);
    /* Makes the user's result, which is cached unless it is 0. @p direct is the first frame, even
     * if that was skipped. Without memory it is NULL, and @p stack is empty. */
    uintptr_t (*describe)(haft_stack stack, const haft_return_point *direct, const void *context);
    const void *context;
    /* Optional. Is asked at each change of module, whether that frame and the rest are unwanted. */
    bool (*ends_before)(const void *return_address);
} haft_stack_query;

/* One thing that a stack was found from: the word at `place` had this value. Where `place` is
 * &haft_unwind_zero, `value` is instead a return point whose module may be unloaded. */
typedef struct haft_stack_check {
    const uintptr_t *place;
    uintptr_t value;
} haft_stack_check;

extern HAFT_HIDDEN const uintptr_t haft_unwind_zero;

/* A frame needs at most its module, its frame pointer, its CFA and its return address checked. */
#define HAFT_STACK_CHECK_LIMIT (4 * (HAFT_STACK_LIMIT + HAFT_STACK_SKIP_LIMIT))

/* One thread's room for unwinding, which would be too much for a small stack. */
typedef struct haft_unwinder {
    uintptr_t fp; /* the caller's, where a check can read it */
    uintptr_t readable_pages[256];
    const haft_return_point *frames[HAFT_STACK_LIMIT + HAFT_STACK_SKIP_LIMIT];
} haft_unwinder;

/* Unwinds from @p caller, whose `fp` is in @p unwinder, into `frames`. Writes checks at @p *checks
 * and advances it; sets it to NULL if memory ran out and the stack is cut short. */
haft_stack haft_unwind(haft_unwinder *unwinder, const haft_caller *caller,
                       const haft_stack_query *query, haft_stack_check **checks);

#endif
