/* How to get from one frame to its caller's, read from the unwind tables (.eh_frame) that compilers
 * leave in every module for exceptions. Only what a stack of return addresses needs is kept: the
 * stack pointer, the frame pointer and the return address. */
#ifndef HAFT_FINDING_SITE_UNWIND_RULE_H
#define HAFT_FINDING_SITE_UNWIND_RULE_H

#include "base/common.h"

typedef enum haft_unwind_base {
    HAFT_UNWIND_UNKNOWN,   /* the tables do not say, or say it in terms of other registers */
    HAFT_UNWIND_UNCHANGED, /* the register still has the caller's value */
    HAFT_UNWIND_SP,
    HAFT_UNWIND_FP,
    HAFT_UNWIND_CFA,
} haft_unwind_base;

/* An address: a base and an offset from it. */
typedef struct haft_unwind_place {
    int32_t offset : 29;
    uint32_t base : 3; /* a haft_unwind_base */
} haft_unwind_place;

typedef struct haft_unwind_rule {
    /* DWARF's canonical frame address: the caller's stack pointer. */
    haft_unwind_place cfa;
    /* Where the return address and the caller's frame pointer are saved. */
    haft_unwind_place return_address, fp;
    bool cfa_is_saved; /* `cfa` is where it is saved, as in a realigned frame */
    bool from_signal;  /* the "caller" was interrupted, and may be on another stack */
} haft_unwind_rule;

/* The rule for the instruction at @p address, from a module's .eh_frame_hdr, which may be NULL.
 * Its `cfa` is unknown where the stack ends or cannot be followed. */
haft_unwind_rule haft_unwind_rule_at(const void *unwind_index, uintptr_t address);

/* The start of the function that holds @p address, by the same index; or 0. */
uintptr_t haft_unwind_function_at(const void *unwind_index, uintptr_t address);

#endif
