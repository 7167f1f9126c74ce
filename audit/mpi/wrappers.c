/* Each wrapper is a few instructions that gather the arguments, so that some 1,400 of them compile
 * in seconds. The tables hold no pointers, which every process of a job would have to relocate. */
#include "audit/mpi/wrappers.h"

#define COUNT(...) FOURTEENTH(__VA_ARGS__, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define FOURTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, count, ...) count
#define PASTE(left, right) left##right
#define FOR_COUNT(prefix, count) PASTE(prefix, count)

/* clang-format off */
#define WORDS_1(type) type a
#define WORDS_2(type) WORDS_1(type), type b
#define WORDS_3(type) WORDS_2(type), type c
#define WORDS_4(type) WORDS_3(type), type d
#define WORDS_5(type) WORDS_4(type), type e
#define WORDS_6(type) WORDS_5(type), type f
#define WORDS_7(type) WORDS_6(type), type g
#define WORDS_8(type) WORDS_7(type), type h
#define WORDS_9(type) WORDS_8(type), type i
#define WORDS_10(type) WORDS_9(type), type j
#define WORDS_11(type) WORDS_10(type), type k
#define WORDS_12(type) WORDS_11(type), type l
#define WORDS_13(type) WORDS_12(type), type m

/* An initialiser would also clear the words that the call does not have. */
#define GATHER_1 call.arguments[0] = a
#define GATHER_2 GATHER_1, call.arguments[1] = b
#define GATHER_3 GATHER_2, call.arguments[2] = c
#define GATHER_4 GATHER_3, call.arguments[3] = d
#define GATHER_5 GATHER_4, call.arguments[4] = e
#define GATHER_6 GATHER_5, call.arguments[5] = f
#define GATHER_7 GATHER_6, call.arguments[6] = g
#define GATHER_8 GATHER_7, call.arguments[7] = h
#define GATHER_9 GATHER_8, call.arguments[8] = i
#define GATHER_10 GATHER_9, call.arguments[9] = j
#define GATHER_11 GATHER_10, call.arguments[10] = k
#define GATHER_12 GATHER_11, call.arguments[11] = l
#define GATHER_13 GATHER_12, call.arguments[12] = m
/* clang-format on */

audit_entry audit_entries[AUDIT_ENTRY_COUNT];

/* Each wrapper makes its own indirect call, which the processor can then foresee. The acquire pairs
 * with the release in binding.c. */
#define WRAPPER(symbol, number, count)                                                  \
    static audit_word wrap_##symbol(FOR_COUNT(WORDS_, count)(audit_word))               \
    {                                                                                   \
        audit_call call;                                                                \
        call.caller = HAFT_CALLER;                                                      \
        FOR_COUNT(GATHER_, count);                                                      \
        call.entry = &audit_entries[number];                                            \
        return atomic_load_explicit(&call.entry->handler, memory_order_acquire)(&call); \
    }

/* MPI's own code fills most of the instruction TLB, so the frequent ones share a page or two. */
#define PLACE_frequent ~, AUDIT_HOT
#define PLACE_quick ~, AUDIT_HOT
#define SECOND(first, second, ...) second
#define CHOOSE(...) SECOND(__VA_ARGS__)

#define PLAIN(name) ((size_t)2 * AUDIT_ROW_##name)
#define TWIN(name) (PLAIN(name) + 1)

#define ROW(name, handler, ...)                    \
    CHOOSE(PLACE_##handler, , ~)                   \
    WRAPPER(name, PLAIN(name), COUNT(__VA_ARGS__)) \
    WRAPPER(P##name, TWIN(name), COUNT(__VA_ARGS__))
#define INNER(symbol, shown, handler, ...) WRAPPER(symbol, TWIN(symbol), COUNT(__VA_ARGS__))
#include "audit/mpi/calls.def"

uintptr_t audit_wrapper(size_t number)
{
    switch (number) {
#define CASE(number, symbol) \
    case number:             \
        return (uintptr_t)wrap_##symbol;
#define ROW(name, ...) CASE(PLAIN(name), name) CASE(TWIN(name), P##name)
#define INNER(symbol, ...) CASE(TWIN(symbol), symbol)
#include "audit/mpi/calls.def"
    default:
        return 0;
    }
}

const char *audit_wrapper_name(size_t number)
{
    static const char twin_names[AUDIT_ROW_COUNT][40] = {
#define ROW(name, ...) "P" #name,
#define INNER(name, ...) #name,
#include "audit/mpi/calls.def"
    };
    return twin_names[number / 2] + (number % 2 == 0);
}
