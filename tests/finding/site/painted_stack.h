/* Measures how much stack a function takes, by running it on a painted one. */
#ifndef HAFT_TESTS_FINDING_SITE_PAINTED_STACK_H
#define HAFT_TESTS_FINDING_SITE_PAINTED_STACK_H

#include <string.h>
#include <ucontext.h>

/* Every task runs on the same stack, as pooled fibers do. */
static inline size_t stack_used_by(void (*task)(void))
{
    enum {
        PAINT = 0xa5
    };
    static unsigned char stack[1 << 17];
    static ucontext_t home, fiber;
    memset(stack, PAINT, sizeof stack);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, task, 0);
    swapcontext(&home, &fiber);
    size_t untouched = 0;
    while (stack[untouched] == PAINT)
        untouched++;
    return sizeof stack - untouched;
}

#endif
