/* Retains, releases and destructors. */
#include "tests/support/support.h"

#include "handlemem/table.h"

SUITE(counted);

typedef struct node {
    haft_handle self, child;
    int value;
} node;

static haft_table *nodes;
static int destroyed, last_value;

static void destroy_node(void *object, void *argument)
{
    const node *const dying = object;
    cr_assert(argument == &nodes);
    cr_assert_null(haft_object_get(nodes, dying->self));
    destroyed++;
    last_value = dying->value;
    if (dying->child)
        assert_ok(haft_object_release(nodes, dying->child));
    assert_ok(haft_table_get_stats(nodes, &(haft_table_stats){0})); /* takes the table's lock */
}

static haft_handle new_node(int value, haft_handle child)
{
    if (!nodes)
        nodes = new_table(.name = "comm", .object_size = sizeof(node), .destructor = destroy_node,
                          .destructor_argument = &nodes);
    const haft_handle handle = AT("created", new_object(nodes));
    *(node *)haft_object_get(nodes, handle) = (node){handle, child, value};
    if (child)
        assert_ok(haft_object_retain(nodes, child));
    return handle;
}

Test(counted, object_ends_with_the_last_of_its_free_and_releases)
{
    for (int free_at = 0; free_at <= 3; free_at++) {
        const haft_handle handle = new_node(free_at, 0);
        for (int i = 0; i < 3; i++)
            assert_ok(haft_object_retain(nodes, handle));
        for (int step = 0; step <= 3; step++) {
            cr_assert_not_null(haft_object_get(nodes, handle));
            assert_number(haft_object_retains(nodes, handle), 3 - step + (step > free_at));
            assert_number(destroyed, free_at);
            assert_ok(step == free_at ? haft_object_free(nodes, handle)
                                      : haft_object_release(nodes, handle));
        }
        assert_number(destroyed, free_at + 1);
        assert_number(last_value, free_at);
        assert_number(haft_object_retains(nodes, handle), 0);
        assert_number(table_stats(nodes).live, 0);
    }
}

Test(counted, destructor_may_end_further_objects)
{
    haft_handle head = new_node(0, 0);
    for (int i = 1; i < 300; i++) {
        const haft_handle child = head;
        head = new_node(i, child);
        assert_ok(haft_object_free(nodes, child));
    }
    assert_number(destroyed, 0);
    assert_ok(haft_object_free(nodes, head));
    assert_number(destroyed, 300);
    assert_number(table_stats(nodes).live, 0);
}

Test(counted, second_free_by_the_user_takes_no_reference)
{
    const haft_handle handle = new_node(1, 0);
    assert_ok(haft_object_retain(nodes, handle));
    assert_ok(AT("first", haft_object_free(nodes, handle)));
    assert_status(AT("second", haft_object_free(nodes, handle)), HAFT_ERR_FREED);
    expect_printed("haft: double-free of comm 0x%08x\n  freed again at <second>\n%s", handle,
                   tracing() ? "  first freed at <first>\n  created at <created>\n" : "");
    assert_number(haft_object_retains(nodes, handle), 1);
    assert_number(destroyed, 0);
    assert_ok(haft_object_release(nodes, handle));
    assert_number(destroyed, 1);
    assert_still_usable();
}

Test(counted, release_below_zero_is_refused)
{
    const haft_handle handle = new_node(1, 0);
    assert_status(AT("early", haft_object_release(nodes, handle)), HAFT_ERR_NOT_RETAINED);
    expect_printed("haft: over-release of comm 0x%08x: release without a retain\n"
                   "  released at <early>\n%s",
                   handle, tracing() ? "  created at <created>\n" : "");
    assert_number(destroyed, 0);

    assert_ok(AT("freed", haft_object_free(nodes, handle)));
    assert_status(AT("late", haft_object_release(nodes, handle)), HAFT_ERR_FREED);
    expect_printed("haft: over-release of comm 0x%08x\n  released at <late>\n%s", handle,
                   tracing() ? "  freed at <freed>\n  created at <created>\n" : "");
    assert_number(destroyed, 1);
    assert_still_usable();
}

Test(counted, retain_past_the_limit_is_refused)
{
    const uint64_t most = (1 << 30) - 1;
    const haft_handle handle = new_node(1, 0);
    /* A billion calls would take too long. */
    haft_state *const state = haft_place_state(haft_place_of_word(nodes, handle));
    *state += (most - 1) * HAFT_RETAIN;
    assert_ok(haft_object_retain(nodes, handle));
    assert_status(AT("retain", haft_object_retain(nodes, handle)), HAFT_ERR_LIMIT);
    expect_printed("haft: exhaustion of comm 0x%08x: it has as many retains as an object can\n"
                   "  retained at <retain>\n%s",
                   handle, tracing() ? "  created at <created>\n" : "");
    assert_number(haft_object_retains(nodes, handle), most);
    *state -= most * HAFT_RETAIN;
    assert_ok(haft_object_free(nodes, handle));
    assert_number(destroyed, 1);
}

Test(counted, destructor_does_not_run_for_a_leak)
{
    LEAKS_OBJECTS();
    mute_findings();
    new_node(1, new_node(0, 0));
    assert_ok(haft_table_destroy(nodes));
    assert_number(destroyed, 0);
}
