/* Writes outside a live object, and into a freed one. */
#include "tests/support/support.h"

TRACED_SUITE(object_damage);

static void check_write_at(haft_table *table, size_t size, ptrdiff_t offset)
{
    static int line; /* a new site each time, since repeats are not printed */
    haft_handle *const before = new_objects(table, 1), handle;
    void *const object = haft_object_alloc_at(table, &handle, "open.c", ++line, "open");
    haft_handle *const after = new_objects(table, 1);
    memset(object, 1, size);
    scribble(object, offset);
    cr_assert(haft_object_get(table, handle) == object);
    assert_ok(AT("free", haft_object_free(table, handle)));
    free_objects(table, before, 1);
    free_objects(table, after, 1);
    expect_printed("haft: %s of request %p: written at offset %td of %zu bytes\n"
                   "  created at open.c:%d in open\n"
                   "  found at <free>\n",
                   offset < 0 ? "underrun" : "overrun", object, offset, size, line);
}

static void check_size(size_t size, size_t alignment)
{
    haft_table *const table =
        new_table(.object_size = size, .alignment = alignment, .max_objects = 4);
    check_write_at(table, size, (ptrdiff_t)size);
    check_write_at(table, size, -1);
    check_write_at(table, size, (ptrdiff_t)size + 15);
    check_write_at(table, size, -16);
    assert_ok(haft_table_destroy(table));
}

Test(object_damage, one_byte_past_either_end_is_found_at_every_size)
{
    for (size_t size = 1; size <= 72; size++)
        check_size(size, 0);
    for (size_t edge = 4096; edge <= 65536; edge *= 16)
        for (size_t size = edge - 33; size <= edge + 1; size++)
            check_size(size, 0);
    check_size(24, 8);
    check_size(4096, 4096);
    assert_still_usable();
}

Test(object_damage, overrun_is_found_in_every_slot_up_to_and_across_page_edges)
{
    mute_findings();
    haft_table *const table = new_table(.object_size = 96);
    haft_handle *const handles = new_objects(table, 2000);
    cr_assert(table_stats(table).pages > 2);
    for (size_t i = 0; i < 2000; i++) {
        scribble(haft_object_get(table, handles[i]), 96);
        scribble(haft_object_get(table, handles[i]), -1);
    }
    free_objects(table, handles, 2000);
    assert_number(haft_finding_count(), 4000);
    assert_still_usable();
}

Test(object_damage, overrun_of_an_object_that_is_never_freed_is_found_by_the_audit)
{
    LEAKS_OBJECTS();
    assert_ok(haft_init());
    haft_handle handle;
    haft_table *const table = new_table(.kind = 1);
    void *const object = AT("created", haft_object_alloc(table, &handle));
    scribble(object, 56);
    assert_ok(haft_finalize());
    expect_printed("haft: overrun of request %p: written at offset 56 of 56 bytes\n"
                   "  created at <created>\n"
                   "haft: leak of request: *\n*\n*\n",
                   object);
}

static void *write_after_free(haft_table *table, ptrdiff_t offset)
{
    haft_handle handle;
    void *const object = AT("created", haft_object_alloc(table, &handle));
    assert_ok(AT("freed", haft_object_free(table, handle)));
    scribble(object, offset);
    return object;
}

#define WRITE_AFTER_FREE                                                       \
    "haft: write-after-free of request %p: written at offset %d of 56 bytes\n" \
    "  created at <created>\n"                                                 \
    "  freed at <freed>\n"

Test(object_damage, write_after_free_is_found_when_the_slot_is_reused)
{
    haft_table *const table = new_table(.max_objects = 1, .kept_bytes = 8);
    void *const object = write_after_free(table, 8);
    const haft_handle next = AT("reuse", new_object(table));
    expect_printed(WRITE_AFTER_FREE "  found at <reuse>\n", object, 8);
    assert_ok(haft_object_free(table, next));
    assert_ok(haft_table_destroy(table));
    assert_still_usable();
}

/* A slot that has been through the quarantine is served by the fast paths. */
Test(object_damage, every_byte_of_a_reused_slot_is_checked)
{
    mute_findings();
    set_option("HAFT_QUARANTINE", "4K");
    uint64_t damaged = 0;
    for (ptrdiff_t size = 1; size <= 100; size += under_valgrind() ? 33 : 1) {
        const ptrdiff_t kept = size % 3 ? 0 : size / 3;
        haft_table *const table = new_table(.object_size = size, .kept_bytes = kept);
        for (ptrdiff_t offset = -16; offset < size + 16; offset++) {
            haft_handle handle;
            void *const object = memset(haft_object_alloc(table, &handle), 1, size);
            const bool outside = offset < 0 || offset >= size;
            if (outside)
                scribble(object, offset);
            assert_ok(haft_object_free(table, handle));
            assert_number(haft_finding_count(), damaged += outside);
            cr_assert(is_filled(object, kept, 1));
            scribble(object, offset);
            for (bool reused = false; !reused; assert_ok(haft_object_free(table, handle)))
                reused = haft_object_alloc(table, &handle) == object;
            assert_number(haft_finding_count(), damaged += outside || offset >= kept);
        }
        assert_ok(haft_table_destroy(table));
    }
}

Test(object_damage, write_after_free_is_found_by_the_audit)
{
    assert_ok(haft_init());
    void *const object = write_after_free(new_table(.kind = 1), 55);
    assert_ok(haft_finalize());
    expect_printed(WRITE_AFTER_FREE, object, 55);
    assert_still_usable();
}

Test(object_damage, write_after_free_is_found_before_a_trim_drops_the_page)
{
    haft_table *const table = new_table(.kind = 1);
    void *const object = write_after_free(table, 0);
    cr_assert(haft_table_trim(table) > 0);
    expect_printed(WRITE_AFTER_FREE, object, 0);
    free_objects(table, new_objects(table, 3000), 3000);
    assert_ok(haft_table_destroy(table));
}

Test(object_damage, quarantine_delays_reuse_within_its_bound)
{
    haft_table *const table = new_table(.kind = 1);
    haft_handle handle;
    const void *const first = haft_object_alloc(table, &handle);
    size_t frees = 0;
    do
        assert_ok(haft_object_free(table, handle));
    while (haft_object_alloc(table, &handle) != first && ++frees < 100000);
    assert_ok(haft_object_free(table, handle));
    assert_number(frees, 2048); /* one place for each 2 KiB of HAFT_QUARANTINE */
}

Test(object_damage, full_table_names_the_site_that_fills_it)
{
    haft_table *const table = new_table(.max_objects = 500);
    haft_handle *const dropped = new_objects(table, 500), brief;
    for (size_t i = 0; i < 500; i++)
        assert_ok(haft_object_free(table, dropped[i]));
    size_t count = 0;
    for (bool room = true; room; count += room) {
        cr_assert(AT("tidy", haft_object_alloc(table, &brief)));
        room = AT("drops", haft_object_alloc(table, &dropped[count]));
        assert_ok(haft_object_free(table, brief));
    }
    expect_printed("haft: exhaustion of request (the table is full at 500 objects; *)\n"
                   "  refused at <drops>\n"
                   "  holds at <drops> (499 of request, 27944 bytes)\n"
                   "  holds at <tidy> (1 of request, 56 bytes)\n");
    free_objects(table, dropped, count);
}
