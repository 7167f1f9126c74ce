/* The opcodes are those that compilers and the C library use on data. */
#include "audit/fault/x86.h"

#define IS_AMONG(opcode, list) (memchr(list, opcode, sizeof(list) - 1) != NULL)

/* The vector extensions pack the prefixes and the map into two to four bytes. */
static void read_vector_prefix(x86_instruction *in)
{
    static const uint8_t prefixes[] = {0, 0x66, 0xf3, 0xf2};
    const uint8_t *bytes = in->next;
    const bool is_short = bytes[0] == 0xc5;
    in->is_evex = bytes[0] == 0x62;
    in->is_masked = in->is_evex && bytes[3] & 7;
    in->rex = is_short ? 0 : ~bytes[1] >> 5 & 3;
    in->map = is_short ? 1 : bytes[1] & 7;
    in->prefix = prefixes[bytes[is_short ? 1 : 2] & 3];
    in->widening = in->is_evex ? bytes[3] >> 5 & 3 : bytes[is_short ? 1 : 2] >> 2 & 1;
    in->next += is_short ? 2 : in->is_evex ? 4 : 3;
}

bool x86_read_opcode(x86_instruction *in)
{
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
        return in->map > 1 || (opcode >= 0x10 && opcode >> 4 != 8 && opcode >> 4 != 3);
    return opcode < 0x40 ? (opcode & 7) < 4
                         : opcode >> 4 == 8 || opcode >> 3 == 0xd8 >> 3 ||
                               IS_AMONG(opcode, "\x63\x69\x6b\xc0\xc1\xc6\xc7\xd0\xd1\xd2\xd3\xf6"
                                                "\xf7\xfe\xff");
}

size_t x86_immediate_size(const x86_instruction *in)
{
    const uint8_t opcode = in->opcode;
    if (in->map)
        return in->map == 3 || (in->map == 1 && IS_AMONG(opcode, "\x70\xa4\xac\xba\xc2\xc4\xc6"));
    if (IS_AMONG(opcode, "\x69\x81\xc7") || (opcode == 0xf7 && in->variant == 0))
        return in->prefix == 0x66 ? 2 : 4;
    return IS_AMONG(opcode, "\x6b\x80\x83\xc0\xc1\xc6") || (opcode == 0xf6 && in->variant == 0);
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
        return (size_t)16 << in->widening;
    const bool is_move_or_arithmetic = in->opcode == 0x8b || (in->opcode < 0x40 && in->opcode % 2);
    return in->map || in->prefix || !is_move_or_arithmetic ? 1 : in->rex & 8 ? 8 : 4;
}
