/* Stack capture, through libunwind where the system has it and glibc's slower backtrace if not. */
#ifndef HAFT_FINDING_SITE_STACK_H
#define HAFT_FINDING_SITE_STACK_H

#include <stdint.h>

#define HAFT_STACK_LIMIT 64

/* Loads the unwinder. That takes the loader's lock, so it does nothing under one of haft's; until
 * it has happened, a stack is one frame deep. */
void haft_stack_prepare(void);

/* Stores up to @p depth return addresses, starting with @p first, and returns their number. */
uint32_t haft_stack_capture(const void *first, void **addresses, uint32_t depth);

#endif
