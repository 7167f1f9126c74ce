/* How much of its caller's stack haft takes, measured on a painted one. */
#include "tests/finding/site/painted_stack.h"
#include "tests/support/support.h"

#include <dlfcn.h>

TRACED_SUITE(stack_use);

enum {
    STACK_LIMIT = 6 << 10 /* as docs/stacks.md states */
};

static haft_table *table;

static void first_calls(void)
{
    haft_handle handle;
    haft_table_create(&(haft_table_params){.name = "t", .object_size = 8}, &table);
    haft_object_alloc(table, &handle);
    haft_object_free(table, handle);
    haft_free(haft_realloc(haft_malloc(8, HAFT_MEM_OTHER), 1 << 20, HAFT_MEM_OTHER));
}

static void misuse_and_leak(void)
{
    haft_handle handle;
    haft_object_alloc(table, &handle);
    haft_object_free(table, handle);
    haft_object_free(table, handle);
    void *const block = haft_malloc(8, HAFT_MEM_OTHER);
    haft_free(block);
    haft_free(block);
    haft_object_alloc(table, &handle);
    haft_table_destroy(table);
}

Test(stack_use, is_small_for_first_calls_and_for_findings)
{
    SKIP_IF(dlsym(RTLD_DEFAULT, "__tsan_init"), "a sanitizer's frames are larger");
#ifndef __OPTIMIZE__
    SKIP_IF(true, "the limit is for an optimised build");
#endif
    SKIP_IF(under_a_tool(), "the tool would see the painted stack as dead");
    set_option("HAFT_STACK_DEPTH", "64");
    const size_t for_calls = stack_used_by(first_calls);
    const size_t for_findings = stack_used_by(misuse_and_leak);
    cr_assert(strstr(take_printed(), "leak of t"));
    cr_assert_leq(for_calls, STACK_LIMIT, "%zu bytes", for_calls);
    cr_assert_leq(for_findings, STACK_LIMIT, "%zu bytes", for_findings);
}
