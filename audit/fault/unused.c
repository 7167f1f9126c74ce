/* Follows a loaded value through the registers. Its carriers are those that hold it, or something
 * that was computed from it. */
#include "audit/fault/unused.h"

/* Moves @p in to the next instruction. Returns false where the straight line ends. */
static bool advance(x86_instruction *in, const uint8_t *end)
{
    *in = (x86_instruction){.next = in->next};
    return in->next < end && x86_read(in);
}

static x86_registers pass_on(x86_registers carriers, x86_flow flow)
{
    return flow.read & carriers ? carriers | flow.written : carriers & ~flow.written;
}

audit_fate audit_fate_of(const x86_instruction *load, const uint8_t *end)
{
    if (x86_moves_conditionally(load))
        return AUDIT_FATE_SPECULATIVE;
    x86_registers carriers = x86_flow_of(load).written, truths = 0;
    /* Only a variable is sure to be readable, and so may be loaded ahead of a branch. */
    bool is_waiting = load->is_variable && x86_only_moves(load);
    x86_instruction in = *load;
    while (carriers && advance(&in, end)) {
        const x86_flow flow = x86_flow_of(&in);
        const bool is_read = flow.read & carriers;
        if (x86_moves_conditionally(&in) && is_read && !(carriers & X86_FLAGS))
            return AUDIT_FATE_SPECULATIVE;
        /* `done && value > 0`, without a branch */
        if (x86_is_logical(&in) && flow.read & truths && flow.read & ~carriers)
            return AUDIT_FATE_SPECULATIVE;
        if (is_read && x86_stores(&in) && in.mode != X86_NO_MEMORY)
            return AUDIT_FATE_USED;
        is_waiting &= !is_read;
        truths = x86_sets_truth(&in) && is_read ? truths | flow.written : pass_on(truths, flow);
        carriers = pass_on(carriers, flow);
    }
    if (!carriers || (x86_calls_or_returns(&in) && carriers & X86_ARGUMENTS))
        return AUDIT_FATE_USED;
    return is_waiting && !x86_calls_or_returns(&in) ? AUDIT_FATE_SPECULATIVE : AUDIT_FATE_OPEN;
}

bool audit_load_is_shuffled(const x86_instruction *load, const uint8_t *end)
{
    x86_registers carriers = x86_flow_of(load).written;
    bool is_shuffled = x86_shuffles(load);
    for (x86_instruction in = *load; !is_shuffled && advance(&in, end);) {
        const x86_flow flow = x86_flow_of(&in);
        is_shuffled = flow.read & carriers && x86_shuffles(&in);
        carriers = pass_on(carriers, flow);
    }
    return is_shuffled;
}
