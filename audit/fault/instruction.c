/* An x86 watchpoint traps after its instruction, and that code cannot be read backwards. So each
 * possible start is tried, the furthest first. The right one gives an instruction that ends where
 * the thread is, and whose operand, with the thread's registers, is at the watched address. Where
 * none does, a load has overwritten the register that held its address.
 *
 * The last bytes of the instruction before may look like an opcode, with the real instruction as
 * its constant. Opcodes of several bytes seldom arise by such chance, so they are preferred. */
#include "audit/fault/instruction.h"

#include "audit/fault/unused.h"

#include <gnu/libc-version.h>

#ifdef __x86_64__

enum {
    LONGEST_INSTRUCTION = 15,
    WIDEST_OPERAND = 64,
    LOOK_AHEAD = 128,      /* bytes of code in which a loaded value is followed */
    FUNCTION_OPENING = 80, /* bytes in which a string function makes its first loads */
    RBP = 5,
    RSI = 6,
    RDI = 7,
};

static uintptr_t register_value(const audit_signal *signal, unsigned number)
{
    static const uint8_t places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                     REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                     REG_R12, REG_R13, REG_R14, REG_R15};
    return (uintptr_t)signal->context->uc_mcontext.gregs[places[number]];
}

/* The address of the operand, if that may hold a watched byte; or 0. */
static uintptr_t operand_near(const x86_instruction *in, const audit_signal *signal,
                              uintptr_t watched)
{
    const uintptr_t origin = in->has_base      ? register_value(signal, in->base)
                             : in->is_relative ? (uintptr_t)audit_signal_registers(signal).pc
                                               : 0;
    const uintptr_t indexed =
        origin + (in->index == X86_NO_INDEX ? 0 : register_value(signal, in->index) << in->scale);
    /* EVEX counts a short displacement in operands, which may be a part of a vector. */
    for (intptr_t unit = in->is_evex && in->mode == 1 ? in->vector_bytes : 1; unit > 0; unit /= 2) {
        const uintptr_t address = indexed + (uintptr_t)(in->displacement * unit);
        if (watched + 7 - address < WIDEST_OPERAND + 7)
            return address;
    }
    return 0;
}

/* Of the C library's vector functions, only memcpy and memmove keep to the bytes that they are
 * given. They share their code, of which one function may follow the other's entry closely. The
 * others read ahead, but begin with the first byte of an argument. */
static audit_touch vector_touch(const audit_signal *signal, audit_load *load)
{
    const char *const pc = audit_signal_registers(signal).pc - 1;
    const haft_module *module = haft_module_at(pc);
    const void *const copier = (const void *)memmove;
    if (!module || module != haft_module_at((const void *)gnu_get_libc_version))
        return AUDIT_TOUCH_VECTOR;
    const uintptr_t function = haft_unwind_function_at(module->unwind_index, (uintptr_t)pc);
    if (function - (uintptr_t)copier < 256)
        return AUDIT_TOUCH_LOAD;
    load->begins_string =
        (uintptr_t)pc - function < FUNCTION_OPENING &&
        (load->start == register_value(signal, RDI) || load->start == register_value(signal, RSI));
    return AUDIT_TOUCH_DOUBTFUL;
}

static audit_touch scalar_touch(const x86_instruction *in, audit_load *load)
{
    const audit_fate fate = audit_fate_of(in, in->next + LOOK_AHEAD);
    /* Code that is not optimised finds its variables by the frame pointer. */
    load->may_be_early =
        fate != AUDIT_FATE_USED && in->is_variable && !(in->has_base && in->base == RBP);
    return fate == AUDIT_FATE_SPECULATIVE ? AUDIT_TOUCH_DOUBTFUL : AUDIT_TOUCH_LOAD;
}

/* Whether a repeated move or store, at @p code, has written the watched bytes. */
static bool fills(const uint8_t *code, const audit_signal *signal, uintptr_t watched)
{
    const uint8_t opcode = code[code[1] == 0x48 ? 2 : 1] & 0xfe;
    const uintptr_t past_source = register_value(signal, RSI) - watched;
    const uintptr_t past_target = register_value(signal, RDI) - watched;
    return code[0] == 0xf3 && past_target <= INT32_MAX &&
           (opcode == 0xaa || (opcode == 0xa4 && past_target < past_source));
}

/* Copies the code around @p pc. What lies on a page that cannot be read is left as it is. */
static void copy_code(uint8_t *at_pc, const char *pc)
{
    const ptrdiff_t before =
        haft_is_readable((uintptr_t)(pc - 16) & ~3UL) ? LONGEST_INSTRUCTION : 0;
    const uintptr_t to_page_end = -(uintptr_t)pc % 4096;
    const ptrdiff_t after = haft_is_readable((uintptr_t)(pc + LOOK_AHEAD) & ~3UL)
                                ? LOOK_AHEAD
                                : (ptrdiff_t)haft_min(to_page_end, LOOK_AHEAD);
    memcpy(at_pc - before, pc - before, (size_t)(before + after));
}

bool audit_is_copying(const audit_signal *signal)
{
    const char *const pc = audit_signal_registers(signal).pc;
    if (!haft_is_readable((uintptr_t)pc & ~3UL) || !haft_is_readable((uintptr_t)(pc + 2) & ~3UL))
        return false;
    const uint8_t *const code = (const uint8_t *)pc, opcode = code[code[1] == 0x48 ? 2 : 1] & 0xfe;
    return code[0] == 0xf3 && (opcode == 0xaa || opcode == 0xa4);
}

/* The instruction that has just run, in a copy of the code around it. */
typedef struct last_access {
    uint8_t code[3 * LONGEST_INSTRUCTION + LOOK_AHEAD];
    x86_instruction in; /* `next` is NULL if none was found */
    uintptr_t address;  /* of its operand; 0 if the load has overwritten a part of that */
} last_access;

static bool loses_address(const x86_instruction *in)
{
    const x86_registers parts = (in->has_base ? UINT64_C(1) << in->base : 0) |
                                (in->index == X86_NO_INDEX ? 0 : UINT64_C(1) << in->index);
    return (x86_only_moves(in) || x86_moves_conditionally(in)) && x86_flow_of(in).written & parts;
}

static void find_access(const audit_signal *signal, const void *watched, last_access *found)
{
    *found = (last_access){0};
    uint8_t *const end = found->code + LONGEST_INSTRUCTION;
    copy_code(end, audit_signal_registers(signal).pc);
    for (const uint8_t *start = found->code; start < end; start++) {
        x86_instruction in = {.next = start};
        if (!x86_read_opcode(&in))
            continue;
        x86_read_operands(&in);
        if (in.next != end || in.mode == X86_NO_MEMORY)
            continue;
        const uintptr_t address = operand_near(&in, signal, (uintptr_t)watched);
        if (address ? !found->address || (in.map && !found->in.map)
                    : !found->in.next && loses_address(&in)) {
            found->in = in;
            found->address = address;
        }
    }
}

size_t audit_aligned_width_of(const audit_signal *signal, const void *watched)
{
    last_access last;
    find_access(signal, watched, &last);
    const size_t width = last.in.next ? x86_load_width(&last.in) : 1;
    return last.address % width == 0 ? width : 1;
}

audit_touch audit_touch_in_detail(const audit_signal *signal, const void *watched, audit_load *load)
{
    last_access last;
    find_access(signal, watched, &last);
    const x86_instruction *const in = &last.in;
    *load = (audit_load){0};
    if (!last.address) {
        /* A repetition traps at its own start, unless it has ended. */
        for (size_t start = LONGEST_INSTRUCTION - 3; start <= LONGEST_INSTRUCTION; start++)
            if (fills(last.code + start, signal, (uintptr_t)watched))
                return AUDIT_TOUCH_STORE;
        return in->next ? scalar_touch(in, load) : AUDIT_TOUCH_LOAD;
    }
    if (x86_stores(in))
        return in->is_masked ? AUDIT_TOUCH_DOUBTFUL : AUDIT_TOUCH_STORE;
    if (!x86_loads_vector(in))
        return in->is_masked ? AUDIT_TOUCH_DOUBTFUL : scalar_touch(in, load);
    *load = (audit_load){.start = last.address,
                         .bytes = in->vector_bytes,
                         .is_shuffled = audit_load_is_shuffled(in, in->next + LOOK_AHEAD)};
    const audit_touch touch = vector_touch(signal, load);
    return in->is_masked ? AUDIT_TOUCH_DOUBTFUL : touch;
}

#else

/* There are no watchpoints on other processors; see perf.c. */
audit_touch audit_touch_in_detail(const audit_signal *signal, const void *watched, audit_load *load)
{
    (void)signal, (void)watched;
    *load = (audit_load){0};
    return AUDIT_TOUCH_DOUBTFUL;
}

size_t audit_aligned_width_of(const audit_signal *signal, const void *watched)
{
    (void)signal, (void)watched;
    return 1;
}

bool audit_is_copying(const audit_signal *signal)
{
    (void)signal;
    return false;
}

#endif

audit_touch audit_touch_of(const audit_signal *signal, const void *watched)
{
    audit_load unused;
    return audit_touch_in_detail(signal, watched, &unused);
}
