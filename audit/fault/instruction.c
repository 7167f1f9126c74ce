/* An x86 watchpoint traps after its instruction, and that code cannot be read backwards. So each
 * possible start is tried, the furthest first. The right one gives an instruction that ends where
 * the thread is, and whose operand, with the thread's registers, is at the watched address. Where
 * none does, a load has overwritten the register that held its address.
 *
 * The last bytes of the instruction before may look like an opcode, with the real instruction as
 * its constant. Opcodes of several bytes seldom arise by such chance, so they are preferred. */
#include "audit/fault/instruction.h"

#include "audit/fault/x86.h"

#ifdef __x86_64__

enum {
    LONGEST_INSTRUCTION = 15,
    WIDEST_OPERAND = 64,
    CODE_SIZE = 4 * LONGEST_INSTRUCTION + 4,
};

static uintptr_t register_value(const audit_signal *signal, unsigned number)
{
    static const uint8_t places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                     REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                     REG_R12, REG_R13, REG_R14, REG_R15};
    return (uintptr_t)signal->context->uc_mcontext.gregs[places[number]];
}

/* Reads the rest of the instruction, and returns whether its operand may hold a watched byte. */
static bool operand_reaches(x86_instruction *in, const audit_signal *signal, uintptr_t watched)
{
    const unsigned mode = *in->next >> 6;
    unsigned base = *in->next++ & 7, index = 4, scale = 0;
    const bool has_sib = base == 4;
    if (has_sib) {
        scale = *in->next >> 6;
        index = (*in->next >> 3 & 7) | (in->rex & 2) << 2;
        base = *in->next++ & 7;
    }
    const bool has_base = mode != 0 || base != 5;
    base |= (in->rex & 1U) << 3;
    int32_t displacement = mode == 1 ? (int8_t)*in->next : 0;
    if (mode == 2 || !has_base)
        memcpy(&displacement, in->next, sizeof displacement);
    in->next += (mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0) + x86_immediate_size(in);
    in->is_variable = index == 4 && (!has_base || base == 4 || base == 5);
    const unsigned target = in->variant | (in->rex & 4U) << 1;
    in->loses_address = !in->map && in->opcode == 0x8b && mode != 3 &&
                        ((has_base && target == base) || target == index);

    const uintptr_t origin = has_base  ? register_value(signal, base)
                             : has_sib ? 0
                                       : (uintptr_t)audit_signal_registers(signal).pc;
    const uintptr_t address = origin + (index == 4 ? 0 : register_value(signal, index) << scale);
    /* EVEX counts a short displacement in operands, whose size is not worked out here. */
    for (intptr_t unit = in->is_evex && mode == 1 ? WIDEST_OPERAND : 1; unit > 0; unit /= 2) {
        in->address = address + (uintptr_t)(displacement * unit);
        if (watched + 7 - in->address < WIDEST_OPERAND + 7)
            return mode != 3;
    }
    return false;
}

/* A compiler may load a variable that the source reads only in one case, and then choose. */
static bool is_conditional(const x86_instruction *in)
{
    for (int i = 0; in->is_variable && i < LONGEST_INSTRUCTION; i++)
        if (in->next[i] == 0x0f && in->next[i + 1] >> 4 == 4 && in->next[i + 2] >= 0xc0)
            return true;
    return in->map == 1 && in->opcode >> 4 == 4;
}

/* Of the C library's vector functions, only memcpy and memmove keep to the bytes that they are
 * given. They share their code, of which one function may follow the other's entry closely. */
static audit_touch vector_touch(const char *pc)
{
    const haft_module *module = haft_module_at(pc);
    const void *const copier = (const void *)memmove;
    if (!module || module != haft_module_at((const void *)raise))
        return AUDIT_TOUCH_VECTOR;
    return haft_unwind_function_at(module->unwind_index, (uintptr_t)pc) - (uintptr_t)copier < 256
               ? AUDIT_TOUCH_LOAD
               : AUDIT_TOUCH_DOUBTFUL;
}

/* Whether a repeated move or store, at @p code, has written the watched bytes. */
static bool fills(const uint8_t *code, const audit_signal *signal, uintptr_t watched)
{
    const uint8_t opcode = code[code[1] == 0x48 ? 2 : 1] & 0xfe;
    const uintptr_t past_source = register_value(signal, 6) - watched;
    const uintptr_t past_target = register_value(signal, 7) - watched;
    return code[0] == 0xf3 && past_target <= INT32_MAX &&
           (opcode == 0xaa || (opcode == 0xa4 && past_target < past_source));
}

/* Copies what surrounds the thread's place into @p code, which starts as zeros, and finds there the
 * instruction that has just run. With @p may_guess, one whose address is lost will do. */
static bool find_instruction(const audit_signal *signal, const void *watched,
                             uint8_t code[CODE_SIZE], bool may_guess, x86_instruction *in)
{
    const uint8_t *const end = code + LONGEST_INSTRUCTION;
    const char *const pc = audit_signal_registers(signal).pc;
    const ptrdiff_t before = haft_is_readable((uintptr_t)(pc - 16) & ~3UL) ? 15 : 0;
    const ptrdiff_t after = haft_is_readable((uintptr_t)(pc + 20) & ~3UL) ? 18 : 0;
    memcpy(code + LONGEST_INSTRUCTION - before, pc - before, (size_t)(before + after));

    bool found = false;
    for (const uint8_t *start = code; start < end && !(found && in->map); start++) {
        x86_instruction tried = {.next = start};
        if (x86_read_opcode(&tried) && (!found || tried.map) &&
            (operand_reaches(&tried, signal, (uintptr_t)watched) ||
             (may_guess && tried.loses_address)) &&
            tried.next == end) {
            *in = tried;
            found = true;
        }
    }
    return found;
}

size_t audit_aligned_width_of(const audit_signal *signal, const void *watched)
{
    uint8_t code[CODE_SIZE] = {0};
    x86_instruction in;
    if (!find_instruction(signal, watched, code, true, &in))
        return 1;
    const size_t width = x86_load_width(&in);
    return in.loses_address || in.address % width == 0 ? width : 1;
}

audit_touch audit_touch_of(const audit_signal *signal, const void *watched)
{
    uint8_t code[CODE_SIZE] = {0};
    const uint8_t *const end = code + LONGEST_INSTRUCTION;
    const char *const pc = audit_signal_registers(signal).pc;
    x86_instruction in;
    if (find_instruction(signal, watched, code, false, &in))
        return in.is_masked            ? AUDIT_TOUCH_DOUBTFUL
               : x86_stores(&in)       ? AUDIT_TOUCH_STORE
               : x86_loads_vector(&in) ? vector_touch(pc - 1)
               : is_conditional(&in)   ? AUDIT_TOUCH_DOUBTFUL
                                       : AUDIT_TOUCH_LOAD;
    /* A repetition traps at its own start, unless it has ended. */
    for (const uint8_t *start = end - 3; start <= end; start++)
        if (fills(start, signal, (uintptr_t)watched))
            return AUDIT_TOUCH_STORE;
    return AUDIT_TOUCH_LOAD;
}

#else

/* There are no watchpoints on other processors; see perf.c. */
audit_touch audit_touch_of(const audit_signal *signal, const void *watched)
{
    (void)signal, (void)watched;
    return AUDIT_TOUCH_DOUBTFUL;
}

size_t audit_aligned_width_of(const audit_signal *signal, const void *watched)
{
    (void)signal, (void)watched;
    return 1;
}

#endif
