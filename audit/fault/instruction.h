/* What the instruction that hit a watchpoint did. The processor says neither whether it loaded or
 * stored, nor whether the program will use what it loaded. */
#ifndef HAFT_AUDIT_FAULT_INSTRUCTION_H
#define HAFT_AUDIT_FAULT_INSTRUCTION_H

#include "audit/fault/interrupted.h"

typedef enum audit_touch {
    AUDIT_TOUCH_STORE,
    AUDIT_TOUCH_LOAD,   /* of one value, or by memcpy */
    AUDIT_TOUCH_VECTOR, /* a load of several, of which a compiler may want only some */
    /* Correct programs do these to bytes that are not theirs: an access under a mask, a load
     * ahead of its condition, and the C library's reading ahead in a string. */
    AUDIT_TOUCH_DOUBTFUL,
} audit_touch;

/* For the signal of a watchpoint on @p watched. */
audit_touch audit_touch_of(const audit_signal *signal, const void *watched);

/* The width of the load, if its address is a multiple of that or is lost; else 1. Such a load
 * cannot cross into another page, so compilers and libraries use it for the last bytes of an array.
 */
size_t audit_aligned_width_of(const audit_signal *signal, const void *watched);

/* For any signal: whether it interrupted a repeated move or store, as in a large memcpy. */
bool audit_is_copying(const audit_signal *signal);

/* What more is known of a load. All zeros for a store. */
typedef struct audit_load {
    /* Optimised code has loaded a variable, and was not seen to use it. A compiler may move such a
     * load ahead of any condition. */
    bool may_be_early;
    /* The rest is of a vector. */
    uintptr_t start;
    uint8_t bytes;      /* at most */
    bool is_shuffled;   /* so some of it may be dropped */
    bool begins_string; /* the C library was asked to read the byte at `start` */
} audit_load;

/* The same, and fills in @p load. */
audit_touch audit_touch_in_detail(const audit_signal *signal, const void *watched,
                                  audit_load *load);

#endif
