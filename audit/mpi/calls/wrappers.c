/* The wrappers, to which MPI's symbols are pointed. Each only gathers its arguments and calls its
 * entry's handler, so that some 1,400 of them compile in seconds. The tables hold no pointers,
 * which every process of a job would have to relocate. */
#include "audit/mpi/calls/call.h"

#define COUNT(...) FOURTEENTH(__VA_ARGS__, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define FOURTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, count, ...) count
#define PASTE(left, right) left##right
#define FOR_COUNT(prefix, count) PASTE(prefix, count)

#define EACH_1(DO) DO(0)
#define EACH_2(DO) EACH_1(DO), DO(1)
#define EACH_3(DO) EACH_2(DO), DO(2)
#define EACH_4(DO) EACH_3(DO), DO(3)
#define EACH_5(DO) EACH_4(DO), DO(4)
#define EACH_6(DO) EACH_5(DO), DO(5)
#define EACH_7(DO) EACH_6(DO), DO(6)
#define EACH_8(DO) EACH_7(DO), DO(7)
#define EACH_9(DO) EACH_8(DO), DO(8)
#define EACH_10(DO) EACH_9(DO), DO(9)
#define EACH_11(DO) EACH_10(DO), DO(10)
#define EACH_12(DO) EACH_11(DO), DO(11)
#define EACH_13(DO) EACH_12(DO), DO(12)

#define PARAMETER(index) audit_word word##index
/* An initialiser would also clear the words that the call does not have. */
#define GATHER(index) call.arguments[index] = word##index

audit_entry audit_entries[AUDIT_ENTRY_COUNT];

/* Each wrapper makes its own indirect call, which the processor can then foresee. The acquire pairs
 * with the release in binding.c. */
#define WRAPPER(symbol, number, count)                                                  \
    static audit_word wrap_##symbol(FOR_COUNT(EACH_, count)(PARAMETER))                 \
    {                                                                                   \
        audit_call call;                                                                \
        call.caller = HAFT_CALLER;                                                      \
        FOR_COUNT(EACH_, count)(GATHER);                                                \
        call.entry = &audit_entries[number];                                            \
        return atomic_load_explicit(&call.entry->handler, memory_order_acquire)(&call); \
    }

/* MPI's own code fills most of the instruction TLB, so the frequent ones share a page or two. */
#define PLACE_usual
#define PLACE_frequent AUDIT_HOT
#define PLACE_quick AUDIT_HOT

#define PLAIN(name) ((size_t)2 * AUDIT_ROW_##name)
#define TWIN(name) (PLAIN(name) + 1)

#define ROW(name, speed, traits, ...)                            \
    PLACE_##speed WRAPPER(name, PLAIN(name), COUNT(__VA_ARGS__)) \
        WRAPPER(P##name, TWIN(name), COUNT(__VA_ARGS__))
#define INNER(symbol, shown, traits, ...) WRAPPER(symbol, TWIN(symbol), COUNT(__VA_ARGS__))
#include "audit/mpi/calls/calls.def"

uintptr_t audit_wrapper(size_t number)
{
    switch (number) {
#define CASE(number, symbol) \
    case number:             \
        return (uintptr_t)wrap_##symbol;
#define ROW(name, ...) CASE(PLAIN(name), name) CASE(TWIN(name), P##name)
#define INNER(symbol, ...) CASE(TWIN(symbol), symbol)
#include "audit/mpi/calls/calls.def"
    default:
        return 0;
    }
}

const char *audit_wrapper_name(size_t number)
{
    static const char twin_names[AUDIT_ROW_COUNT][40] = {
#define ROW(name, ...) "P" #name,
#define INNER(name, ...) #name,
#include "audit/mpi/calls/calls.def"
    };
    return twin_names[number / 2] + (number % 2 == 0);
}
