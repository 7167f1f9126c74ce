/* The opcodes are those that compilers and the C library use on data. */
#include "audit/fault/x86.h"

#define IS_AMONG(opcode, list) (memchr(list, opcode, sizeof(list) - 1) != NULL)
#define GENERAL(number) (UINT64_C(1) << (number))
#define VECTOR(number) (GENERAL(number) << 16)

/* The vector extensions pack the prefixes and the map into two to four bytes. */
static void read_vector_prefix(x86_instruction *in)
{
    static const uint8_t prefixes[] = {0, 0x66, 0xf3, 0xf2};
    const uint8_t *bytes = in->next;
    const bool is_short = bytes[0] == 0xc5;
    in->is_evex = bytes[0] == 0x62;
    in->is_masked = in->is_evex && bytes[3] & 7;
    in->rex = ~bytes[1] >> 5 & (is_short ? 4 : 7);
    /* All ones stand for register 0, and also for none. */
    in->third = VECTOR(~bytes[is_short ? 1 : 2] >> 3 & 15);
    in->vector_bytes <<=
        in->is_evex ? haft_min(bytes[3] >> 5 & 3, 2) : bytes[is_short ? 1 : 2] >> 2 & 1;
    in->map = is_short ? 1 : bytes[1] & 7;
    in->prefix = prefixes[bytes[is_short ? 1 : 2] & 3];
    in->next += is_short ? 2 : in->is_evex ? 4 : 3;
}

bool x86_read_opcode(x86_instruction *in)
{
    in->vector_bytes = 16;
    for (int i = 0; i < 3 && IS_AMONG(*in->next, "\x2e\x3e\x64\x65\x66\xf0\xf2\xf3");
         i++, in->next++)
        in->prefix = *in->next == 0x66 || *in->next >= 0xf2 ? *in->next : in->prefix;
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
    in->is_masked |= in->map == 2 && IS_AMONG(opcode, "\x2c\x2d\x2e\x2f\x8c\x8e");
    if (in->map)
        return in->map > 1 ||
               (opcode >= 0x10 && opcode != 0x77 && opcode >> 4 != 8 && opcode >> 4 != 3);
    return opcode < 0x40 ? (opcode & 7) < 4
                         : opcode >> 4 == 8 || opcode >> 3 == 0xd8 >> 3 ||
                               IS_AMONG(opcode, "\x63\x69\x6b\xc0\xc1\xc6\xc7\xd0\xd1\xd2\xd3\xf6"
                                                "\xf7\xfe\xff");
}

static size_t immediate_size(const x86_instruction *in)
{
    const uint8_t opcode = in->opcode;
    if (in->map)
        return in->map == 3 ||
               (in->map == 1 && IS_AMONG(opcode, "\x70\x71\x72\x73\xa4\xac\xba\xc2\xc4\xc5\xc6"));
    if (IS_AMONG(opcode, "\x69\x81\xc7") || (opcode == 0xf7 && in->variant == 0))
        return in->prefix == 0x66 ? 2 : 4;
    return IS_AMONG(opcode, "\x6b\x80\x83\xc0\xc1\xc6") || (opcode == 0xf6 && in->variant == 0);
}

void x86_read_operands(x86_instruction *in)
{
    in->mode = *in->next >> 6;
    in->base = *in->next++ & 7;
    in->index = X86_NO_INDEX;
    const bool has_sib = in->mode != X86_NO_MEMORY && in->base == 4;
    if (has_sib) {
        in->scale = *in->next >> 6;
        in->index = (*in->next >> 3 & 7) | (in->rex & 2) << 2;
        in->base = *in->next++ & 7;
    }
    in->has_base = in->mode != 0 || in->base != 5;
    in->is_relative = !in->has_base && !has_sib;
    in->base |= (in->rex & 1) << 3;
    in->is_variable =
        in->index == X86_NO_INDEX && (!in->has_base || in->base == 4 || in->base == 5);
    const bool is_far = in->mode == 2 || !in->has_base;
    in->displacement = in->mode == 1 ? (int8_t)*in->next : 0;
    if (is_far)
        memcpy(&in->displacement, in->next, sizeof in->displacement);
    in->next += (is_far ? 4 : in->mode == 1) + immediate_size(in);
}

/* The short forms, on the first register and a constant. */
static bool is_short_arithmetic(const x86_instruction *in)
{
    return in->map == 0 &&
           (in->opcode < 0x40 ? (in->opcode & 6) == 4 : in->opcode >> 1 == 0xa8 >> 1);
}

static bool sets_constant(const x86_instruction *in)
{
    return in->map == 0 && in->opcode >> 3 == 0xb8 >> 3;
}

bool x86_read(x86_instruction *in)
{
    if (x86_read_opcode(in)) {
        x86_read_operands(in);
        return in->map || in->opcode != 0xff || in->variant < 2; /* the others call, jump or push */
    }
    const size_t constant = in->prefix == 0x66 ? 2 : 4;
    in->mode = X86_NO_MEMORY;
    if (sets_constant(in))
        in->next += in->rex & 8 ? 8 : constant;
    else if (is_short_arithmetic(in))
        in->next += in->opcode & 1 ? constant : 1;
    else
        return in->map == 0 && (in->opcode >> 4 == 5 || IS_AMONG(in->opcode, "\x90\x98\x99"));
    return true;
}

bool x86_stores(const x86_instruction *in)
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
    return IS_AMONG(opcode, "\x86\x87\x88\x89\x8f\xa2\xa3\xaa\xab\xc0\xc1\xc6\xc7\xd0\xd1\xd2\xd3");
}

bool x86_loads_vector(const x86_instruction *in)
{
    const uint8_t opcode = in->opcode;
    /* These prefixes make some opcodes take one number. Before others they may be only the end of
     * the previous instruction. */
    if (in->map == 1 && in->prefix >= 0xf2 &&
        IS_AMONG(opcode, "\x10\x51\x52\x53\x58\x59\x5a\x5c\x5d\x5e\x5f\xc2"))
        return false;
    if (in->map == 1)
        return IS_AMONG(opcode, "\x10\x14\x15\x28\xc2\xc6") || opcode >= 0xd0 ||
               (opcode >= 0x50 && opcode < 0x7e && opcode != 0x6e);
    /* Not the fused multiplications of one number, the broadcasts, or the insertions. */
    if (in->map == 2)
        return !(opcode >= 0x99 && opcode <= 0xbf && (opcode & 9) == 9) &&
               !IS_AMONG(opcode, "\x18\x19\x58\x59\x78\x79");
    return in->map == 3 && !IS_AMONG(opcode, "\x0a\x0b\x20\x21\x22");
}

size_t x86_load_width(const x86_instruction *in)
{
    if (x86_loads_vector(in))
        return in->vector_bytes;
    const bool is_move_or_arithmetic = in->opcode == 0x8b || (in->opcode < 0x40 && in->opcode % 2);
    return in->map || in->prefix || !is_move_or_arithmetic ? 1 : in->rex & 8 ? 8 : 4;
}

bool x86_only_moves(const x86_instruction *in)
{
    return in->map == 0 ? IS_AMONG(in->opcode, "\x63\x88\x89\x8a\x8b\x8d\xc6\xc7")
           : in->map == 1
               ? IS_AMONG(in->opcode, "\x10\x11\x28\x29\x2a\x5a\x6e\x6f\x7e\x7f\xb6\xb7\xbe\xbf")
               : in->map == 2 && IS_AMONG(in->opcode, "\x18\x19\x58\x59");
}

/* Also what masks or shifts lanes away, and what stores a part. Not the joining of two halves. */
bool x86_shuffles(const x86_instruction *in)
{
    const uint8_t opcode = in->opcode;
    if (in->map == 1)
        return IS_AMONG(opcode,
                        "\x12\x13\x14\x15\x16\x17\x60\x61\x62\x63\x67\x68\x69\x6a\x6b\x6c\x6d"
                        "\x70\x71\x72\x73\xc5\xc6\xd6\xdb");
    if (in->map == 2)
        return IS_AMONG(opcode,
                        "\x00\x0c\x0d\x10\x14\x15\x16\x2b\x36\x75\x76\x77\x7d\x7e\x7f\x8d") ||
               (in->prefix == 0xf3 && opcode >> 4 == 3);
    return in->map == 3 &&
           !IS_AMONG(opcode, "\x08\x09\x0a\x0b\x18\x1a\x1e\x1f\x25\x38\x3a\x3e\x3f");
}

bool x86_is_logical(const x86_instruction *in)
{
    return in->map == 0 && IS_AMONG(in->opcode, "\x08\x09\x0a\x0b\x20\x21\x22\x23\x84\x85");
}

bool x86_sets_truth(const x86_instruction *in)
{
    return in->map == 1 && in->opcode >> 4 == 9;
}

bool x86_moves_conditionally(const x86_instruction *in)
{
    return in->map == 1 && in->opcode >> 4 == 4;
}

bool x86_calls_or_returns(const x86_instruction *in)
{
    return in->map == 0 && IS_AMONG(in->opcode, "\xc3\xc9\xe8\xff");
}

/* Whether the middle bits of ModRM are part of the opcode, and name no register. */
static bool is_group(const x86_instruction *in)
{
    if (in->map == 1)
        return x86_sets_truth(in) || IS_AMONG(in->opcode, "\x1f\x71\x72\x73\xba");
    return in->map == 0 && (in->opcode >= 0xc0 || IS_AMONG(in->opcode, "\x80\x81\x83"));
}

static bool only_compares(const x86_instruction *in)
{
    const uint8_t opcode = in->opcode;
    if (in->map)
        return in->map == 1 && IS_AMONG(opcode, "\x2e\x2f");
    return opcode >> 3 == 0x38 >> 3 || IS_AMONG(opcode, "\x84\x85\xa8\xa9") ||
           (IS_AMONG(opcode, "\x80\x81\x83") && in->variant == 7) ||
           (IS_AMONG(opcode, "\xf6\xf7") && in->variant == 0);
}

x86_flow x86_flow_of(const x86_instruction *in)
{
    const uint8_t opcode = in->opcode;
    if (sets_constant(in))
        return (x86_flow){0, GENERAL((opcode & 7) | (in->rex & 1) << 3)};
    if (is_short_arithmetic(in))
        return (x86_flow){GENERAL(0), X86_FLAGS | (only_compares(in) ? 0 : GENERAL(0))};
    if (!in->has_base && in->mode == X86_NO_MEMORY)
        return (x86_flow){0, 0};

    const bool is_general = in->map == 0 || x86_moves_conditionally(in) ||
                            (in->map == 1 && opcode >= 0x90 && opcode < 0xc2);
    const bool from_general = is_general || (in->map == 1 && IS_AMONG(opcode, "\x2a\x6e"));
    const unsigned number = in->variant | (in->rex & 4) << 1;
    const x86_registers first = is_group(in) ? 0 : is_general ? GENERAL(number) : VECTOR(number);
    const x86_registers second = in->mode != X86_NO_MEMORY ? 0
                                 : from_general            ? GENERAL(in->base)
                                                           : VECTOR(in->base);
    const x86_registers address = in->mode == X86_NO_MEMORY
                                      ? 0
                                      : (in->has_base ? GENERAL(in->base) : 0) |
                                            (in->index == X86_NO_INDEX ? 0 : GENERAL(in->index));
    const x86_registers target = x86_stores(in) || is_group(in) ? second : first;
    const x86_registers source = target == first ? second : first;
    if (x86_only_moves(in))
        return (x86_flow){source | address, target};
    if (x86_sets_truth(in))
        return (x86_flow){X86_FLAGS, target};
    const x86_registers all = first | second | address | in->third;
    if (x86_moves_conditionally(in))
        return (x86_flow){all | X86_FLAGS, target};
    return (x86_flow){all, only_compares(in) ? X86_FLAGS : target | (is_general ? X86_FLAGS : 0)};
}
