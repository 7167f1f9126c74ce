/* Unwind tables written byte by byte, with the instructions that compilers seldom use and the
 * mistakes that must end a stack. */
#include "tests/support/support.h"

#include "finding/site/unwind_rule.h"

#if defined(__x86_64__) || defined(__aarch64__)

SUITE(unwind_rule);

enum {
#ifdef __x86_64__
    FP = 6,
    SP = 7,
#else
    FP = 29,
    SP = 31,
#endif
    RA = 16,
    OTHER = 3,
    BREG = 0x70,
    START = 0x1000, /* of the one function, from the index */
    LENGTH = 0x20000,
};

typedef struct bytes {
    const uint8_t *start;
    uint32_t size;
} bytes;

#define BYTES(...) ((bytes){(const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})})

/* The CFA is SP + 8, and the return address lies just below it. The data factor is -8. */
#define FACTORS 1, 0x78, RA
#define ENTRY 0x0c, SP, 8, 0x80 | RA, 1
#define USUAL_CIE BYTES(0, 0, 0, 0, 1, 'z', 'R', 0, FACTORS, 1, 0x1b, ENTRY)

static struct {
    uint8_t form[4];
    int32_t eh_frame, count, start, description;
    uint8_t entries[256];
} table;

static uint8_t *put_word(uint8_t *out, size_t word)
{
    return mempcpy(out, &(uint32_t){(uint32_t)word}, sizeof(uint32_t));
}

/* Returns the FDE. Its @p program starts with the extra data, if the CIE announces any. */
static uint8_t *write_table(bytes common, bytes program)
{
    uint8_t *const fde = mempcpy(put_word(table.entries, common.size), common.start, common.size);
    uint8_t *out = put_word(fde, 12 + program.size);
    out = put_word(out, (size_t)(out - table.entries));
    memcpy(put_word(put_word(out, 0), LENGTH), program.start, program.size);
    memcpy(table.form, "\x01\x1b\x03\x3b", sizeof table.form);
    table.count = 1;
    table.start = START;
    table.description = (int32_t)(fde - (uint8_t *)&table);
    return fde;
}

static char *put_place(char *out, haft_unwind_place place)
{
    static const char *const bases[] = {"?", "same", "sp", "fp", "cfa"};
    out = stpcpy(out, bases[place.base]);
    return place.base > HAFT_UNWIND_UNCHANGED ? out + sprintf(out, "%+d", (int)place.offset) : out;
}

/* The CFA, with * if it is read from there, then the return address and the frame pointer. */
static const char *rule_at(int location)
{
    static char text[64];
    const haft_unwind_rule rule = haft_unwind_rule_at(&table, (uintptr_t)&table + START + location);
    if (rule.cfa.base == HAFT_UNWIND_UNKNOWN)
        return "end";
    char *out = put_place(stpcpy(text, rule.cfa_is_saved ? "*" : ""), rule.cfa);
    put_place(stpcpy(put_place(stpcpy(out, " "), rule.return_address), " "), rule.fp);
    return text;
}

static void expect_rule(int location, const char *expected, size_t row)
{
    const char *const got = rule_at(location);
    cr_assert(strcmp(got, expected) == 0, "row %zu: \"%s\", not \"%s\"", row, got, expected);
}

Test(unwind_rule, follows_each_instruction)
{
    const struct {
        bytes program;
        const char *rule;
    } rows[] = {
        {BYTES(0, 0), "sp+8 cfa-8 same"},
        {BYTES(0, 0x0e, 0x80, 1), "sp+128 cfa-8 same"},
        {BYTES(0, 0x13, 0x7c), "sp+32 cfa-8 same"},
        {BYTES(0, 0x12, FP, 0x7e), "fp+16 cfa-8 same"},
        {BYTES(0, 0x0d, FP), "fp+8 cfa-8 same"},
        {BYTES(0, 0x05, FP, 2), "sp+8 cfa-8 cfa-16"},
        {BYTES(0, 0x11, FP, 0x7f), "sp+8 cfa-8 cfa+8"},
        {BYTES(0, 0x80 | FP, 2, 0xc0 | FP), "sp+8 cfa-8 same"},
        {BYTES(0, 0x80 | RA, 5, 0x06, RA), "sp+8 cfa-8 same"},
        {BYTES(0, 0x80 | FP, 2, 0x08, FP), "sp+8 cfa-8 same"},
        {BYTES(0, 0x80 | OTHER, 2, 0x2e, 0x40, 0x2d), "sp+8 cfa-8 same"},
        {BYTES(0, 0x0a, 0x0e, 64, 0x0b), "sp+8 cfa-8 same"},
        {BYTES(0, 0x0f, 3, BREG + FP, 0x78, 0x06), "*fp-8 cfa-8 same"},
        {BYTES(0, 0x10, FP, 2, BREG + SP, 24), "sp+8 cfa-8 sp+24"},
        /* Rules that are not kept lose the register, and the instructions after them still run. */
        {BYTES(0, 0x07, FP, 0x0e, 16), "sp+16 cfa-8 ?"},
        {BYTES(0, 0x09, FP, OTHER, 0x0e, 16), "sp+16 cfa-8 ?"},
        {BYTES(0, 0x14, FP, 1, 0x0e, 16), "sp+16 cfa-8 ?"},
        {BYTES(0, 0x15, FP, 1, 0x0e, 16), "sp+16 cfa-8 ?"},
        {BYTES(0, 0x16, FP, 2, BREG + SP, 0, 0x0e, 16), "sp+16 cfa-8 ?"},
        {BYTES(0, 0x10, FP, 3, BREG + SP, 0, 0x06), "sp+8 cfa-8 ?"},
        /* What cannot be followed. */
        {BYTES(0, 0x07, RA), "end"},
        {BYTES(0, 0x0d, OTHER), "end"},
        {BYTES(0, 0x0f, 2, BREG + FP, 0x78), "end"},
        {BYTES(0, 0x0e, 0x80, 0x80, 0x80, 0x80, 1), "end"},
        {BYTES(0, 0x0e, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x81), "end"},
        {BYTES(0, 0x0b), "end"},
        {BYTES(0, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a), "end"},
        {BYTES(0, 0x3f, 0), "end"},
    };
    for (size_t row = 0; row < HAFT_COUNT_OF(rows); row++) {
        write_table(USUAL_CIE, rows[row].program);
        expect_rule(0, rows[row].rule, row);
    }
}

Test(unwind_rule, changes_at_the_location_that_each_advance_names)
{
    write_table(USUAL_CIE, BYTES(0, 0x41, 0x0e, 16, 0x02, 99, 0x0e, 24, 0x03, 0, 1, 0x0e, 32, 0x04,
                                 0, 0, 1, 0, 0x0e, 40));
    const int starts[] = {0, 1, 100, 356, 65892, LENGTH};
    for (size_t row = 0; row + 1 < HAFT_COUNT_OF(starts); row++) {
        char rule[32];
        snprintf(rule, sizeof rule, "sp+%zu cfa-8 same", 8 + 8 * row);
        expect_rule(starts[row], rule, row);
        expect_rule(starts[row + 1] - 1, rule, row);
    }
    expect_rule(-1, "end", 0);
    expect_rule(LENGTH, "end", 0);
}

Test(unwind_rule, reads_each_form_of_common_entry_or_ends_the_stack)
{
    const struct {
        bytes common;
        const char *rule;
    } rows[] = {
        {BYTES(0, 0, 0, 0, 3, 'z', 'R', 0, FACTORS, 1, 0x1b, ENTRY), "sp+16 cfa-8 same"},
        {BYTES(0, 0, 0, 0, 1, 'z', 'P', 'L', 'R', 0, FACTORS, 7, 0x9b, 1, 1, 1, 1, 0x1b, 0x1b,
               ENTRY),
         "sp+16 cfa-8 same"},
        {BYTES(1, 0, 0, 0, 1, 'z', 'R', 0, FACTORS, 1, 0x1b, ENTRY), "end"},
        {BYTES(0, 0, 0, 0, 4, 'z', 'R', 0, FACTORS, 1, 0x1b, ENTRY), "end"},
        {BYTES(0, 0, 0, 0, 1, 'z', 'R', 0, FACTORS, 1, 0x01, ENTRY), "end"},
        {BYTES(0, 0, 0, 0, 1, 'z', 'P', 'R', 0, FACTORS, 3, 0x01, 0x1b, 0x1b, ENTRY), "end"},
        {BYTES(0, 0, 0, 0, 1, 'z', 'R', 'X', 0, FACTORS, 1, 0x1b, ENTRY), "end"},
        {BYTES(0, 0, 0, 0, 1, 'z', 'R', 0, FACTORS, 1, 0x1b, ENTRY, 0x3f), "end"},
    };
    for (size_t row = 0; row < HAFT_COUNT_OF(rows); row++) {
        write_table(rows[row].common, BYTES(0, 0x0e, 16));
        expect_rule(0, rows[row].rule, row);
    }
    /* With no letters, addresses have 8 bytes: the start takes both words, and the length follows.
     */
    write_table(BYTES(0, 0, 0, 0, 1, 0, FACTORS, ENTRY), BYTES(9, 0, 0, 0, 0, 0, 0, 0, 0x0e, 16));
    expect_rule(8, "sp+16 cfa-8 same", 0);
    expect_rule(9, "end", 0);
}

Test(unwind_rule, ends_the_stack_at_a_form_of_table_that_it_does_not_know)
{
    put_word(write_table(USUAL_CIE, BYTES(0)), UINT32_MAX); /* a 64-bit length */
    expect_rule(0, "end", 0);
    write_table(USUAL_CIE, BYTES(0));
    expect_rule(0, "sp+8 cfa-8 same", 1);
    table.form[3] = 0x3c;
    expect_rule(0, "end", 2);
}

#endif
