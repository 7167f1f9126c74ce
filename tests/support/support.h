/* What the core's Criterion tests share. Each test has a process of its own, so it starts with a
 * fresh library. Its standard error is captured: a test states the text that a user would see, and
 * fails if haft prints anything else. */
#ifndef HAFT_TESTS_SUPPORT_H
#define HAFT_TESTS_SUPPORT_H

#include <haft/haft.h>

#include "base/common.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <inttypes.h>

void capture_output(void);
void begin_test(void);
void begin_traced_test(void);
void end_test(void);

/* Meson runs the first sort with tracing off and on. */
#define SUITE(name) TestSuite(name, .init = begin_test, .fini = end_test)
#define TRACED_SUITE(name) TestSuite(name, .init = begin_traced_test, .fini = end_test)

/* Makes @p call, which must be on this one line. Its site then reads <name> in what was printed. */
#define AT(name, call) (name_site(name, HAFT_HERE), call)
void name_site(const char *name, const char *file, int line, const char *function);

/* What was printed since the last look; valid until the next. */
const char *take_printed(void);

/* Compares that with a format, in which * matches any part of a line and a space any run of them.
 */
#define expect_printed(...) expect_printed_at(__FILE__, __LINE__, __VA_ARGS__)
__attribute__((format(printf, 3, 4))) void expect_printed_at(const char *file, int line,
                                                             const char *format, ...);

/* For tests that provoke findings by the thousand, and count them instead. */
void mute_findings(void);

#define assert_status(call, expected) assert_status_at(__FILE__, __LINE__, call, expected)
#define assert_ok(call) assert_status(call, HAFT_OK)
void assert_status_at(const char *file, int line, haft_status status, haft_status expected);

#define assert_number(value, expected) \
    assert_number_at(__FILE__, __LINE__, #value, (uint64_t)(value), (uint64_t)(expected))
void assert_number_at(const char *file, int line, const char *text, uint64_t value,
                      uint64_t expected);

#define assert_refused(call, error) (errno = 0, assert_refused_at(__FILE__, __LINE__, call, error))
void assert_refused_at(const char *file, int line, const void *result, int error);

#define set_option(name, value) assert_ok(haft_option_set(name, value))

bool tracing(void);
bool under_valgrind(void);

/* Under Valgrind or AddressSanitizer, where objects have red zones and no block is in a slab. */
bool under_a_tool(void);

/* @p count, or a fiftieth of it under Valgrind. */
size_t scaled(size_t count);

/* Ends a test early. cr_skip_test can leave one of Criterion's blocks lost to Memcheck. */
#define SKIP_IF(condition, why) \
    if (condition)              \
    return

#define LEAKS_OBJECTS() SKIP_IF(under_valgrind(), "tests/valgrind checks what Memcheck says then")
#define FORKS() SKIP_IF(under_valgrind(), "Memcheck takes Criterion's threads for lost in a child")

/* Changes a byte that the program has no right to, hidden from the tools so that haft finds it. */
void scribble(void *block, ptrdiff_t offset);

bool is_filled(const void *start, size_t size, int byte);

/* A table with these parameters; by default it is named "request" and has objects of 56 bytes. */
#define new_table(...) create_table((haft_table_params){__VA_ARGS__})
haft_table *create_table(haft_table_params params);

/* Allocates, or fails the test. */
#define new_object(table) new_object_at(table, HAFT_HERE)
haft_handle new_object_at(haft_table *table, const char *file, int line, const char *function);

/* So many new objects, in an array from malloc; and the end of both. */
haft_handle *new_objects(haft_table *table, size_t count);
void free_objects(haft_table *table, haft_handle *handles, size_t count);

haft_table_stats table_stats(haft_table *table);
haft_heap_stats heap_stats(haft_mem_class mem_class);

/* Checks that the heap and a new table do their work: what every test of a misuse ends with. */
void assert_still_usable(void);

/* Runs @p work in a thread of its own, and waits for that to end. */
void in_thread(void *(*work)(void *), void *argument);

/* Runs @p work in a forked child, and returns its signal's number, or 0 if it came to its end. */
int signal_that_ends(void (*work)(void));

uint64_t resident_bytes(void);

/* The next number below @p bound of the sequence that @p seed stands for. */
static inline uint64_t draw(uint64_t *seed, uint64_t bound)
{
    return haft_mix(*seed += UINT64_C(0x9e3779b97f4a7c15)) % bound;
}

#endif
