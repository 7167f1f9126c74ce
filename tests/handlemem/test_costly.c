/* Pages from the caller, and slots made once. */
#include "tests/support/support.h"

#include <stdlib.h>
#include <sys/mman.h>

SUITE(costly);

enum {
    MOST_PAGES = 4096,
    MADE = 0x5eed
};

/* Its pages can be neither read nor written, like a device's. */
static struct {
    void *pages[MOST_PAGES];
    size_t bytes, out, allowed;
} source = {.allowed = MOST_PAGES};

static void *acquire(size_t bytes, size_t alignment, void *argument)
{
    cr_assert(argument == &source && alignment >= 16 && (!source.bytes || source.bytes == bytes));
    if (source.out == source.allowed)
        return NULL;
    source.bytes = bytes;
    return source.pages[source.out++] =
               mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void release(void *page, size_t bytes, void *argument)
{
    size_t index = 0;
    while (index < source.out && source.pages[index] != page)
        index++;
    cr_assert(argument == &source && index < source.out && bytes == source.bytes);
    source.pages[index] = source.pages[--source.out];
    munmap(page, bytes);
}

#define LENT .page_acquire = acquire, .page_release = release, .page_argument = &source

typedef struct slot {
    int mark, uses;
    void *owned;
} slot;

static struct {
    uint64_t made, unmade;
    bool failing;
} slots;

static int make(void *object, void *argument)
{
    cr_assert(argument == &slots);
    if (slots.failing)
        return -1;
    *(slot *)object = (slot){MADE, 0, haft_malloc(8, HAFT_MEM_OTHER)};
    slots.made++;
    return 0;
}

static void unmake(void *object, void *argument)
{
    slot *const ending = object;
    cr_assert(argument == &slots && ending->mark == MADE);
    ending->mark = 0;
    haft_free(ending->owned);
    slots.unmade++;
}

#define MADE_ONCE .slot_init = make, .slot_fini = unmake, .slot_argument = &slots

Test(costly, lent_pages_are_never_touched_and_all_go_back)
{
    set_option("HAFT_FILL", "pattern");
    haft_table *const table = new_table(.object_size = 1000, LENT);
    for (int round = 0; round < 3; round++) {
        haft_handle *const handles = new_objects(table, 3000), stale = handles[7];
        assert_number(table_stats(table).bytes, source.out * source.bytes);
        for (size_t i = 0; i < 3000; i++) {
            char *const object = haft_object_get(table, handles[i]);
            assert_number(haft_object_handle(table, object), handles[i]);
            assert_number(haft_object_handle(table, object + 1), HAFT_HANDLE_NULL);
        }
        const void *const gone = haft_object_get(table, stale);
        free_objects(table, handles, 3000);
        const size_t held = source.out * source.bytes;
        assert_number(haft_table_trim(table), held);
        assert_number(source.out, 0);
        assert_status(haft_handle_check(table, stale), HAFT_ERR_FREED);
        assert_number(haft_object_handle(table, gone), HAFT_HANDLE_NULL);
    }
    assert_number(haft_object_handle(table, NULL), HAFT_HANDLE_NULL);
    free_objects(table, new_objects(table, 100), 100);
    assert_ok(haft_table_destroy(table));
    assert_number(source.out, 0);
}

Test(costly, a_leak_on_a_lent_page_is_reported_without_reading_it)
{
    set_option("HAFT_FAIL_ON_LEAK", "1");
    assert_ok(haft_init());
    haft_table *const table = new_table(LENT);
    void *const block = haft_malloc(8, HAFT_MEM_OTHER); /* so that leaks are searched for it */
    new_object(table);
    assert_status(haft_finalize(), HAFT_ERR_LEAK);
    cr_assert(strstr(take_printed(), "leak of request: 1 not freed"));
    assert_number(source.out, 0);
    haft_free(block);
}

Test(costly, a_source_that_fails_gives_enomem_until_a_slot_or_a_page_is_free)
{
    haft_table *const table = new_table(.object_size = 1 << 16, LENT);
    source.allowed = 3;
    haft_handle *const handles = new_objects(table, 3), handle;
    assert_refused(haft_object_alloc(table, &handle), ENOMEM);
    /* Far past the end of the slot's generations. */
    for (int i = 0; i < 1000; i++) {
        assert_ok(haft_object_free(table, handles[1]));
        handles[1] = new_object(table);
    }
    assert_ok(haft_object_free(table, handles[1]));
    assert_number(haft_table_trim(table), 1 << 16);
    source.allowed = 2;
    assert_refused(haft_object_alloc(table, &handle), ENOMEM);
    source.allowed = 3;
    handles[1] = new_object(table);
    free_objects(table, handles, 3);
    assert_ok(haft_table_destroy(table));
    assert_number(source.out, 0);
}

static void *acquire_askew(size_t bytes, size_t alignment, void *argument)
{
    return (char *)acquire(bytes, alignment, argument) + 8;
}

Test(costly, a_misaligned_page_or_a_release_alone_is_refused)
{
    haft_table *table = new_table(.page_acquire = acquire_askew, .page_argument = &source);
    haft_handle handle;
    assert_refused(haft_object_alloc(table, &handle), ENOMEM);
    expect_printed("haft: page_acquire of table request returned *8, which is not aligned to 16 "
                   "bytes\n");
    const haft_table_params alone = {"request", 0, 8, .page_release = release};
    assert_status(haft_table_create(&alone, &table), HAFT_ERR_ARGUMENT);
}

Test(costly, few_slots_are_made_and_a_stale_handle_stays_refused_for_the_stated_window)
{
    enum {
        WINDOW = 1000
    };
    set_option("HAFT_FILL", "pattern");
    set_option("HAFT_FAIL_ON_LEAK", "1");
    assert_ok(haft_init());
    haft_table *const table = new_table(MADE_ONCE);
    static haft_handle recent[WINDOW];
    int most_uses = 0;
    for (size_t i = 0; i < scaled(200000); i++) {
        haft_handle handle;
        slot *const object = haft_object_alloc(table, &handle);
        bool repeated = false;
        for (size_t each = 0; each < WINDOW; each++)
            repeated |= recent[each] == handle;
        if (object->mark != MADE || repeated)
            cr_assert_fail("allocation %zu", i);
        most_uses = ++object->uses > most_uses ? object->uses : most_uses;
        recent[i % WINDOW] = handle;
        haft_object_free(table, handle);
    }
    cr_assert(most_uses >= 64 && slots.made <= 80, "%" PRIu64 " made", slots.made);
    assert_number(slots.unmade, 0);
    /* The blocks that free slots own are no leaks. */
    assert_ok(haft_finalize());
    assert_number(slots.unmade, slots.made);
}

Test(costly, a_trim_unmakes_the_slots_of_empty_pages_only)
{
    haft_table *const table = new_table(.object_size = 65520, MADE_ONCE);
    const haft_handle kept = new_object(table);
    for (int round = 0; round < 3; round++) {
        free_objects(table, new_objects(table, 300), 300);
        cr_assert(haft_table_trim(table) > 0);
        cr_assert(slots.made - slots.unmade >= 1 && slots.made - slots.unmade <= 128);
        assert_number(((slot *)haft_object_get(table, kept))->mark, MADE);
    }
    assert_ok(haft_object_free(table, kept));
    haft_table_trim(table);
    assert_number(slots.unmade, slots.made);
    assert_ok(haft_table_destroy(table));
    assert_number(slots.unmade, slots.made);
}

Test(costly, a_slot_that_cannot_be_made_is_not_lost)
{
    static _Alignas(16) char direct[2][56];
    haft_table *const table =
        new_table(.max_objects = 6, .direct_objects = direct, .direct_count = 2, MADE_ONCE);
    haft_handle handles[6];
    slots.failing = true;
    for (int i = 0; i < 20; i++) {
        assert_refused(haft_object_alloc(table, handles), ENOMEM);
        assert_number(handles[0], HAFT_HANDLE_NULL);
    }
    assert_status(haft_object_alloc_many(table, 6, handles, NULL), HAFT_ERR_NO_MEMORY);
    assert_number(table_stats(table).total, 0);
    slots.failing = false;
    assert_ok(haft_object_alloc_many(table, 6, handles, NULL));
    assert_ok(haft_object_free_many(table, 6, handles));
    assert_ok(haft_table_destroy(table));
    assert_number(slots.made, 6);
    assert_number(slots.unmade, 6);
}

static void *acquire_object(size_t bytes, size_t alignment, void *chunks)
{
    haft_handle handle;
    cr_assert(bytes == 1 << 16 && alignment == 16);
    return haft_object_alloc(chunks, &handle);
}

static void release_object(void *page, size_t bytes, void *chunks)
{
    (void)bytes;
    assert_ok(haft_object_free(chunks, haft_object_handle(chunks, page)));
}

Test(costly, the_source_may_be_another_table)
{
    set_option("HAFT_FAIL_ON_LEAK", "1");
    assert_ok(haft_init());
    haft_table *const chunks = new_table(.name = "chunk", .object_size = 1 << 16);
    haft_table *const table =
        new_table(.object_size = 64, .page_acquire = acquire_object, .page_release = release_object,
                  .page_argument = chunks, MADE_ONCE);
    free_objects(table, new_objects(table, 3000), 3000);
    assert_number(table_stats(chunks).live, 3);
    assert_ok(haft_finalize());
    assert_number(slots.unmade, slots.made);
}
