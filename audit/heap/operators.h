/* Whether new, new[] and malloc are freed by their own partners. A block's family is its memory
 * class. Each C++ operator tells the thread which that is, and then goes on to malloc or free. */
#ifndef HAFT_AUDIT_HEAP_OPERATORS_H
#define HAFT_AUDIT_HEAP_OPERATORS_H

#include "trmem/block.h"

/* The family of the operator that this thread is in, or 0. malloc and free set it back. */
extern HAFT_HIDDEN HAFT_THREAD_LOCAL uint8_t audit_operator_family;

/* Hooks the C++ library's operators, if one is loaded. The thread has entered the heap. */
void audit_operators_hook(void);

/* For a block whose family is not that of the call that frees it, which is realloc if @p resizes.
 * The thread is busy. */
void audit_judge_mismatch(haft_block block, bool resizes, haft_caller caller);

/* Checks any pointer that is about to be freed or resized. Returns what to free in its place: the
 * start of its block, if it is an array's first object that lies behind their count. */
void *audit_check_partner(void *pointer, bool resizes, haft_caller caller);

#endif
