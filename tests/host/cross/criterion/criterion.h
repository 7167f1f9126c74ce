/* Stands in for as much of Criterion as the unit tests use, on systems that it is not built for. */
#ifndef HAFT_TESTS_HOST_CROSS_CRITERION_H
#define HAFT_TESTS_HOST_CROSS_CRITERION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Meson looks for it. */
static inline void criterion_initialize(void)
{
}

/* A test, or without a name the fixtures of a suite. */
typedef struct cr_entry {
    const char *suite, *name;
    void (*run)(void), (*init)(void), (*fini)(void);
    double timeout;
    struct cr_entry *next;
} cr_entry;

enum {
    CR_SKIPPED = 77
};

void cr_add(cr_entry *entry);
_Noreturn void cr_end(int status, const char *file, int line, const char *format, ...);

#define CR_ADD(id, ...)                                        \
    __attribute__((constructor)) static void cr_add_##id(void) \
    {                                                          \
        static cr_entry entry = {__VA_ARGS__};                 \
        cr_add(&entry);                                        \
    }                                                          \
    static void cr_add_##id(void)

#define TestSuite(group, ...) CR_ADD(group, .suite = #group, __VA_ARGS__)
#define Test(group, title, ...)                                                           \
    static void cr_##group##_##title(void);                                               \
    CR_ADD(group##_##title, .suite = #group, .name = #title, .run = cr_##group##_##title, \
           __VA_ARGS__);                                                                  \
    static void cr_##group##_##title(void)

#define cr_assert_fail(...) cr_end(1, __FILE__, __LINE__, "" __VA_ARGS__)
#define cr_log_error(...) cr_assert_fail(__VA_ARGS__)
#define cr_skip_test(...) cr_end(CR_SKIPPED, __FILE__, __LINE__, "" __VA_ARGS__)
#define cr_assert(condition, ...) ((condition) ? (void)0 : cr_assert_fail(__VA_ARGS__))
#define cr_assert_not(condition, ...) cr_assert(!(condition), __VA_ARGS__)
#define cr_assert_null(a, ...) cr_assert((a) == NULL, __VA_ARGS__)
#define cr_assert_not_null(a, ...) cr_assert((a) != NULL, __VA_ARGS__)
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b), __VA_ARGS__)
#define cr_assert_geq(a, b, ...) cr_assert((a) >= (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b), __VA_ARGS__)
#define cr_expect_lt cr_assert_lt
#define cr_expect cr_assert
#define cr_assert_leq(a, b, ...) cr_assert((a) <= (b), __VA_ARGS__)
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0, __VA_ARGS__)
#define cr_assert_str_neq(a, b, ...) cr_assert(strcmp(a, b) != 0, __VA_ARGS__)
#define cr_assert_str_empty(a, ...) cr_assert((a)[0] == 0, __VA_ARGS__)
#define cr_assert_arr_eq(a, b, size, ...) cr_assert(memcmp(a, b, size) == 0, __VA_ARGS__)

#endif
