/* Reads as much of an x86-64 instruction as tells what it does to memory. */
#ifndef HAFT_AUDIT_FAULT_X86_H
#define HAFT_AUDIT_FAULT_X86_H

#include "base/common.h"

/* Starts as zeros, but for `next`. */
typedef struct x86_instruction {
    const uint8_t *next;
    uint8_t prefix; /* 0x66, 0xf2, 0xf3 or 0 */
    uint8_t rex;    /* bits 0 to 2 extend the base, the index and the other register */
    uint8_t map;    /* of opcodes: 0 for one byte, 1 after 0f, 2 after 0f 38, 3 after 0f 3a */
    uint8_t opcode;
    uint8_t variant;  /* the middle bits of ModRM, which some opcodes take as their own */
    uint8_t widening; /* a vector has 16 bytes, doubled this many times */
    bool is_evex, is_masked;
    bool is_variable;   /* its operand is at a fixed place, in the frame or the program's data */
    bool loses_address; /* it loads into a register that was part of the operand's address */
    uintptr_t address;  /* of its operand, where the reader has worked that out */
} x86_instruction;

/* Advances `next` past the opcode. Returns false for most that are not followed by a ModRM byte. */
bool x86_read_opcode(x86_instruction *in);

/* These are for an instruction whose opcode has been read, and which has an operand in memory. */
size_t x86_immediate_size(const x86_instruction *in);
bool x86_stores(const x86_instruction *in);
bool x86_loads_vector(const x86_instruction *in);
/* The bytes that it loads, if that is a vector or an integer of 4 or 8 bytes; else 1. */
size_t x86_load_width(const x86_instruction *in);

#endif
