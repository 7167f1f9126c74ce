/* An x86 watchpoint traps after its instruction, and that code cannot be read backwards. So each
 * possible start is tried, the furthest first. The right one gives an instruction that ends where
 * the thread is, and whose operand, with the thread's registers, is at the watched address. Where
 * none does, a load has overwritten the register that held its address. */
#include "audit/fault/instruction.h"

#ifdef __x86_64__

enum {
    LONGEST_INSTRUCTION = 15,
    WIDEST_OPERAND = 64,
};

typedef struct instruction {
    const uint8_t *next;
    uint8_t prefix; /* 0x66, 0xf2, 0xf3 or 0 */
    uint8_t rex;    /* bit 0 extends the base register, and bit 1 the index */
    uint8_t map;    /* of opcodes: 0 for one byte, 1 after 0f, 2 after 0f 38, 3 after 0f 3a */
    uint8_t opcode;
    uint8_t variant; /* the middle bits of ModRM, which some opcodes take as their own */
    bool is_evex, is_masked;
    bool is_variable; /* its operand is at a fixed place, in the frame or the program's data */
} instruction;

#define IS_AMONG(opcode, list) (memchr(list, opcode, sizeof(list) - 1) != NULL)

/* The vector extensions pack the prefixes and the map into two to four bytes. */
static void read_vector_prefix(instruction *in)
{
    static const uint8_t prefixes[] = {0, 0x66, 0xf3, 0xf2};
    const uint8_t *bytes = in->next;
    const bool is_short = bytes[0] == 0xc5;
    in->is_evex = bytes[0] == 0x62;
    in->is_masked = in->is_evex && bytes[3] & 7;
    in->rex = is_short ? 0 : ~bytes[1] >> 5 & 3;
    in->map = is_short ? 1 : bytes[1] & 7;
    in->prefix = prefixes[bytes[is_short ? 1 : 2] & 3];
    in->next += is_short ? 2 : in->is_evex ? 4 : 3;
}

/* Returns false for most opcodes that have no operand in memory. */
static bool read_opcode(instruction *in)
{
    for (int i = 0; i < 3 && IS_AMONG(*in->next, "\x66\xf0\xf2\xf3"); i++, in->next++)
        in->prefix = *in->next == 0xf0 ? in->prefix : *in->next;
    if ((*in->next & 0xf0) == 0x40)
        in->rex = *in->next++;
    if (IS_AMONG(*in->next, "\x62\xc4\xc5")) {
        read_vector_prefix(in);
    } else if (*in->next == 0x0f) {
        in->map = in->next[1] == 0x38 ? 2 : in->next[1] == 0x3a ? 3 : 1;
        in->next += in->map == 1 ? 1 : 2;
    }
    const uint8_t opcode = in->opcode = *in->next++;
    in->variant = *in->next >> 3 & 7;
    if (in->map)
        return in->map > 1 || (opcode >= 0x10 && opcode >> 4 != 8 && opcode >> 4 != 3);
    return opcode < 0x40 ? (opcode & 7) < 4
                         : opcode >> 4 == 8 || opcode >> 3 == 0xd8 >> 3 ||
                               IS_AMONG(opcode, "\x63\x69\x6b\xc0\xc1\xc6\xc7\xd0\xd1\xd2\xd3\xf6"
                                                "\xf7\xfe\xff");
}

static size_t immediate_size(const instruction *in)
{
    const uint8_t opcode = in->opcode;
    if (in->map)
        return in->map == 3 || (in->map == 1 && IS_AMONG(opcode, "\x70\xa4\xac\xba\xc2\xc4\xc6"));
    if (IS_AMONG(opcode, "\x69\x81\xc7") || (opcode == 0xf7 && in->variant == 0))
        return in->prefix == 0x66 ? 2 : 4;
    return IS_AMONG(opcode, "\x6b\x80\x83\xc0\xc1\xc6") || (opcode == 0xf6 && in->variant == 0);
}

static uintptr_t register_value(const audit_signal *signal, unsigned number)
{
    static const uint8_t places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                     REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                     REG_R12, REG_R13, REG_R14, REG_R15};
    return (uintptr_t)signal->context->uc_mcontext.gregs[places[number]];
}

/* Reads the rest of the instruction, and returns whether its operand may hold a watched byte. */
static bool operand_reaches(instruction *in, const audit_signal *signal, uintptr_t watched)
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
    in->next += (mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0) + immediate_size(in);
    in->is_variable = index == 4 && (!has_base || base == 4 || base == 5);

    const uintptr_t origin = has_base  ? register_value(signal, base)
                             : has_sib ? 0
                                       : (uintptr_t)audit_signal_registers(signal).pc;
    const uintptr_t address = origin + (index == 4 ? 0 : register_value(signal, index) << scale);
    /* EVEX counts a short displacement in operands, whose size is not worked out here. */
    for (intptr_t unit = in->is_evex && mode == 1 ? WIDEST_OPERAND : 1; unit > 0; unit /= 2)
        if (watched + 7 - (address + (uintptr_t)(displacement * unit)) < WIDEST_OPERAND + 7)
            return mode != 3;
    return false;
}

static bool stores(const instruction *in)
{
    const uint8_t opcode = in->opcode, variant = in->variant;
    if (in->map == 1)
        return IS_AMONG(opcode, "\x11\x13\x17\x29\x2b\x7f\xab\xb0\xb1\xb3\xbb\xc0\xc1\xc3\xc7\xd6"
                                "\xe7") ||
               opcode >> 4 == 9 || (opcode == 0x7e && in->prefix != 0xf3);
    if (in->map)
        return in->map == 3 && IS_AMONG(opcode, "\x14\x15\x16\x17\x19\x1b\x1d\x39\x3b");
    if (opcode < 0x38)
        return (opcode & 7) < 2; /* arithmetic into memory */
    if (IS_AMONG(opcode, "\x80\x81\x83"))
        return variant != 7; /* all but the comparison */
    if (IS_AMONG(opcode, "\xd9\xdb\xdd\xdf"))
        return variant != 0 && variant != 4 && variant != 5; /* the x87 unit's */
    if (IS_AMONG(opcode, "\xf6\xf7\xfe\xff"))
        return variant >> 1 == (opcode < 0xfe); /* not and neg; inc and dec */
    return IS_AMONG(opcode, "\x86\x87\x88\x89\x8f\xc0\xc1\xc6\xc7\xd0\xd1\xd2\xd3");
}

static bool loads_vector(const instruction *in)
{
    const uint8_t opcode = in->opcode;
    if (in->map == 1 && in->prefix >= 0xf2)
        return opcode == 0x6f || opcode == 0xf0; /* the other such opcodes take one number */
    if (in->map == 1)
        return IS_AMONG(opcode, "\x10\x14\x15\x28\xc2\xc6") || opcode >= 0xd0 ||
               (opcode >= 0x50 && opcode < 0x7e && opcode != 0x6e);
    /* Not the fused multiplications of one number, the broadcasts, or the insertions. */
    if (in->map == 2)
        return !(opcode >= 0x99 && opcode <= 0xbf && (opcode & 9) == 9) &&
               !IS_AMONG(opcode, "\x18\x19\x58\x59\x78\x79");
    return in->map == 3 && !IS_AMONG(opcode, "\x0a\x0b\x20\x21\x22");
}

/* A compiler may load a variable that the source reads only in one case, and then choose. */
static bool is_conditional(const instruction *in)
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

audit_touch audit_touch_of(const audit_signal *signal, const void *watched)
{
    /* A copy, with zeros for what lies on a page that cannot be read. */
    uint8_t code[4 * LONGEST_INSTRUCTION + 4] = {0};
    const uint8_t *const end = code + LONGEST_INSTRUCTION;
    const char *const pc = audit_signal_registers(signal).pc;
    const ptrdiff_t before = haft_is_readable((uintptr_t)(pc - 16) & ~3UL) ? 15 : 0;
    const ptrdiff_t after = haft_is_readable((uintptr_t)(pc + 20) & ~3UL) ? 18 : 0;
    memcpy(code + LONGEST_INSTRUCTION - before, pc - before, (size_t)(before + after));

    for (const uint8_t *start = code; start < end; start++) {
        instruction in = {.next = start};
        if (!read_opcode(&in) || !operand_reaches(&in, signal, (uintptr_t)watched) ||
            in.next != end)
            continue;
        if (in.is_masked || (in.map == 2 && IS_AMONG(in.opcode, "\x2c\x2d\x2e\x2f\x8c\x8e")))
            return AUDIT_TOUCH_DOUBTFUL;
        return stores(&in)           ? AUDIT_TOUCH_STORE
               : loads_vector(&in)   ? vector_touch(pc - 1)
               : is_conditional(&in) ? AUDIT_TOUCH_DOUBTFUL
                                     : AUDIT_TOUCH_LOAD;
    }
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

#endif
