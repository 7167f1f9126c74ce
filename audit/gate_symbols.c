/* The symbols that the gate exports: each row of calls.def under its MPI and its PMPI name, since
 * most Fortran bindings call the latter. Each is a few instructions that gather the arguments,
 * so that some 1,200 of them compile in seconds. */
#include "audit/gate.h"

#include <stddef.h>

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

/* Two for each row, the twin second. */
static audit_entry entries[2 * AUDIT_ROW_COUNT];

/* Not pointers, which every process would have to relocate. */
static const char twin_names[AUDIT_ROW_COUNT][40] = {
#define ROW(name, ...) "P" #name,
#define INNER(name, ...) #name,
#include "audit/mpi/calls.def"
};

__attribute__((noinline, cold)) static audit_word enter_first(audit_call *call)
{
    size_t index = (size_t)(call->entry - entries);
    entries[index].is_twin = index % 2;
    const char *name = twin_names[index / 2] + !entries[index].is_twin;
    return audit_gate_bind(&entries[index], (audit_row)(index / 2), name)(call);
}

/* Each symbol makes its own indirect call, which the processor can then foresee. The acquire pairs
 * with the release in audit_gate_bind. */
#define EXPORT(symbol, index, count)                                                               \
    __attribute__((visibility("default")))                                                         \
    audit_word symbol(FOR_COUNT(WORDS_, count)(audit_word));                                       \
    audit_word symbol(FOR_COUNT(WORDS_, count)(audit_word))                                        \
    {                                                                                              \
        audit_call call;                                                                           \
        call.caller = HAFT_CALLER;                                                                 \
        FOR_COUNT(GATHER_, count);                                                                 \
        call.entry = &entries[index];                                                              \
        audit_handler *handler = atomic_load_explicit(&call.entry->handler, memory_order_acquire); \
        return (handler ? handler : enter_first)(&call);                                           \
    }

/* MPI's own code fills most of the instruction TLB, so the frequent symbols share a page or two. */
#define PLACE_frequent ~, AUDIT_HOT
#define PLACE_quick ~, AUDIT_HOT
#define SECOND(first, second, ...) second
#define CHOOSE(...) SECOND(__VA_ARGS__)

#define ROW(name, handler, ...)                                    \
    CHOOSE(PLACE_##handler, , ~)                                   \
    EXPORT(name, (size_t)2 * AUDIT_ROW_##name, COUNT(__VA_ARGS__)) \
    EXPORT(P##name, (size_t)2 * AUDIT_ROW_##name + 1, COUNT(__VA_ARGS__))
#define INNER(symbol, shown, handler, ...) \
    EXPORT(symbol, (size_t)2 * AUDIT_ROW_##symbol + 1, COUNT(__VA_ARGS__))
#include "audit/mpi/calls.def"
