/* Reads a signal's context, on each kind of processor. */
#include "audit/fault/interrupted.h"

#include "audit/fault/x86.h"
#include "audit/python.h"
#include "audit/start.h"

audit_registers audit_signal_registers(const audit_signal *signal)
{
    const mcontext_t *const saved = &signal->context->uc_mcontext;
#if defined(__x86_64__)
    return (audit_registers){(const char *)saved->gregs[REG_RIP], (uintptr_t)saved->gregs[REG_RSP],
                             (uintptr_t)saved->gregs[REG_RBP], NULL};
#elif defined(__aarch64__)
    return (audit_registers){(const char *)saved->pc, saved->sp, saved->regs[29],
                             (const char *)haft_without_signature(saved->regs[30])};
#elif defined(__powerpc64__)
    return (audit_registers){(const char *)saved->gp_regs[32], saved->gp_regs[1], 0,
                             (const char *)saved->gp_regs[36]};
#else
    (void)saved;
    return (audit_registers){0};
#endif
}

#if defined(__x86_64__)
/* The processor tells nothing about an access to an address that is not canonical, such as
 * 0xdadadadadadadada. */
static bool is_store(const uint8_t *code)
{
    x86_instruction in = {.next = code};
    x86_read_opcode(&in);
    return x86_stores(&in);
}

static bool wrote(const audit_signal *signal)
{
    enum {
        PAGE_FAULT = 14,
        BY_WRITE = 2
    };
    const greg_t *const saved = signal->context->uc_mcontext.gregs;
    return saved[REG_TRAPNO] == PAGE_FAULT ? saved[REG_ERR] & BY_WRITE
                                           : is_store((const uint8_t *)saved[REG_RIP]);
}
#elif defined(__aarch64__)
static bool wrote(const audit_signal *signal)
{
    enum {
        BY_WRITE = 1 << 6
    };
    const struct esr_context *const syndrome = audit_context_record(signal->context, ESR_MAGIC);
    if (syndrome || signal->info->si_signo != SIGSEGV)
        return syndrome && syndrome->esr & BY_WRITE;
    /* An emulator may give none. A load has bit 22 set, unless it extends a sign. */
    const uint32_t code = *(const uint32_t *)signal->context->uc_mcontext.pc;
    return !(code >> 22 & 1) && (code & 0x3c800000) != 0x38800000;
}
#elif defined(__powerpc64__)
static bool wrote(const audit_signal *signal)
{
    enum {
        CAUSE = 42,
        BY_WRITE = 1 << 25
    };
    return signal->context->uc_mcontext.gp_regs[CAUSE] & BY_WRITE;
}
#else
/* Only a store can fault on a page that can be read. */
static bool wrote(const audit_signal *signal)
{
    return signal->info->si_code == SEGV_ACCERR &&
           haft_is_readable((uintptr_t)signal->info->si_addr & -sizeof(int));
}
#endif

audit_access audit_signal_access(const audit_signal *signal)
{
    if (signal->info->si_addr == audit_signal_registers(signal).pc)
        return AUDIT_ACCESS_JUMP;
    return wrote(signal) ? AUDIT_ACCESS_WRITE : AUDIT_ACCESS_READ;
}

bool audit_signal_holds(const audit_signal *signal, uint64_t word)
{
#ifdef __x86_64__
    for (int each = REG_R8; each < REG_RSP; each++)
        if ((uint64_t)signal->context->uc_mcontext.gregs[each] == word)
            return true;
#endif
    (void)signal, (void)word;
    return false;
}

haft_site_id audit_native_site(audit_registers at, uint32_t depth)
{
    /* An instruction is made to look like a call that was made there. */
    const haft_site_id site =
        haft_site_here((haft_caller){at.pc + 1, at.sp, at.fp}, HAFT_SITE_UNKNOWN, depth);
    const haft_return_point *frames[HAFT_STACK_LIMIT], *callers[HAFT_STACK_LIMIT];
    if (!at.link || depth == 1 || haft_site_stack(site, frames).count != 1)
        return site;
    /* A function that calls nothing leaves its return address in the register. */
    const haft_site_id above =
        haft_site_here((haft_caller){at.link, at.sp, at.fp}, HAFT_SITE_UNKNOWN, depth - 1);
    const uint32_t count = haft_site_stack(above, callers).count;
    memcpy((void *)&frames[1], (const void *)callers, count * sizeof(void *));
    return haft_site_from_stack(HAFT_SITE_UNKNOWN, (haft_stack){frames, count + 1});
}

haft_site_id audit_signal_site(const audit_signal *signal)
{
    const uint32_t depth = audit_stack_depth();
    return audit_python_site(audit_native_site(audit_signal_registers(signal), depth), depth);
}
