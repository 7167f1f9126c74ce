/* Stack capture, through libunwind where the system has it and glibc's slower backtrace if not. */
#ifndef HAFT_FINDING_STACK_H
#define HAFT_FINDING_STACK_H

#include <stdint.h>

#define HAFT_STACK_LIMIT 64

/* Stores up to @p depth return addresses, starting with @p first, and returns their number. */
uint32_t haft_stack_capture(const void *first, void **addresses, uint32_t depth);

#endif
