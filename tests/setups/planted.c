/* Faults that the test setups must catch. Criterion passes most of them when left to itself, so
 * tests/setups/check runs each one and demands a failure. */
#include <criterion/criterion.h>

#include <limits.h>
#include <stdlib.h>

/* Volatile, so that the compiler neither sees the faults nor removes them. */
static char *volatile block;
static volatile size_t size = 24;
static volatile int largest = INT_MAX;

Test(planted, nothing)
{
    block = malloc(size);
    cr_assert_not_null(block);
    free(block);
}

Test(planted, overrun)
{
    block = malloc(size);
    cr_assert_not_null(block);
    largest = (unsigned char)block[size];
    free(block);
}

Test(planted, leak)
{
    /* Several, since a stale copy of the last pointer may hide that one. */
    for (int i = 0; i < 8; i++)
        block = malloc(size);
    cr_assert_not_null(block);
    block = NULL;
}

Test(planted, overflow)
{
    largest = largest + 1;
}

static void fail_an_assertion(void)
{
    cr_assert(largest == 0);
}

static void leave(void)
{
    exit(0);
}

Test(planted, assertion_in_fini, .fini = fail_an_assertion)
{
}

Test(planted, exit_in_fini, .fini = leave)
{
}
