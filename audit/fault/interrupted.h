/* What a signal says about the code that it interrupted: its registers, its access and its stack.
 */
#ifndef HAFT_AUDIT_FAULT_INTERRUPTED_H
#define HAFT_AUDIT_FAULT_INTERRUPTED_H

#include "finding/site/site.h"

#include <signal.h>

/* A handler's arguments. */
typedef struct audit_signal {
    int number;
    siginfo_t *info;
    ucontext_t *context;
} audit_signal;

typedef struct audit_registers {
    const char *pc; /* the instruction that runs next; after a fault, the one that caused it */
    uintptr_t sp, fp;
    const char *link; /* the return address, where the processor keeps that in a register */
} audit_registers;

audit_registers audit_signal_registers(const audit_signal *signal);

#ifdef __aarch64__
/* The record with this magic number among those that follow the registers, or NULL. */
static inline void *audit_context_record(ucontext_t *context, uint32_t magic)
{
    struct _aarch64_ctx *record = (struct _aarch64_ctx *)context->uc_mcontext.__reserved;
    while (record->size && record->magic != magic)
        record = (struct _aarch64_ctx *)((char *)record + record->size);
    return record->size ? record : NULL;
}
#endif

typedef enum audit_access {
    AUDIT_ACCESS_READ, /* also where the processor does not tell */
    AUDIT_ACCESS_WRITE,
    AUDIT_ACCESS_JUMP,
} audit_access;

/* For a SIGSEGV or SIGBUS that an instruction caused. */
audit_access audit_signal_access(const audit_signal *signal);

/* Whether an integer register holds @p word. Only x86-64 needs this, and elsewhere it is false: its
 * fault at an impossible address does not tell the address. */
bool audit_signal_holds(const audit_signal *signal, uint64_t word);

/* The stack of the instruction at `pc`, with up to @p depth native frames. A trap that comes after
 * its instruction passes `pc` less one. audit_python_site adds Python's frames. */
haft_site_id audit_native_site(audit_registers at, uint32_t depth);

/* The site of the instruction that faulted, as deep as other sites, and with Python's frames. */
haft_site_id audit_signal_site(const audit_signal *signal);

#endif
