/* Lookups while a page is added or trimmed. */
#include "tests/host/steps/scene.h"

/* Every slot of the first pages, in the first generation of the first table. */
static size_t count_resolving(void)
{
    size_t count = 0;
    for (haft_handle slot = 0; slot < 4 * PAGES_OF_OBJECTS; slot++)
        count += haft_object_get(table, (subject & ~0x3ffffffU) + slot) != NULL;
    CHECK(!haft_object_get(table, HAFT_HANDLE_NULL));
    return count;
}

CASE(lookups_see_nothing_of_a_page_that_is_being_added)
{
    begin(0);
    actor_run(other, allocate_subject);
    actor_run_until(other, allocate_pages, "grow: mapped");
    const size_t before = count_resolving();
    actor_resume(other, "grow: listed");
    CHECK_EQUAL(count_resolving(), before);
    actor_resume(other, NULL);
    CHECK(count_resolving() > before);
    free_pages();
    free_object(table, subject);
    end(0);
}

CASE(stale_handles_stay_refused_through_a_trim_and_after_it)
{
    static haft_handle stale[PAGES_OF_OBJECTS];
    begin(0);
    actor_run(owner, allocate_pages);
    actor_run(owner, free_pages);
    for (size_t i = 0; i < PAGES_OF_OBJECTS; i++)
        stale[i] = handles[i];
    subject = handles[PAGES_OF_OBJECTS - 1];
    actor_run_until(other, trim, "trim: saved");
    CHECK_EQUAL(count_resolving(), 0);
    actor_resume(other, "trim: discarded");
    CHECK_EQUAL(count_resolving(), 0);
    actor_resume(other, NULL);
    CHECK_EQUAL(stats_of(table).pages, 0);
    actor_run(owner, allocate_pages);
    for (size_t i = 0; i < PAGES_OF_OBJECTS; i++)
        CHECK_EQUAL(haft_handle_check(table, stale[i]), HAFT_ERR_FREED);
    free_pages();
    end(0);
}
