/* What can be told of a crash without knowing the heap: from the signal's code, the thread's stack,
 * and the kernel's list of mappings. */
#include "audit/fault/cause.h"

#include "audit/fault/stacks.h"
#include "audit/memory/proc.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /* Nothing is mapped this near to address 0, so a smaller address came from a null pointer. */
    NULL_REACH = 64 << 10,
    /* How far below the stack pointer code may probe, and how well a stack's end is known. */
    STACK_SLACK = 64 << 10,
    /* An address that is further from a mapping has nothing to do with it. */
    MAPPING_REACH = 1 << 20,
};

/* With a large index, an address may be so far from 0. */
#define INDEX_REACH (UINT64_C(1) << 35)

#define SAY(cause, ...) snprintf((cause)->detail, sizeof(cause)->detail, __VA_ARGS__)

static const char *meaning_of_code(const audit_fault *fault)
{
    static const struct {
        int number, code; /* code 0 stands for any */
        const char *meaning;
    } rows[] = {
        {SIGFPE, FPE_INTDIV, "an integer was divided by zero, or the least one by -1"},
        {SIGFPE, FPE_FLTDIV, "a floating-point number was divided by zero"},
        {SIGFPE, FPE_FLTOVF, "a floating-point result overflowed"},
        {SIGFPE, FPE_FLTUND, "a floating-point result underflowed"},
        {SIGFPE, FPE_FLTINV,
         "a floating-point operation was invalid, such as 0/0 or the use of a NaN"},
        {SIGFPE, 0, "an arithmetic operation failed"},
        {SIGILL, 0, "a trap of the compiler's, or an instruction that this processor lacks"},
        {SIGTRAP, 0, "a breakpoint or a trap, with no debugger"},
        {SIGBUS, BUS_MCEERR_AR, "the memory hardware has failed"},
        {SIGBUS, BUS_MCEERR_AO, "the memory hardware has failed"},
    };
    for (size_t row = 0; row < HAFT_COUNT_OF(rows); row++)
        if (rows[row].number == fault->number && (!rows[row].code || rows[row].code == fault->code))
            return rows[row].meaning;
    return NULL;
}

/* Whether the interrupted function's frame begins on the thread's stack, however far it reaches. */
static bool frame_begins_on(audit_stack_extent stack, audit_registers at)
{
    const haft_return_point *const point = haft_return_point_at(at.pc + 1);
    if (!point)
        return false;
    const haft_unwind_place top = point->rule.cfa;
    return stack.top - ((top.base == HAFT_UNWIND_SP ? at.sp : at.fp) + top.offset) <
           stack.size + STACK_SLACK;
}

static bool is_overflow(const audit_fault *fault, audit_stack_extent stack)
{
    const uintptr_t address = fault->address, sp = fault->at.sp, end = stack.top - stack.size;
    if (address < sp) /* a push, a call or a probe, on a fiber's stack too */
        return sp - address <= STACK_SLACK;
    const bool is_sp_lost = !haft_is_readable(sp & -sizeof sp);
    if (is_sp_lost && address - sp < STACK_SLACK)
        return sp < stack.top;
    /* A large frame has put the stack pointer far beyond the end, perhaps into other memory. */
    return stack.size && address < end + STACK_SLACK &&
           (is_sp_lost || address + STACK_SLACK > end || frame_begins_on(stack, fault->at));
}

static void describe_overflow(const audit_fault *fault, audit_stack_extent stack,
                              audit_cause *cause)
{
    const uintptr_t needed = stack.top - fault->at.sp;
    const bool is_threads = stack.size && needed + STACK_SLACK >= stack.size &&
                            (stack.top - fault->address < stack.size + STACK_SLACK ||
                             frame_begins_on(stack, fault->at));
    char more[64] = "";
    if (needed > stack.size + STACK_SLACK)
        snprintf(more, sizeof more, ", and %" PRIuPTR " KiB are needed", needed >> 10);
    cause->problem = "stack-overflow";
    if (!is_threads)
        SAY(cause, "at %#" PRIxPTR ": the stack is full", fault->address);
    else if (stack.is_main)
        SAY(cause, "at %#" PRIxPTR ": the stack is full; ulimit -s allows %zu KiB%s",
            fault->address, stack.size >> 10, more);
    else
        SAY(cause,
            "at %#" PRIxPTR
            ": the stack is full; this thread has %zu KiB%s (OpenMP's threads get OMP_STACKSIZE)",
            fault->address, stack.size >> 10, more);
}

static const char *mapping_name(const audit_mapping *mapping)
{
    return strcmp(mapping->name, "[heap]") == 0    ? "the heap"
           : strcmp(mapping->name, "[stack]") == 0 ? "the main thread's stack"
           : *mapping->name                        ? mapping->name
                                                   : "anonymous memory";
}

static const char *why_refused(const audit_fault *fault, const audit_mapping *mapping)
{
    if (fault->number == SIGBUS)
        return fault->code == BUS_ADRALN
                   ? "a misaligned access to"
                   : "past the end of the file, or with its file system full, in";
    if (mapping->permissions[0] != 'r')
        return "in an inaccessible part of";
    if (fault->access == AUDIT_ACCESS_JUMP)
        return "a jump to what is not code, in";
    return mapping->permissions[1] != 'w' ? "in a read-only part of" : "in a protected part of";
}

static void describe_by_mappings(const audit_fault *fault, audit_cause *cause)
{
    const uintptr_t address = fault->address;
    char *text = audit_proc_read("/proc/thread-self/maps");
    audit_mapping below = {0}, each = {0};
    if (!text) {
        SAY(cause, "at %#" PRIxPTR, address);
        return;
    }
    while (audit_proc_next_mapping(&text, &each) && each.end <= address)
        if (each.permissions[0] == 'r')
            below = each;
    const bool is_mapped = address - each.start < each.end - each.start;
    /* Allocators and threads reserve inaccessible memory next to what they use. */
    const bool is_gap = !is_mapped || (each.permissions[0] != 'r' && !*each.name);
    const bool ran_on = below.permissions[1] == 'w' && fault->number == SIGSEGV;
    if (below.end == address && (is_gap || ran_on))
        SAY(cause, "at %#" PRIxPTR ": just past the end of %s", address, mapping_name(&below));
    else if (is_gap && below.end && address - below.end < MAPPING_REACH)
        SAY(cause, "at %#" PRIxPTR ": %" PRIuPTR " bytes past the end of %s", address,
            address - below.end, mapping_name(&below));
    else if (is_mapped)
        SAY(cause, "at %#" PRIxPTR ": %s %s", address, why_refused(fault, &each),
            mapping_name(&each));
    else if (fault->access != AUDIT_ACCESS_JUMP &&
             (-address < INDEX_REACH || (address < INDEX_REACH && !below.end)))
        SAY(cause,
            "at %#" PRIxPTR ": an address where nothing is mapped; perhaps a null pointer with a "
            "large index",
            address);
    else
        SAY(cause, "at %#" PRIxPTR ": %s where nothing is mapped", address,
            fault->access == AUDIT_ACCESS_JUMP ? "a jump to" : "an address");
}

/* x86 refuses a return to a senseless address before it jumps; others fault after the jump. */
static bool is_return(const char *instruction)
{
#ifdef __x86_64__
    return *instruction == '\xc3';
#else
    (void)instruction;
    return false;
#endif
}

static void describe_access(const audit_fault *fault, audit_cause *cause)
{
    const audit_stack_extent stack = audit_thread_stack();
    const uintptr_t address = fault->address;
    cause->problem = fault->access == AUDIT_ACCESS_WRITE ? "invalid-write" : "invalid-read";
    if (fault->code == SI_KERNEL && is_return(fault->at.pc)) {
        SAY(cause, "on the return from a function: its return address was overwritten, as by an "
                   "overrun of a local array");
    } else if (fault->code == SI_KERNEL && fault->holds_poison) {
        SAY(cause, "through a pointer that was likely read from freed or uninitialised memory, "
                   "which haft fills with 0xfc");
    } else if (fault->code == SI_KERNEL) { /* it comes with no address */
        SAY(cause, "through a pointer that is no address at all, or is misaligned for a vector");
    } else if (address == 0) {
        SAY(cause, "at 0x0: %sa null pointer",
            fault->access == AUDIT_ACCESS_JUMP ? "a call through " : "");
    } else if (address + NULL_REACH < (uintptr_t)2 * NULL_REACH) {
        SAY(cause, "at %#" PRIxPTR ": a null pointer %s %ld bytes", address,
            (long)address < 0 ? "less" : "plus", labs((long)address));
    } else if (fault->number == SIGSEGV && fault->access != AUDIT_ACCESS_JUMP &&
               is_overflow(fault, stack)) {
        describe_overflow(fault, stack, cause);
    } else {
        cause->may_be_in_heap = fault->number == SIGSEGV && fault->access != AUDIT_ACCESS_JUMP;
        describe_by_mappings(fault, cause);
    }
}

void audit_cause_find(const audit_fault *fault, audit_cause *cause)
{
    const char *const meaning = meaning_of_code(fault);
    if (audit_fault_was_sent(fault) && (pid_t)fault->address != getpid())
        SAY(cause, "process %d sent the signal", (pid_t)fault->address);
    else if (audit_fault_was_sent(fault))
        SAY(cause, fault->number == SIGABRT ? "abort was called" : "the program raised the signal");
    else if (meaning)
        SAY(cause, "%s", meaning);
    else
        describe_access(fault, cause);
}
