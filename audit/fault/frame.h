/* The frame that the kernel builds for a signal: the registers, the siginfo, and a return address
 * that leads back to the kernel. haft's handler gets it on the signal stack. If the program's
 * handler did not ask for that, the frame is moved to where the kernel would have put it. Either
 * way the handler is entered by a jump, so that its backtraces and exceptions meet nothing of
 * haft's. */
#ifndef HAFT_AUDIT_FAULT_FRAME_H
#define HAFT_AUDIT_FAULT_FRAME_H

#include "audit/fault/actions.h"
#include "audit/fault/interrupted.h"

#if defined(__x86_64__)
#define AUDIT_RED_ZONE 128

/* Where the frame of @p signal begins, if the kernel has called the function in which this is
 * written; else NULL. */
#define AUDIT_FRAME_START(signal) \
    (HAFT_CALLERS_SP == (signal)->context ? (char *)(signal)->context - sizeof(void *) : NULL)

/* Corrects the pointers within a frame that has been moved. */
static inline void audit_frame_adjust(ucontext_t *context, ptrdiff_t distance)
{
    if (context->uc_mcontext.fpregs)
        context->uc_mcontext.fpregs = (fpregset_t)((char *)context->uc_mcontext.fpregs + distance);
}

/* Write it in the function that the kernel called, so that a shadow stack stays right. */
HAFT_INLINE void audit_frame_enter(audit_handler *handler, audit_signal signal, char *start)
{
    __asm__ volatile("mov (%%rbp), %%rbp\n\tmov %3, %%rsp\n\tjmp *%4"
                     :
                     : "D"(signal.number), "S"(signal.info), "d"(signal.context), "c"(start),
                       "b"(handler), "a"(0), "r"(__builtin_frame_address(0))
                     : "memory");
    __builtin_unreachable();
}

#elif defined(__aarch64__)
#define AUDIT_RED_ZONE 0
#define AUDIT_FRAME_START(signal) \
    (HAFT_CALLERS_SP == (signal)->info ? (char *)(signal)->info : NULL)

static inline void audit_frame_adjust(ucontext_t *context, ptrdiff_t distance)
{
    struct extra_context *const extra = audit_context_record(context, EXTRA_MAGIC);
    if (extra)
        extra->datap += (uint64_t)distance;
}

/* The kernel's frame record lies in the part that was moved. A branch through x16 is one that
 * branch protection allows. */
HAFT_INLINE void audit_frame_enter(audit_handler *handler, audit_signal signal, char *start)
{
    const uintptr_t record = *(const uintptr_t *)__builtin_frame_address(0);
    const uintptr_t moved = record + (uintptr_t)(start - (char *)HAFT_CALLERS_SP);
    const void *const back = __builtin_return_address(0);
    register long x0 __asm__("x0") = signal.number;
    register siginfo_t *x1 __asm__("x1") = signal.info;
    register ucontext_t *x2 __asm__("x2") = signal.context;
    register audit_handler *x16 __asm__("x16") = handler;
    __asm__ volatile("mov sp, %4\n\tmov x30, %6\n\tmov x29, %5\n\tbr x16"
                     :
                     : "r"(x0), "r"(x1), "r"(x2), "r"(x16), "r"(start), "r"(moved), "r"(back)
                     : "memory", "x30");
    __builtin_unreachable();
}

#else /* the program's handler is called where haft's runs */
#define AUDIT_RED_ZONE 512
#define AUDIT_FRAME_START(signal) NULL
#define audit_frame_adjust(context, distance) (void)0
#define audit_frame_enter(handler, signal, start) (void)0
#endif

#endif
