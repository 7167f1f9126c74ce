/* In these tests one thread is paused at a named step of a protocol while another runs against it.
 * They have their own build of the library, in which the steps are calls. This is what they share:
 * a table, two threads, and small jobs for those. */
#ifndef HAFT_TESTS_HOST_STEPS_SCENE_H
#define HAFT_TESTS_HOST_STEPS_SCENE_H

#include "base/pages.h"
#include "base/section.h"
#include "handlemem/table.h"
#include "tests/host/harness.h"

enum {
    CAPACITY = 64,
    PAGES_OF_OBJECTS = 5000
};

static haft_table *table;
static haft_handle subject, got, handles[PAGES_OF_OBJECTS];
static haft_status owner_status;
static actor *owner, *other;

static inline void touch(void)
{
    free_object(table, new_object(table));
}

static inline void allocate_subject(void)
{
    subject = new_object(table);
}

static inline void allocate_another(void)
{
    got = new_object(table);
}

static inline void free_subject(void)
{
    owner_status = haft_object_free(table, subject);
}

static inline void trim(void)
{
    haft_table_trim(table);
}

static inline void begin(size_t capacity)
{
    haft_init();
    table = new_table(capacity);
    owner = actor_new();
    other = actor_new();
    actor_run(owner, touch);
}

static inline void end(size_t capacity)
{
    if (owner)
        actor_end(owner);
    actor_end(other);
    CHECK_EQUAL(stats_of(table).live, 0);
    if (capacity)
        check_room(table, capacity);
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
}

/* Under a limit on address space, tables have no single range, which the inline free needs. */
static inline bool frees_inline(void)
{
    return frees_plainly() && haft_address_space_limit() == UINT64_MAX;
}

static inline void claim_subject(void)
{
    CHECK_EQUAL(haft_object_free(table, subject), HAFT_OK);
}

static inline void allocate_pages(void)
{
    for (size_t i = 0; i < PAGES_OF_OBJECTS; i++)
        handles[i] = new_object(table);
}

static inline void free_pages(void)
{
    for (size_t i = 0; i < PAGES_OF_OBJECTS; i++)
        free_object(table, handles[i]);
}

static inline void fill(void)
{
    check_room(table, CAPACITY);
}

#endif
