/* Runs DWARF's call frame instructions up to one address. The format is in section 6.4 of DWARF 5
 * and in "Exception Frames" of the Linux Standard Base. A function has a description (FDE), which
 * continues a common one (CIE). Whatever is not understood ends the stack there. */
#include "finding/site/unwind_rule.h"

/* DWARF's register numbers. */
#if defined(__x86_64__)
enum {
    FP = 6,
    SP = 7,
    FOLLOWS_SIGNALS = true
};
#elif defined(__aarch64__)
enum {
    FP = 29,
    SP = 31,
    FOLLOWS_SIGNALS = false /* the kernel's tables skip the interrupted function */
};
#else
enum {
    FP = 1 << 16, /* no register, so no table is followed */
    SP,
    FOLLOWS_SIGNALS = false
};
#endif

/* DW_CFA_*. The last three hold an operand in their low six bits. */
enum {
    NOP = 0x00,
    ADVANCE_LOC1 = 0x02,
    ADVANCE_LOC2 = 0x03,
    ADVANCE_LOC4 = 0x04,
    OFFSET_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    REGISTER = 0x09,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE = 0x0b,
    DEF_CFA = 0x0c,
    DEF_CFA_REGISTER = 0x0d,
    DEF_CFA_OFFSET = 0x0e,
    DEF_CFA_EXPRESSION = 0x0f,
    EXPRESSION = 0x10,
    OFFSET_EXTENDED_SF = 0x11,
    DEF_CFA_SF = 0x12,
    DEF_CFA_OFFSET_SF = 0x13,
    VAL_OFFSET = 0x14,
    VAL_OFFSET_SF = 0x15,
    VAL_EXPRESSION = 0x16,
    NEGATE_RA_STATE = 0x2d,
    ARGS_SIZE = 0x2e,
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
};

enum {
    OP_DEREF = 0x06,
    OP_BREG0 = 0x70,
    REMEMBERED_LIMIT = 4 /* compilers nest one deep */
};

typedef struct reader {
    const uint8_t *next, *end;
} reader;

typedef struct machine {
    haft_unwind_rule rule, initial, remembered[REMEMBERED_LIMIT];
    uint32_t remembered_count;
    uint64_t code_factor, return_register;
    int64_t data_factor;
    size_t address_size; /* in the function's description */
    bool has_extra_data;
    uint64_t location; /* from the function's start */
} machine;

static const haft_unwind_place unknown = {.base = HAFT_UNWIND_UNKNOWN};

/* Takes @p size bytes off @p in, or what is left. */
static reader take(reader *in, uint64_t size)
{
    const uint8_t *const start = in->next;
    in->next += haft_min(size, (uint64_t)(in->end - start));
    return (reader){start, in->next};
}

/* Little-endian, as both architectures are. */
HAFT_INLINE uint64_t fixed(reader *in, size_t size)
{
    if (size == 1)
        return in->next < in->end ? *in->next++ : 0;
    const reader bytes = take(in, size);
    uint64_t value = 0;
    memcpy(&value, bytes.next, (size_t)(bytes.end - bytes.next));
    return value;
}

HAFT_INLINE int64_t leb128(reader *in, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = fixed(in, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 63);
    return (int64_t)(is_signed && byte & 0x40 ? value | UINT64_MAX << shift : value);
}

/* Bytes that follow their count. */
static reader block(reader *in)
{
    return take(in, (uint64_t)leb128(in, false));
}

/* A CIE or FDE, after its length. One with a 64-bit length reads as empty. */
static reader entry_at(const uint8_t *start)
{
    const uint64_t length = fixed(&(reader){start, start + 4}, 4);
    return (reader){start + 4, start + 4 + (length == UINT32_MAX ? 0 : length)};
}

/* The size of an address in a DW_EH_PE_* encoding; 0 if it varies. */
static size_t encoded_size(uint64_t encoding)
{
    static const uint8_t sizes[8] = {sizeof(void *), 0, 2, 4, 8};
    return sizes[encoding & 7];
}

static haft_unwind_place place_at(haft_unwind_base base, int64_t offset)
{
    const haft_unwind_place place = {(int32_t)offset, base};
    return place.offset == offset ? place : unknown;
}

static haft_unwind_place from_register(int64_t number, int64_t offset)
{
    return place_at(number == SP   ? HAFT_UNWIND_SP
                    : number == FP ? HAFT_UNWIND_FP
                                   : HAFT_UNWIND_UNKNOWN,
                    offset);
}

/* Realigned and signal frames need one form of expression: a register and an offset, which for the
 * CFA is then read from. */
static haft_unwind_place from_expression(reader in, bool is_read)
{
    const int64_t number = (int64_t)fixed(&in, 1) - OP_BREG0, offset = leb128(&in, true);
    if ((is_read && fixed(&in, 1) != OP_DEREF) || in.next != in.end)
        return unknown;
    return from_register(number, offset);
}

static void set(machine *state, uint64_t number, haft_unwind_place place)
{
    if (number == FP)
        state->rule.fp = place;
    else if (number == state->return_register)
        state->rule.return_address = place;
}

static void set_saved(machine *state, uint64_t number, int64_t factored)
{
    set(state, number, place_at(HAFT_UNWIND_CFA, factored * state->data_factor));
}

static void restore(machine *state, uint64_t number)
{
    set(state, number, number == FP ? state->initial.fp : state->initial.return_address);
}

static void set_cfa(machine *state, haft_unwind_place place, bool is_saved)
{
    state->rule.cfa = place;
    state->rule.cfa_is_saved = is_saved;
}

/* The instructions whose first operand is a register. */
static bool run_on_register(machine *state, uint64_t code, reader *in)
{
    const int64_t number = leb128(in, false);
    switch (code) {
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF:
        set_saved(state, number, leb128(in, code == OFFSET_EXTENDED_SF));
        return true;
    case RESTORE_EXTENDED:
        restore(state, number);
        return true;
    case SAME_VALUE:
        set(state, number, (haft_unwind_place){.base = HAFT_UNWIND_UNCHANGED});
        return true;
    case EXPRESSION:
        set(state, number, from_expression(block(in), false));
        return true;
    case DEF_CFA:
        set_cfa(state, from_register(number, leb128(in, false)), false);
        return true;
    case DEF_CFA_SF:
        set_cfa(state, from_register(number, leb128(in, true) * state->data_factor), false);
        return true;
    case DEF_CFA_REGISTER:
        set_cfa(state, from_register(number, state->rule.cfa.offset), false);
        return true;
    case REGISTER:
    case VAL_OFFSET:
    case VAL_OFFSET_SF:
        leb128(in, false);
        break;
    case VAL_EXPRESSION:
        block(in);
        break;
    case UNDEFINED:
        break;
    default:
        return false;
    }
    set(state, number, unknown);
    return true;
}

HAFT_INLINE bool run_one(machine *state, reader *in)
{
    const uint64_t byte = fixed(in, 1), operand = byte & 0x3f, code = byte - operand ?: byte;
    switch (code) {
    case ADVANCE_LOC:
        state->location += operand * state->code_factor;
        return true;
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        state->location += fixed(in, (size_t)1 << (code - ADVANCE_LOC1)) * state->code_factor;
        return true;
    case OFFSET:
        set_saved(state, operand, leb128(in, false));
        return true;
    case RESTORE:
        restore(state, operand);
        return true;
    case DEF_CFA_OFFSET:
        state->rule.cfa = place_at(state->rule.cfa.base, leb128(in, false));
        return true;
    case DEF_CFA_OFFSET_SF:
        state->rule.cfa = place_at(state->rule.cfa.base, leb128(in, true) * state->data_factor);
        return true;
    case DEF_CFA_EXPRESSION:
        set_cfa(state, from_expression(block(in), true), true);
        return true;
    case REMEMBER_STATE:
        if (state->remembered_count == REMEMBERED_LIMIT)
            return false;
        state->remembered[state->remembered_count++] = state->rule;
        return true;
    case RESTORE_STATE:
        if (state->remembered_count == 0)
            return false;
        state->rule = state->remembered[--state->remembered_count];
        return true;
    case ARGS_SIZE:
        leb128(in, false);
        return true;
    case NOP:
    case NEGATE_RA_STATE: /* every return address is stripped of its signature */
        return true;
    default:
        return run_on_register(state, code, in);
    }
}

static bool run(machine *state, reader in, uint64_t location)
{
    while (in.next < in.end && state->location <= location)
        if (!run_one(state, &in))
            return false;
    return true;
}

/* Reads a CIE, whose letters say which extra data it has, and runs its instructions. */
static bool start(machine *state, reader in)
{
    *state = (machine){.rule.fp.base = HAFT_UNWIND_UNCHANGED, .address_size = sizeof(void *)};
    const uint64_t id = fixed(&in, 4), version = fixed(&in, 1);
    if (id != 0 || (version != 1 && version != 3))
        return false;
    const char *letter = (const char *)in.next;
    take(&in, strlen(letter) + 1);
    state->code_factor = (uint64_t)leb128(&in, false);
    state->data_factor = leb128(&in, true);
    state->return_register = version == 1 ? fixed(&in, 1) : (uint64_t)leb128(&in, false);
    state->has_extra_data = *letter == 'z';
    reader extra = state->has_extra_data ? block(&in) : take(&in, 0);
    for (letter += state->has_extra_data; *letter; letter++) {
        const size_t size = strchr("RPL", *letter) ? encoded_size(fixed(&extra, 1)) : 0;
        if (*letter == 'R' && size)
            state->address_size = size;
        else if (*letter == 'P' && size)
            take(&extra, size);
        else if (*letter == 'S' && FOLLOWS_SIGNALS)
            state->rule.from_signal = true;
        else if (!strchr("LBG", *letter))
            return false;
    }
    const bool understood = run(state, in, 0);
    state->initial = state->rule;
    return understood;
}

/* .eh_frame_hdr, in the one form that linkers write. Its offsets count from its own start. */
typedef struct function_index {
    uint8_t form[4];
    int32_t eh_frame;
    uint32_t count;
    struct function_row {
        int32_t start, description;
    } rows[];
} function_index;

/* The last function that starts at or before @p offset, or NULL. */
static const struct function_row *find_function(const function_index *index, intptr_t offset)
{
    if (!index || memcmp(index->form, "\x01\x1b\x03\x3b", sizeof index->form) != 0)
        return NULL;
    uint32_t low = 0, high = index->count;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (index->rows[middle].start <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &index->rows[low - 1] : NULL;
}

uintptr_t haft_unwind_function_at(const void *unwind_index, uintptr_t address)
{
    const struct function_row *const function =
        find_function(unwind_index, (intptr_t)(address - (uintptr_t)unwind_index));
    return function ? (uintptr_t)unwind_index + (uintptr_t)function->start : 0;
}

haft_unwind_rule haft_unwind_rule_at(const void *unwind_index, uintptr_t address)
{
    static const haft_unwind_rule end_of_stack;
#ifdef __powerpc64__
    /* POWER needs no tables: each frame begins with a pointer to its caller's. */
    if (unwind_index)
        return (haft_unwind_rule){.cfa = {0, HAFT_UNWIND_SP},
                                  .return_address = {16, HAFT_UNWIND_CFA},
                                  .cfa_is_saved = true};
#endif
    const intptr_t offset = (intptr_t)(address - (uintptr_t)unwind_index);
    const struct function_row *const function = find_function(unwind_index, offset);
    if (!function)
        return end_of_stack;

    reader in = entry_at((const uint8_t *)unwind_index + function->description);
    const uint8_t *const here = in.next;
    const uint64_t to_common = fixed(&in, 4), location = (uint64_t)(offset - function->start);
    machine state;
    if (!to_common || !start(&state, entry_at(here - to_common)))
        return end_of_stack;
    take(&in, state.address_size); /* the function's start again */
    if (location >= fixed(&in, state.address_size))
        return end_of_stack;
    if (state.has_extra_data)
        block(&in);
    if (!run(&state, in, location) || state.rule.return_address.base <= HAFT_UNWIND_UNCHANGED)
        return end_of_stack;
    return state.rule;
}
