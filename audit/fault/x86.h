/* Reads as much of an x86-64 instruction as tells what it does to memory and registers. */
#ifndef HAFT_AUDIT_FAULT_X86_H
#define HAFT_AUDIT_FAULT_X86_H

#include "base/common.h"

enum {
    X86_NO_MEMORY = 3, /* the mode of an operand that is a register */
    X86_NO_INDEX = 4,
};

/* A bit for each general register, then one for each vector register, and one for the flags. */
typedef uint64_t x86_registers;
#define X86_FLAGS (UINT64_C(1) << 32)
#define X86_ARGUMENTS UINT64_C(0xff03c7) /* and results */

typedef struct x86_flow {
    x86_registers read, written; /* an address's registers count as read */
} x86_flow;

/* Starts as zeros, but for `next`. */
typedef struct x86_instruction {
    const uint8_t *next;
    uint8_t prefix; /* 0x66, 0xf2, 0xf3 or 0 */
    uint8_t rex;    /* bits 0 to 2 extend the base, the index and `variant`; bit 3 makes 64 bits */
    uint8_t map;    /* of opcodes: 0 for one byte, 1 after 0f, 2 after 0f 38, 3 after 0f 3a */
    uint8_t opcode;
    uint8_t variant; /* the middle bits of ModRM, which some opcodes take as their own */
    bool is_evex, is_masked;
    uint8_t vector_bytes;
    x86_registers third; /* the further operand of the vector extensions */

    /* The operand that may be in memory. */
    uint8_t mode, base, index, scale;
    bool has_base, is_relative; /* the second: to the next instruction */
    bool is_variable;           /* it is at a fixed place, in the frame or the program's data */
    int32_t displacement;
} x86_instruction;

/* Advances `next` past the opcode. Returns false for most that are not followed by a ModRM byte. */
bool x86_read_opcode(x86_instruction *in);

/* After that has returned true, advances to the end of the instruction. */
void x86_read_operands(x86_instruction *in);

/* Both, for any instruction that leads to the next. Returns false for the rest, and for some rare
 * ones; their opcode has then been read. */
bool x86_read(x86_instruction *in);

/* These need only the opcode. The first two take the operand to be in memory. */
bool x86_stores(const x86_instruction *in);
bool x86_loads_vector(const x86_instruction *in);
/* The bytes that it loads, if that is a vector or an integer of 4 or 8 bytes; else 1. */
size_t x86_load_width(const x86_instruction *in);
bool x86_only_moves(const x86_instruction *in); /* perhaps with a conversion */
bool x86_shuffles(const x86_instruction *in);
bool x86_is_logical(const x86_instruction *in); /* and, or, test */
bool x86_sets_truth(const x86_instruction *in); /* setcc */
bool x86_moves_conditionally(const x86_instruction *in);
bool x86_calls_or_returns(const x86_instruction *in);

/* For one that has been read whole. It is right for the usual operands, and knows no implied one
 * but the flags. */
x86_flow x86_flow_of(const x86_instruction *in);

#endif
